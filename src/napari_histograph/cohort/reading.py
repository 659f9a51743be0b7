"""Read a cohort from a folder or a sheet, and say which patient each slide came from."""

from dataclasses import replace
from pathlib import Path

from napari_histograph.cohort import patients as paths
from napari_histograph.cohort.cohort import Cohort
from napari_histograph.cohort.folder import read_folder
from napari_histograph.cohort.matching import read_sheet
from napari_histograph.cohort.names import id_key, one_spelling, spelling_key
from napari_histograph.errors import CohortError
from napari_histograph.settings import CohortSettings


def read_cohort(source: Path, slides: Path | None, settings: CohortSettings) -> Cohort:
    """`slides` is where a sheet's slides are; by default, the sheet's own folder."""
    try:
        if not source.is_dir():
            cohort = read_sheet(source, slides or source.parent, settings)
        elif settings.slide_column or settings.label_column or settings.patient_column:
            raise CohortError(
                f"{source}: is a folder, so it has no columns. Give the sheet as the cohort, "
                "and the folder as --slides."
            )
        else:
            cohort = read_folder(source)
    except OSError as error:
        raise CohortError(f"{source}: cannot be read ({error.strerror}).") from error
    labels = one_spelling((record.label for record in cohort.records), spelling_key)
    records = [replace(record, label=labels[record.label]) for record in cohort.records]
    # The order of a sheet's rows must not change the model.
    cohort = replace(cohort, records=sorted(records, key=lambda record: record.slide))
    cohort = _with_patients(cohort, settings)
    return cohort if cohort.patients_known or settings.patients == "none" else _guessed(cohort)


def _with_patients(cohort: Cohort, settings: CohortSettings) -> Cohort:
    """One for each slide, or none at all. A gap would let a patient cross the split."""
    source: str = settings.patients
    if source == "auto":
        source = "subfolders" if cohort.source.is_dir() else "sheet"
        source = "pattern" if settings.patient_pattern and not settings.patient_column else source
    found, cause = _patients(cohort, source, settings)
    optional = source == "none" or (
        settings.patients == "auto" and not (settings.patient_pattern or settings.patient_column)
    )
    if not all(found) and (any(found) or not optional):
        raise CohortError(
            f"{cohort.records[found.index('')].slide}: {cause}, or say that patients are not known "
            f"(--patients none). Patients are missing for {found.count('')} of {len(found)} slides."
        )
    names = one_spelling(found, id_key)
    records = [
        replace(r, patient=names[p] or None) for r, p in zip(cohort.records, found, strict=True)
    ]
    used = {role: name for role, name in cohort.columns.items() if role != "patient"}
    return replace(cohort, records=records, columns=cohort.columns if source == "sheet" else used)


def _patients(cohort: Cohort, source: str, settings: CohortSettings) -> tuple[list[str], str]:
    """Each slide's, which may be empty; and what to say of one that is."""
    records, pattern = cohort.records, settings.patient_pattern
    if source == "sheet":
        column = cohort.columns.get("patient")
        return [record.patient or "" for record in records], (
            f"has no patient in the column {column!r}. Fill it in"
            if column
            else "has no patient in a sheet. Fill in a patient column, name it (--patient-column)"
        )
    if source == "pattern":
        if not pattern:
            raise CohortError("Give the pattern that finds the patient in a file name.")
        found = [paths.matched(pattern, record.slide) for record in records]
        return found, f"its name does not match {pattern}. Change the pattern"
    found = [""] * len(records)
    if source == "subfolders" and not cohort.source.is_dir():
        found = [record.slide.parent.name for record in records]
    elif source == "subfolders":
        level = paths.patient_level(cohort.source, records)
        if level or settings.patients == "subfolders":
            found = paths.subfolders(cohort.source, records, level or 1)
    return found, "is not in a patient's subfolder. Use class/patient/slide throughout"


def _guessed(cohort: Cohort) -> Cohort:
    """Keep together the slides that may be one patient's, without calling them so."""
    records, pattern = cohort.records, paths.likely_pattern(cohort.records)
    folders, notes = [record.slide.parent.name for record in records], list(cohort.notes)
    if cohort.source.is_dir():
        folders = paths.subfolders(cohort.source, records, 1)
        if names := sorted(set(folders) - {""}):
            notes.append(
                f"Subfolders such as {', '.join(names[:3])} do not look like patients. If they "
                'are, say so ("Patients from", or --patients subfolders).'
            )
        possible = paths.could_be_patients(records, folders)
    else:
        possible = paths.named_as_patients(records, folders)
    if pattern or possible:
        keys = [paths.matched(pattern, record.slide) for record in records] if pattern else folders
        records = [
            replace(r, group=id_key(key) or None) for r, key in zip(records, keys, strict=True)
        ]
    return replace(cohort, records=records, likely_pattern=pattern, notes=notes)
