"""Work through a folder of results: list them, reopen each, and record what the reviewer says."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from napari_histograph.cohort.names import spelling_key
from napari_histograph.errors import (
    MovedError,
    OccupiedError,
    SettingsError,
    SlideError,
    StorageError,
)
from napari_histograph.files.discovery import fold_case, tidy
from napari_histograph.files.identity import same_slide
from napari_histograph.files.tables import write_table
from napari_histograph.results.result import Call, Result
from napari_histograph.results.review import Decision, Status
from napari_histograph.results.storage import reviews
from napari_histograph.results.storage.result_folder import (
    Record,
    load_result,
    read_record,
    result_folders,
    save_result,
)
from napari_histograph.slides.readers.opening import open_slide
from napari_histograph.slides.slide import Slide, SlideInfo

_LEVELS_SEARCHED = 3
_REPLACED = "is no longer the slide that was reviewed, so it gets no label."


@dataclass(frozen=True)
class Item:
    """One slide of a worklist. `call` is the revised one, if the reviewer made corrections."""

    folder: Path
    slide: SlideInfo
    call: Call
    decision: Decision | None

    @property
    def decided(self) -> bool:
        """Not if the call has changed since."""
        said = self.decision
        return bool(
            said and said.status != "noted" and said.is_on(self.call.model, self.call.prediction)
        )

    @property
    def rank(self) -> tuple[bool, float, str]:
        """The most doubtful first."""
        return not self.call.doubtful, self.call.lead, self.folder.name


@dataclass(frozen=True)
class Worklist:
    """`problems` name the result folders that could not be read."""

    items: list[Item]
    problems: list[str]


def worklist(results: str | Path, *, skip: Collection[Path] = ()) -> Worklist:
    """The slides in a folder from `predict`, the most doubtful first."""
    if not Path(results).is_dir():
        raise StorageError(f"{results}: is not a folder of results.")
    items, problems = [], []
    for folder in result_folders(Path(results).absolute()):
        try:
            if folder not in skip:
                items.append(read_item(folder))
        except StorageError as error:
            problems.append(str(error))
    return Worklist(sorted(items, key=lambda item: item.rank), problems)


def read_item(folder: Path) -> Item:
    record = _latest(folder)[1]
    decisions = reviews.read_decisions(folder, record.slide)
    return Item(folder, record.slide, record.call, decisions[-1] if decisions else None)


def _latest(folder: Path) -> tuple[Path, Record]:
    """Corrections hold until the slide or the model under them is replaced."""
    record = read_record(folder)
    if (folder / reviews.REVISED).exists():
        revised = read_record(folder / reviews.REVISED)
        if _revises(revised.slide, revised.call, record):
            return folder / reviews.REVISED, revised
    return folder, record


def _revises(slide: SlideInfo, call: Call, record: Record) -> bool:
    return (
        same_slide(slide.fingerprint, record.slide.fingerprint) and call.model == record.call.model
    )


def reopen(folder: str | Path) -> Result:
    """A slide's result with its review: corrections, decisions, annotations and cluster names."""
    folder = Path(folder)
    result = load_result(_latest(folder)[0])
    return replace(
        result, review=reviews.read_review(folder, result.slide, result.require_call().model)
    )


def save_revision(result: Result, folder: Path) -> None:
    """Keep a corrected result beside the model's own. Another model's is not a correction."""
    if result.call and _revises(result.slide, result.call, read_record(folder)):
        save_result(result, folder / reviews.REVISED)


def decide(
    folder: str | Path,
    status: Status,
    label: str | None = None,
    *,
    note: str = "",
    call: Call | None = None,
) -> Decision:
    """Record a decision on a slide. Earlier ones are kept, and the last one stands.

    Args:
        label: the reviewer's class, for `overridden`. Naming the model's own is accepting it.
        call: the one that the reviewer saw, if not the one in the folder.
    """
    item = read_item(Path(folder))
    call = call or item.call
    if status == "overridden":
        if not spelling_key(label):
            raise SettingsError("Say which class it is, to override the call.")
        known = (name for name in call.classes if spelling_key(name) == spelling_key(label))
        label = next(known, tidy(label or ""))
        status = "accepted" if label == call.prediction else status
    elif status == "noted" and item.decision:  # A new note leaves the decision as it was.
        changes = {"note": note, "time": _now()}
        reviews.add_decision(item.folder, decision := item.decision.model_copy(update=changes))
        return decision
    elif status in ("accepted", "deferred", "noted"):
        label = call.prediction if status == "accepted" else None
    else:
        raise SettingsError(f"status = {status!r}: use accepted, overridden, deferred or noted.")
    decision = Decision(
        status=status,
        label=label,
        note=note,
        time=_now(),
        prediction=call.prediction,
        flags=call.flags,
        model=call.model,
        key=call.key,
        fingerprint=item.slide.fingerprint,
    )
    reviews.add_decision(item.folder, decision)
    return decision


