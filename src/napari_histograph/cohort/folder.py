"""A cohort as a folder with one subfolder for each class."""

from pathlib import Path

from napari_histograph.cohort.cohort import Case, Cohort
from napari_histograph.errors import CohortError, SlideError
from napari_histograph.files.discovery import NO_SLIDES, slides_under


def read_folder(folder: Path) -> Cohort:
    cases, left_out = [], []
    for slide in slides_under(folder):
        label, *rest = slide.relative_to(folder).parts or ("",)
        if rest:
            cases.append(Case(slide, label))
        else:
            left_out.append(SlideError(slide, "is in no class subfolder, so it has no label."))
    if not cases:
        found = "has no class subfolders" if left_out else NO_SLIDES
        raise CohortError(
            f"{folder}: {found}. Put the slides of each class in a subfolder named after it, "
            "or give a label sheet."
        )
    return Cohort(folder, cases, left_out)
