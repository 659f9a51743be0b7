"""Look over a cohort before any long work."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_histograph.cohort.checks import CheckedCohort, check_cohort
from napari_histograph.cohort.cohort import Cohort
from napari_histograph.cohort.confounds import size_names
from napari_histograph.features.files.feature_file import FeatureFile
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve
from napari_histograph.slides.slide import Slide


@dataclass(frozen=True)
class Check:
    """Counts are of the slides that can be used.

    Attributes:
        notes: what is worth knowing, but is no fault.
        columns: the sheet's header that was used for each of slide, label, patient and mpp.
        likely_pattern: where patients are not known, a `patient_pattern` that seems to find them.
    """

    slides: int
    patients: int | None
    classes: dict[str, int]
    patients_by_class: dict[str, int | None]
    problems: list[str]
    notes: list[str]
    columns: dict[str, str]
    likely_pattern: str | None

    def summary(self) -> list[str]:
        def counted(slides: int, patients: int | None) -> str:
            return _plural(slides, "slide") + (
                f", {_plural(patients, 'patient')}" if patients else ""
            )

        return [
            *(f"Problem: {problem}" for problem in self.problems),
            counted(self.slides, self.patients),
            *(f"  {c}: {counted(n, self.patients_by_class[c])}" for c, n in self.classes.items()),
            *self.notes,
        ]


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def check(
    cohort: str | Path,
    *,
    slides: str | Path | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Check:
    """Count a cohort and list its problems. Each slide is opened and searched for tissue."""
    progress = progress or Progress()
    found = check_cohort(Path(cohort), slides, resolve(Settings, **options), progress)
    if not any(found.obstacles()):
        found = found.visit(
            _read_features, "Reading features" if found.feature_spec else "Finding tissue", progress
        )
    usable = found.cohort
    return Check(
        slides=len(usable.records),
        patients=usable.patients(),
        classes=usable.classes,
        patients_by_class={label: usable.patients(label) for label in usable.classes},
        problems=[*found.obstacles(), *map(str, usable.left_out), *found.weaknesses()],
        notes=[*_scale_note(found), *_cohort_notes(usable)],
        columns=dict(usable.columns),
        likely_pattern=usable.likely_pattern,
    )


def _cohort_notes(cohort: Cohort) -> Iterator[str]:
    if cohort.columns:
        used = (f"{header!r} for the {role}" for role, header in cohort.columns.items())
        yield f"Columns used: {', '.join(used)}."
    yield from cohort.notes
    if not cohort.patients_known:
        yield cohort.patient_caveat


def _read_features(slide: Slide, *_: object) -> None:
    if isinstance(slide, FeatureFile):
        slide.features(slide.grid)


def _scale_note(found: CheckedCohort) -> Iterator[str]:
    if feature_spec := found.feature_spec:
        made = feature_spec.summary()
        yield f"These are feature files: {made}. Settings of extraction do not apply."
        if unplaced := sum(not header.positioned for header in found.headers.values()):
            yield f"{unplaced} give no positions, so all graphs join look-alike patches alone."
        return
    headers = [found.headers[record.slide] for record in found.cohort.records]
    sizes = Counter(size_names(sorted(header.mpp for header in headers if header.mpp)))
    if not sizes:
        yield "No slide gives a pixel size. Photographs are worked on in their own pixels."
    else:
        said = (
            f"Pixel sizes are mixed: {_counted(sizes)}"
            if len(sizes) > 1
            else f"Pixels are {min(sizes)}"
        )
        yield f"{said}. All are worked on at {found.settings.mpp:.3g} µm."
    if len(scanners := Counter(header.scanner for header in headers)) > 1:
        yield f"Scanners or file types are mixed: {_counted(scanners)}."


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({_plural(count, 'slide')})" for name, count in counts.items())
