"""A cohort as a label sheet: find the file that each row means."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath

from napari_histograph.cohort.cohort import Case, Cohort, spelling_key
from napari_histograph.cohort.sheet import read_rows
from napari_histograph.errors import CohortError, SlideError
from napari_histograph.files.discovery import fold, is_feature_file, own_path, slides_under, stem


class _Index:
    """The slides under a folder, by every tail of their paths, with and without the extension."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tails: dict[str, set[Path]] = defaultdict(set)
        slides = slides_under(folder)
        self.flat = len({slide.parent for slide in slides}) == 1
        for slide in slides:
            *parents, name = slide.relative_to(folder).parts or (slide.name,)
            for form in (name, slide.stem, stem(name)):
                for start in range(len(parents) + 1):
                    self.tails[fold("/".join([*parents[start:], form]))].add(slide)

    def find(self, name: str) -> list[Path]:
        path = PurePosixPath(name.replace("\\", "/"))
        found = sorted(self.tails.get(fold(str(path)), ()))
        # A bare name beside the sheet is no more meant than the same name in a subfolder.
        if (len(path.parts) > 1 or not found) and os.path.isfile(self.folder / path):  # noqa: PTH113
            return [own_path(self.folder / path)]
        return found or self._features_of(path)

    def _features_of(self, slide: PurePosixPath) -> list[Path]:
        """A sheet that was written for the slides serves for their feature files too."""
        name = stem(slide.name)
        # Tools write every file into one folder. Where names clash, `extract` adds the slide's.
        flat = [f"{slide.parent.name}_{name}", name] if self.flat else []
        for form in (stem(str(slide)), *flat):
            if found := sorted(filter(is_feature_file, self.tails.get(fold(form), ()))):
                return found
        return []


def _facts(case: Case) -> tuple[object, ...]:
    return spelling_key(case.label), spelling_key(case.patient), case.mpp


def read_sheet(sheet: Path, folder: Path) -> Cohort:
    if not folder.is_dir():
        raise CohortError(f"{folder}: is not a folder of slides.")
    rows, index = read_rows(sheet), _Index(folder)
    cases: dict[Path, Case] = {}
    left_out = []
    for row in rows:
        where = f"{sheet}: row {row.number}"
        if not row.slide:
            raise CohortError(f"{where} has the label {row.label!r} but no slide.")
        found = index.find(row.slide)
        if len(found) > 1:
            raise CohortError(
                f"{where}: {row.slide!r} could be {found[0]} or {found[1]}. "
                "Add its folder or extension."
            )
        if not found or not row.label:
            cause = "has no label" if found else f"was not found under {folder}"
            left_out.append(SlideError(Path(row.slide), f"{cause} (row {row.number})."))
            continue
        case = Case(found[0], row.label, row.patient, row.mpp)
        if _facts(cases.setdefault(case.slide, case)) != _facts(case):
            raise CohortError(
                f"{where} lists {row.slide!r} again, with another label, patient or pixel size."
            )
    if not any(row.label for row in rows):
        raise CohortError(f"{sheet}: has no row with a label.")
    if not cases:
        example = f" {left_out[0]}" if left_out else ""
        raise CohortError(
            f"{sheet}: lists no labelled slide that is under {folder}.{example} "
            'Give the folder that holds them ("Slides folder", or --slides).'
        )
    return Cohort(sheet, list(cases.values()), left_out)
