"""A folder of results: which slide has which name in it, and the table that lists them."""

import csv
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, product
from pathlib import Path

from napari_histograph.errors import OccupiedError, StorageError
from napari_histograph.files.atomic import scratch
from napari_histograph.files.cache import locked
from napari_histograph.files.discovery import fold_case, stem, unique_names
from napari_histograph.files.identity import same_slide
from napari_histograph.files.tables import unprotect, write_table
from napari_histograph.results.result import Call
from napari_histograph.results.storage.result_folder import Record, read_record, result_folders
from napari_histograph.results.storage.reviews import add_patients, copy_notes, is_reviewed
from napari_histograph.slides.slide import SlideInfo

PREDICTIONS, _MODEL = "predictions.csv", "model"


def read_records(folder: Path) -> dict[str, Record]:
    records = {}
    for place in result_folders(folder):
        with suppress(StorageError):
            records[place.name] = read_record(place)
    return records


def name_results(
    folder: Path, paths: Sequence[Path], fingerprint: Callable[[Path], str | None]
) -> dict[Path, str]:
    """Each slide keeps the name that it has in the folder, or gets one that no other slide has."""
    records = read_records(folder)
    names: dict[Path, str] = {}
    alike: dict[str, tuple[list[Path], list[str]]] = defaultdict(lambda: ([], []))
    for path in paths:
        alike[fold_case(stem(path.name))][0].append(path)
    for name, record in sorted(records.items()):
        alike[fold_case(stem(record.slide.path.name))][1].append(name)
    for slides, known in alike.values():
        names |= _pair(slides, {name: records[name].slide for name in known}, fingerprint)
    taken = set(map(fold_case, records))
    for path, name in zip(paths, unique_names(paths), strict=True):
        if path not in names:
            names[path] = next(n for n in possible_names(name, path) if fold_case(n) not in taken)
            taken.add(fold_case(names[path]))
    return {path: names[path] for path in paths}


def _pair(
    paths: list[Path], known: Mapping[str, SlideInfo], fingerprint: Callable[[Path], str | None]
) -> dict[Path, str]:
    """Slides of one name with their results: by content, and failing that by path."""
    if not known or [slide.path for slide in known.values()] == paths[:1] == paths:
        return dict(zip(paths, known, strict=False))  # With no need to open the slide.
    found, pairs = {path: fingerprint(path) for path in paths}, []
    names: dict[Path, str] = {}
    held = {name: _in_full(slide, fingerprint) for name, slide in known.items()}
    for (path, own), (name, slide) in product(found.items(), known.items()):
        likeness = bool(own and same_slide(own, held[name])), path == slide.path
        if any(likeness):
            pairs.append((likeness, path, name))
    for _, path, name in sorted(pairs, key=lambda pair: pair[0], reverse=True):
        if path not in names and name not in names.values():
            names[path] = name
    return names


def _in_full(slide: SlideInfo, fingerprint: Callable[[Path], str | None]) -> str:
    """A fingerprint of version 1 is completed from its file, while that is still there."""
    now = fingerprint(slide.path) or ""
    return now if now.startswith(slide.fingerprint) else slide.fingerprint


def possible_names(name: str, path: Path) -> Iterator[str]:
    """The name, then with the slide's folder in front, then with a number behind. All are UTF-8."""
    longer = f"{path.parent.name}_{stem(path.name)}".rstrip(". ")
    for number in count():
        text = name if not number else longer if number == 1 else f"{longer}_{number}"
        yield os.fsencode(text).decode(errors="replace")


def holds_another_slide(place: Path, slide: SlideInfo) -> bool:
    """Neither this one, wherever it was then, nor an earlier state of its file."""
    try:
        held = read_record(place).slide
    except StorageError:
        return False
    return held.path != slide.path and not same_slide(held.fingerprint, slide.fingerprint)


def is_outdated(place: Path, path: Path, fingerprint: Callable[[Path], str | None]) -> bool:
    """Whether the file that a result came from is now another slide."""
    with suppress(StorageError):
        held = read_record(place).slide
        return path.exists() and not same_slide(held.fingerprint, fingerprint(path) or "unreadable")
    return False


def spare_reviewed(place: Path, path: Path, fingerprint: Callable[[Path], str | None]) -> None:
    """Move a reviewed result to another name, if another slide has taken its file's place."""
    if is_reviewed(place) and is_outdated(place, path, fingerprint):
        with scratch(place.parent):
            kept = place.rename(_unused(place, "earlier"))
        update_predictions(place.parent, [kept.name], [place.name])


