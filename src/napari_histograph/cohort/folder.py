"""A cohort as a folder with one subfolder for each class."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from napari_histograph.cohort.cohort import Cohort, SlideRecord
from napari_histograph.cohort.names import spelling_key
from napari_histograph.errors import CohortError, SlideError
from napari_histograph.files.discovery import NO_SLIDES, is_hidden, slides_under

SPLIT = re.compile(
    r"(?i)(\d+[\W_]*)?(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|hold[\W_]?out|fold|split)"
    r"([\W_]*(\d+|[ab]|set|data|images|slides|val))*"
)
_CLASS_NAMES = {"normal", "tumor", "benign", "malignant", "negative", "positive", "cancer"}


def own_slides(folder: Path) -> list[Path]:
    """Each under its true name, even if a link such as `latest` led to it first."""
    root = folder.resolve()

    def unlinked(slide: Path) -> Path:
        for link in reversed(slide.parents[:-1]):
            if (root / link).is_symlink():
                target = Path(os.path.normpath((root / link).parent / (root / link).readlink()))
                target = target.parent.resolve() / target.name
                inside = target.relative_to(root) if root in target.parents else None
                if inside and inside != link and not any(map(is_hidden, inside.parts)):
                    return unlinked(inside / slide.relative_to(link))
        return slide

    return [folder / unlinked(slide.relative_to(folder)) for slide in slides_under(folder)]


def read_folder(folder: Path) -> Cohort:
    records, left_out = [], []
    for slide in own_slides(folder):
        label, *rest = slide.relative_to(folder).parts or ("",)
        if rest:
            records.append(SlideRecord(slide, label))
        else:
            left_out.append(SlideError(slide, "is in no class subfolder, so it has no label."))
    if not records:
        fault = "has no class subfolders" if left_out else NO_SLIDES
    elif not (fault := _not_classes(folder, records) or _shared(folder, records)):
        return Cohort(folder, records, left_out)
    raise CohortError(
        f"{folder}: {fault}. Give a folder with one subfolder for each class, or a label sheet."
    )


def _not_classes(folder: Path, records: Sequence[SlideRecord]) -> str:
    """The parts of a split are not pooled, because that would train on the user's test set."""
    paths = [record.slide.relative_to(folder).parts for record in records]
    top, below = {path[0] for path in paths}, {path[1] for path in paths if len(path) > 2}
    splits = sorted(filter(SPLIT.fullmatch, top))
    # `test` beside `control` is a class, unless it holds the classes again.
    if splits and (
        len(splits) > 1
        or len(top) == 1
        or any(len(path) > 2 and path[0] in splits and path[1] in top for path in paths)
    ):
        training = next((name for name in splits if "train" in name.lower()), splits[0])
        return (
            f"its subfolders ({', '.join(splits)}) are parts of a split, not classes. Train on "
            f"one, such as {folder / training}, and test on another with evaluate --model"
        )
    classes = sorted(name for name in below if spelling_key(name) in _CLASS_NAMES)
    if len(classes) > 1 and not _CLASS_NAMES & set(map(spelling_key, top)):
        return f"its classes ({', '.join(classes)}) lie one level too deep, as under {min(top)}"
    return ""


def _shared(folder: Path, records: Sequence[SlideRecord]) -> str:
    """Two links to one place outside the folder: neither name is truer than the other."""
    names = {(folder / record.label).resolve(): record.label for record in records}
    for link in sorted(filter(Path.is_symlink, folder.iterdir())):
        name = names.get(link.resolve(), link.name)
        if name != link.name and link.readlink().name != name and not is_hidden(link.name):
            return f"{name} and {link.name} are links to one folder, so its class is not known"
    return ""
