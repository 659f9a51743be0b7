"""The slides to classify and their patients. Unlike a cohort, they need no labels."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from napari_histograph.cohort.cohort import SlideRecord
from napari_histograph.cohort.matching import FileIndex, require_one
from napari_histograph.cohort.names import id_key, one_spelling
from napari_histograph.cohort.patients import matched, named_as_patients, named_otherwise
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.cohort.sheet import Sheet
from napari_histograph.cohort.table import WORKBOOKS
from napari_histograph.errors import CohortError
from napari_histograph.files.discovery import find_slides
from napari_histograph.settings import CohortSettings

_SHEETS = (".csv", ".tsv", ".txt", *WORKBOOKS)


def read_roster(
    sources: str | Path | Iterable[str | Path], settings: CohortSettings
) -> dict[Path, str]:
    """Each slide with its patient, who is empty if not known.

    A sheet among the sources gives the patients of the others. Alone, it lists the slides too.
    """
    given = list(map(Path, [sources] if isinstance(sources, str | Path) else sources))
    sheets = [path for path in given if path.suffix.lower() in _SHEETS and not path.is_dir()]
    others = [path for path in given if path not in sheets]
    folders = {path if path.is_dir() else path.parent for path in others}
    listed: dict[Path, str] = {}
    for sheet in sheets:
        listed |= _from_sheet(sheet, folders or {sheet.parent}, settings, whole=not others)
    slides = find_slides(others or listed)
    if settings.patients == "none":
        found = {}
    elif settings.patient_pattern and settings.patients in ("auto", "pattern"):
        found = {slide: matched(settings.patient_pattern, slide) for slide in slides}
    elif sheets and settings.patients != "subfolders":
        found = listed
    else:
        found = _from_folders(others, slides, settings)
    names = one_spelling(found.values(), id_key)
    patients = {slide.resolve(): names[patient] for slide, patient in found.items()}
    return {slide: patients.get(slide.resolve(), "") for slide in slides}


def _from_sheet(
    path: Path, folders: Iterable[Path], settings: CohortSettings, whole: bool
) -> dict[Path, str]:
    """If the `whole` sheet is wanted, a slide that is not found stays in, to fail by name."""
    sheet = Sheet.read(path, settings)
    rows = [row for row in sheet.rows(sheet.columns(settings, labelled=False)) if row.slide]
    files = [FileIndex(folder).find_all({row.slide for row in rows}) for folder in folders]
    patients: dict[Path, str] = {}
    for row in rows:
        found = sorted(
            {slide.resolve(): slide for each in files for slide in each[row.slide]}.values()
        )
        require_one(found, row, path)
        if found or whole:
            slide = found[0] if found else path.parent / row.slide
            if id_key(patients.setdefault(slide, row.patient)) != id_key(row.patient):
                raise CohortError(
                    f"{path}: row {row.number} lists {row.slide!r} again, with another patient."
                )
    if not patients:
        raise CohortError(f"{path}: lists none of these slides.")
    return patients


def _from_folders(
    sources: Sequence[Path], slides: Sequence[Path], settings: CohortSettings
) -> dict[Path, str]:
    """Each slide's own folder, if that is named as a patient; else as training reads folders."""
    parents = [slide.parent.name for slide in slides]
    bare = [SlideRecord(slide, "") for slide in slides]
    own = named_as_patients(bare, parents) and not named_otherwise(parents)
    found = (
        dict(zip(slides, parents, strict=True)) if own or settings.patients == "subfolders" else {}
    )
    for folder in filter(Path.is_dir, sources):
        with suppress(CohortError):  # It need not be laid out as a cohort.
            records = read_cohort(folder, None, settings).records
            found |= {record.slide: record.patient for record in records if record.patient}
    return found