def holds_another_study(folder: Path, slides: Mapping[str, SlideInfo]) -> bool:
    """Whether there is any result but those of these slides, under these names."""
    return any(
        name not in slides or not same_slide(record.slide.fingerprint, slides[name].fingerprint)
        for name, record in read_records(folder).items()
    )


def set_aside(folder: Path) -> None:
    """Move the results and their table to a new folder beside this one. Nothing is deleted."""
    aside = _unused(folder.resolve(), "replaced")
    with scratch(aside):
        for path in [*folder.glob(PREDICTIONS), *result_folders(folder)]:
            path.rename(aside / path.name)
        copy_notes(folder, aside)


def _unused(path: Path, ending: str) -> Path:
    names = (f"{path.name}-{ending}" + f"-{number}" * (number > 1) for number in count(1))
    return next(other for other in map(path.with_name, names) if not other.exists())


def note_patients(folder: Path, patients: Mapping[str, str | None]) -> None:
    """By the results' names. One that is not known leaves what was noted before."""
    known = {name: patient for name, patient in patients.items() if patient}
    add_patients(folder, {read_record(folder / n).slide.fingerprint: known[n] for n in known})


def require_own_folder(folder: Path, model: str, classes: Sequence[str]) -> None:
    """Refuse a folder whose table of predictions this model could not rewrite without loss."""
    calls = {name: record.call for name, record in read_records(folder).items()}
    if any(call.model != model for call in calls.values()):
        raise OccupiedError(folder, "holds another model's results")
    header, rows = _read_table(folder / PREDICTIONS)
    if header not in ([], _header(classes), [*_header(classes), _MODEL]) or any(
        not _row(row["slide"], calls[row["slide"]]).items() <= row.items()
        for row in rows
        if row["slide"] in calls and row.get("prediction")
    ):
        raise OccupiedError(folder / PREDICTIONS, "was edited, or is not this model's")


def update_predictions(
    folder: Path,
    new: Collection[str],
    gone: Collection[str] = (),
    classes: Sequence[str] = (),
    unfit: Mapping[str, str] | None = None,
) -> int:
    """Add the `new` results to those that the table lists. Returns how many models made them.

    If more than one did, a last column says which. A row with no result folder stays as it is: the
    user added it, or has cleared the folder away. `classes` head a table with no rows.
    `unfit` gives the reason for each slide that gets no call.
    """
    with locked(folder / PREDICTIONS):  # Two runs may share the folder.
        _, old = _read_table(folder / PREDICTIONS)
        old = [row for row in old if "slide" in row and row["slide"] not in gone]
        listed = {row["slide"] for row in old if row.get("prediction")} | set(new)
        records = {name: each for name, each in read_records(folder).items() if name in listed}
        rows = [
            _row(name, record.call) | {_MODEL: record.call.model}
            for name, record in sorted(records.items())
        ]
        blank = dict.fromkeys(_header(classes), "")
        old += [
            blank | {"slide": n, "flags": f"no call: {why}"} for n, why in (unfit or {}).items()
        ]
        rows += [row for row in old if row["slide"] not in records]
        columns = [name for row in rows for name in row] or _header(classes)
        header = _header([c[2:] for c in dict.fromkeys(columns) if c.startswith("p_")])
        models = len({row[_MODEL] for row in rows if row.get(_MODEL)})
        header += [_MODEL] * (models > 1)
        cells = sorted([row.get(name, "") for name in header] for row in rows)
        write_table(folder / PREDICTIONS, header, cells)
    return models


def _header(classes: Sequence[str]) -> list[str]:
    return ["slide", "prediction", "flags", *(f"p_{name}" for name in classes)]


def _row(name: str, call: Call) -> dict[str, str]:
    cells = [name, call.prediction, "; ".join(call.flags), *map(str, call.probabilities)]
    return dict(zip(_header(call.classes), cells, strict=True))


def _read_table(path: Path) -> tuple[list[str], list[dict[str, str]]]:
    """The header and the rows, which are empty if there is no such file."""
    if not path.exists():
        return [], []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        header, *rows = [list(map(unprotect, row)) for row in csv.reader(file) if row] or [[]]
    return header, [dict(zip(header, row, strict=False)) for row in rows]
