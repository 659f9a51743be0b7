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
    labels = one_spelling((case.label for case in cohort.cases), spelling_key)
    cases = [replace(case, label=labels[case.label]) for case in cohort.cases]
    # The order of a sheet's rows must not change the model.
    cohort = replace(cohort, cases=sorted(cases, key=lambda case: case.slide))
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
            f"{cohort.cases[found.index('')].slide}: {cause}, or say that patients are not known "
            f"(--patients none). Patients are missing for {found.count('')} of {len(found)} slides."
        )
    names = one_spelling(found, id_key)
    cases = [replace(c, patient=names[p] or None) for c, p in zip(cohort.cases, found, strict=True)]
    used = {role: name for role, name in cohort.columns.items() if role != "patient"}
    return replace(cohort, cases=cases, columns=cohort.columns if source == "sheet" else used)


def _patients(cohort: Cohort, source: str, settings: CohortSettings) -> tuple[list[str], str]:
    """Each slide's, which may be empty; and what to say of one that is."""
    cases, pattern = cohort.cases, settings.patient_pattern
    if source == "sheet":
        column = cohort.columns.get("patient")
        return [case.patient or "" for case in cases], (
            f"has no patient in the column {column!r}. Fill it in"
            if column
            else "has no patient in a sheet. Fill in a patient column, name it (--patient-column)"
        )
    if source == "pattern":
        if not pattern:
            raise CohortError("Give the pattern that finds the patient in a file name.")
        found = [paths.matched(pattern, case.slide) for case in cases]
        return found, f"its name does not match {pattern}. Change the pattern"
    found = [""] * len(cases)
    if source == "subfolders" and not cohort.source.is_dir():
        found = [case.slide.parent.name for case in cases]
    elif source == "subfolders":
        level = paths.patient_level(cohort.source, cases)
        if level or settings.patients == "subfolders":
            found = paths.subfolders(cohort.source, cases, level or 1)
    return found, "is not in a patient's subfolder. Use class/patient/slide throughout"


def _guessed(cohort: Cohort) -> Cohort:
    """Keep together the slides that may be one patient's, without calling them so."""
    cases, pattern = cohort.cases, paths.likely_pattern(cohort.cases)
    folders, notes = [case.slide.parent.name for case in cases], list(cohort.notes)
    if cohort.source.is_dir():
        folders = paths.subfolders(cohort.source, cases, 1)
        if names := sorted(set(folders) - {""}):
            notes.append(
                f"Subfolders such as {', '.join(names[:3])} do not look like patients. If they "
                'are, say so ("Patients from", or --patients subfolders).'
            )
        possible = paths.could_be_patients(cases, folders)
    else:
        possible = paths.named_as_patients(cases, folders)
    if pattern or possible:
        keys = [paths.matched(pattern, case.slide) for case in cases] if pattern else folders
        cases = [replace(c, group=id_key(key) or None) for c, key in zip(cases, keys, strict=True)]
    return replace(cohort, cases=cases, likely_pattern=pattern, notes=notes)
