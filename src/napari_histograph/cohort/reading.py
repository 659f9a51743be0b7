"""Read a cohort from a folder or a sheet, and say which patient each slide came from."""

import re
from dataclasses import replace
from pathlib import Path

from napari_histograph.cohort.cohort import Case, Cohort, one_spelling
from napari_histograph.cohort.folder import read_folder
from napari_histograph.cohort.matching import read_sheet
from napari_histograph.errors import CohortError
from napari_histograph.files.discovery import stem
from napari_histograph.settings import CohortSettings


def read_cohort(source: Path, slides: Path | None, settings: CohortSettings) -> Cohort:
    """`slides` is where a sheet's slides are; by default, the sheet's own folder."""
    try:
        if source.is_dir():
            cohort = read_folder(source)
        else:
            cohort = read_sheet(source, slides or source.parent)
    except OSError as error:
        raise CohortError(f"{source}: cannot be read ({error.strerror}).") from error
    patients = _patients(cohort, settings)
    labels, names = one_spelling(c.label for c in cohort.cases), one_spelling(patients)
    cases = [
        replace(case, label=labels[case.label], patient=names[patient] or None)
        for case, patient in zip(cohort.cases, patients, strict=True)
    ]
    # The order of a sheet's rows must not change the model.
    return replace(cohort, cases=sorted(cases, key=lambda case: case.slide))


def _patients(cohort: Cohort, settings: CohortSettings) -> list[str]:
    """One for each slide, or an empty text for each. A gap would let a patient cross the split."""
    source: str = settings.patients
    if source == "auto":
        source = "subfolders" if cohort.source.is_dir() else "sheet"
        source = "pattern" if settings.patient_pattern else source
    if source == "pattern" and not settings.patient_pattern:
        raise CohortError("Give the pattern that finds the patient in a file name.")
    found = [_patient(case, cohort, source, settings.patient_pattern) for case in cohort.cases]
    if all(found) or (
        not any(found) and settings.patients in ("auto", "none") and source != "pattern"
    ):
        return found
    cause = {
        "sheet": "has no patient in a sheet. Fill in a patient column",
        "subfolders": "is not in a patient's subfolder. Use class/patient/slide throughout",
        "pattern": f"its name does not match {settings.patient_pattern}. Change the pattern",
    }[source]
    raise CohortError(
        f"{cohort.cases[found.index('')].slide}: {cause}, or say that patients are not known "
        "(--patients none)."
    )


def _patient(case: Case, cohort: Cohort, source: str, pattern: str | None) -> str:
    if source == "sheet":
        return case.patient or ""
    if source == "subfolders":
        if not cohort.source.is_dir():
            return case.slide.parent.name
        parts = case.slide.relative_to(cohort.source).parts
        return parts[1] if len(parts) > 2 else ""
    if source == "pattern" and pattern:
        # The extension is tried last, so that `^[^_]+` finds one patient in 7.svs and 7_b.svs.
        match = re.search(pattern, stem(case.slide.name)) or re.search(pattern, case.slide.name)
        if match:
            return match.groupdict().get("patient") or match[min(match.re.groups, 1)] or ""
    return ""