def _now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)


def write_labels(results: Path, path: Path, overwrite: bool) -> list[SlideError]:
    """The accepted and overridden slides, as a sheet that training takes. Returns any left out."""
    found = worklist(results)
    if found.problems:  # The sheet would lack a decision, and not say so.
        raise StorageError(found.problems[0])
    rows, left_out, patients = [], [], reviews.patients_in(results)
    for item in sorted(found.items, key=lambda item: fold_case(item.folder.name)):
        if (said := item.decision) and said.label:
            if (slide := _whereabouts(item.slide, results)) is None:
                left_out.append(SlideError(item.slide.path, _REPLACED))
                continue
            facts = [said.status, said.note, said.time.isoformat()]
            facts += [said.prediction, "; ".join(said.flags), said.model]
            rows.append(
                [
                    str(slide),
                    said.label,
                    patients.get(read_record(item.folder).slide.fingerprint),
                    item.slide.mpp,
                    *facts,
                ]
            )
    if not rows:
        none = f"{results}: has no slide that was accepted or overridden."
        raise StorageError(" ".join(map(str, left_out)) or none)
    if path.exists() and not overwrite:
        raise OccupiedError(path, "exists")
    header = ["slide", "label", "patient", "mpp", "decision", "note", "time"]
    write_table(path, [*header, "model_call", "model_flags", "model"], rows)
    return left_out


def _whereabouts(slide: SlideInfo, results: Path) -> Path | None:
    """Where it is or, if it is out of reach, where it was. None if another has taken its place."""
    for path in filter(Path.exists, _places(slide, results)):
        if (found := fingerprint_of(path)) and same_slide(found, slide.fingerprint):
            return path
    return None if slide.path.exists() else slide.path


def fingerprint_of(path: Path) -> str | None:
    """None if it cannot be read."""
    with suppress(SlideError), open_slide(path) as slide:
        return slide.info().fingerprint
    return None


def slide_of(
    slide: SlideInfo, moved: str | Path | None = None, results: Path | None = None
) -> tuple[Slide, SlideInfo]:
    """Open a result's slide, and be sure that it is the same one. Also gives its header.

    Args:
        moved: where the user says that it is now.
        results: a folder of results, which remembers that, and so finds the slides beside it.
    """
    if moved:
        opened, info = _same_slide(slide, Path(moved))
        if results:
            with suppress(StorageError):  # A folder that cannot be written can still be looked at.
                reviews.note_move(results, info)
        return opened, info
    cause = "is no longer there"
    for path in filter(Path.exists, _places(slide, results)):
        try:
            return _same_slide(slide, path)
        except SlideError as error:
            cause = error.cause.rstrip(".") if path == slide.path else cause
    raise MovedError(slide.path, f'{cause}. Say where it is now ("Locate", or --slide).')


def _same_slide(slide: SlideInfo, path: Path) -> tuple[Slide, SlideInfo]:
    opened = open_slide(path)
    if not same_slide((info := opened.info()).fingerprint, slide.fingerprint):
        opened.close()
        raise SlideError(path, "is not the slide that this result came from.")
    return opened, info


def _places(slide: SlideInfo, results: Path | None) -> Iterator[Path]:
    """Where it was said to be, where it was, and where it would be if it moved with others."""
    moved = reviews.moved_slides(results) if results else {}
    yield from (path for own, path in moved.items() if same_slide(own, slide.fingerprint))
    yield slide.path
    nearby = [*moved.values(), *([results.absolute() / "_"] if results else [])]
    parts = slide.path.as_posix().replace("\\", "/").split("/")  # It may be another system's.
    for depth in range(min(_LEVELS_SEARCHED, len(parts) - 1), 0, -1):
        for parent in dict.fromkeys(p for path in nearby for p in path.parents[:_LEVELS_SEARCHED]):
            yield parent.joinpath(*parts[-depth:])
