"""Look over a cohort before any long work."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_histograph.cohort.checked import CheckedRecord, check_cohort
from napari_histograph.cohort.checks import notes, obstacles, plural, weaknesses
from napari_histograph.features.sources import Source
from napari_histograph.keywords import takes
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve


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
            whose = f", {plural(patients, 'patient')}" if patients else ""
            return plural(slides, "slide") + whose

        return [
            *(f"Problem: {problem}" for problem in self.problems),
            counted(self.slides, self.patients),
            *(f"  {c}: {counted(n, self.patients_by_class[c])}" for c, n in self.classes.items()),
            *self.notes,
        ]


@takes(Settings)
def check(
    cohort: str | Path,
    *,
    slides: str | Path | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Check:
    """Count a cohort and list its problems. Each slide is opened and searched for tissue."""
    progress = progress or Progress()
    usable = check_cohort(Path(cohort), slides, resolve(Settings, **options), progress)
    if not any(obstacles(usable)):
        stage = "Reading features" if usable.feature_spec else "Finding tissue"
        usable = usable.visit(_intact, stage, progress)
    return Check(
        slides=len(usable.records),
        patients=usable.patients(),
        classes=usable.classes,
        patients_by_class={label: usable.patients(label) for label in usable.classes},
        problems=[*obstacles(usable), *map(str, usable.left_out), *weaknesses(usable)],
        notes=list(notes(usable)),
        columns=dict(usable.columns),
        likely_pattern=usable.likely_pattern,
    )


def _intact(record: CheckedRecord, source: Source, *_: object) -> CheckedRecord:
    source.require_intact()
    return record
