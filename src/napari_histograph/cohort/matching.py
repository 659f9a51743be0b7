"""A cohort as a label sheet: find the file that each row means."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from napari_histograph.cohort.cohort import Cohort, SlideRecord
from napari_histograph.cohort.folder import own_slides
from napari_histograph.cohort.names import id_key, spelling_key
from napari_histograph.cohort.sheet import Row, Sheet
from napari_histograph.errors import CohortError, SlideError
from napari_histograph.files.discovery import fold_case, is_feature_file, own_path, stem
from napari_histograph.settings import CohortSettings

_UUID = re.compile(r"(?i)[._-][0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _short_forms(name: str) -> Iterator[str]:
    """What is left of a name once a spreadsheet drops its zeros, or a person its UUID."""
    bare = _UUID.sub("", stem(name))
    parts = bare.split("-")
    # A TCGA barcode may also end at the patient, the sample or the portion.
    for end in range(3 if fold_case(parts[0]) == "tcga" else len(parts), len(parts) + 1):
        short = id_key("-".join(parts[:end]))
        yield from (short, short + name[len(stem(name)) :])


class FileIndex:
    """The slides under a folder, by every tail of their paths, with and without the extension."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tails: dict[str, set[Path]] = defaultdict(set)
        self.short: dict[str, set[Path]] = defaultdict(set)
        self.slides = own_slides(folder)
        self.flat = len({slide.parent for slide in self.slides}) == 1
        for slide in self.slides:
            *parents, name = slide.relative_to(folder).parts or (slide.name,)
            for start in range(len(parents) + 1):
                for form in (name, slide.stem, stem(name)):
                    self.tails[fold_case("/".join([*parents[start:], form]))].add(slide)
                for form in _short_forms(name):
                    self.short[fold_case("/".join([*parents[start:], form]))].add(slide)

    def find_all(self, names: set[str]) -> dict[str, list[Path]]:
        """The files that each name could mean. One that a name fits exactly is no other's."""
        exact = {name: self.find(name) for name in names}
        taken = {slide for found in exact.values() for slide in found}
        return {
            name: found or [slide for slide in self._find_loosely(name) if slide not in taken]
            for name, found in exact.items()
        }

    def find(self, name: str) -> list[Path]:
        path = PurePosixPath(name.replace("\\", "/"))
        found = sorted(self.tails.get(fold_case(str(path)), ()))
        # A bare name beside the sheet is no more meant than the same name in a subfolder.
        if (len(path.parts) > 1 or not found) and os.path.isfile(self.folder / path):  # noqa: PTH113
            return [own_path(self.folder / path)]
        return found or self._features_of(path, self.tails)

    def _find_loosely(self, name: str) -> list[Path]:
        """For a name that is shorter or longer than its file's. Two UUIDs are two files."""
        path = PurePosixPath(name.replace("\\", "/"))
        bare = stem(path.name)
        path = path.parent / (id_key(bare) + path.name[len(bare) :])
        found = sorted(self.short.get(fold_case(str(path)), ()))
        return found or self._features_of(path, self.short) or self.find(_UUID.sub("", name))

    def _features_of(self, slide: PurePosixPath, tails: dict[str, set[Path]]) -> list[Path]:
        """A sheet that was written for the slides serves for their feature files too."""
        name = stem(slide.name)
        # Tools write every file into one folder. Where names clash, `extract` adds the slide's.
        flat = [f"{slide.parent.name}_{name}", name] if self.flat else []
        for form in (stem(str(slide)), *flat):
            if found := sorted(filter(is_feature_file, tails.get(fold_case(form), ()))):
                return found
        return []


def require_one(files: list[Path], row: Row, sheet: Path) -> None:
    if len(files) > 1:
        raise CohortError(
            f"{sheet}: row {row.number}: {row.slide!r} could be {files[0]} or {files[1]}. "
            "Add its folder or extension."
        )


def _facts(record: SlideRecord) -> tuple[object, ...]:
    return spelling_key(record.label), id_key(record.patient), record.mpp


def read_sheet(sheet: Path, folder: Path, settings: CohortSettings) -> Cohort:
    if not folder.is_dir():
        raise CohortError(f"{folder}: is not a folder of slides.")
    table = Sheet.read(sheet, settings)
    columns = table.columns(settings)
    rows, index = list(table.rows(columns)), FileIndex(folder)
    files = index.find_all({row.slide for row in rows} - {""})
    records: dict[Path, SlideRecord] = {}
    left_out = []
    for row in rows:
        where = f"{sheet}: row {row.number}"
        if row.label and not row.slide:
            raise CohortError(f"{where} has the label {row.label!r} but no slide.")
        found = files.get(row.slide, [])
        require_one(found if row.label else [], row, sheet)
        if not found or not row.label:
            cause = "has no label" if found else f"was not found under {folder}"
            left_out.append(SlideError(Path(row.slide), f"{cause} (row {row.number})."))
            continue
        record = SlideRecord(found[0], row.label, row.patient, row.mpp)
        if _facts(records.setdefault(record.slide, record)) != _facts(record):
            raise CohortError(
                f"{where} lists {row.slide!r} again, with another label, patient or pixel size."
            )
    if not any(row.label for row in rows):
        raise CohortError(f"{sheet}: has no row with a label.")
    if not records:
        example = f" {left_out[0]}" if left_out else ""
        raise CohortError(
            f"{sheet}: lists no labelled slide that is under {folder}.{example} "
            'Give the folder that holds them ("Slides folder", or --slides).'
        )
    notes = []
    if omitted := sorted(set(index.slides).difference(*files.values())):
        notes.append(
            f"Slides under {folder} that the sheet does not list: {len(omitted)}, "
            f"such as {omitted[0].name}."
        )
    headers = {role: table.header[column] for role, column in columns.items()}
    return Cohort(sheet, list(records.values()), left_out, notes, headers)
