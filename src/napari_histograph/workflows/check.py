"""Look over a cohort before any long work."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_histograph.cohort.cohort import Cohort
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.errors import CohortError, SlideError
from napari_histograph.imaging.scale import default_mpp
from napari_histograph.imaging.slide import SlideInfo
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve
from napari_histograph.workflows.survey import Surveyor, info

PATIENTS_UNKNOWN = (
    "Patients are not known, so slides are split one by one. If a patient has several, "
    "scores will be too high."
)


@dataclass(frozen=True)
class Check:
    """Counts are of the slides that can be used. `notes` are worth knowing, but are no fault."""

    slides: int
    patients: int | None
    classes: dict[str, int]
    patients_by_class: dict[str, int | None]
    problems: list[str]
    notes: list[str]

    def summary(self) -> list[str]:
        def counted(slides: int, patients: int | None) -> str:
            return _plural(slides, "slide") + (
                f", {_plural(patients, 'patient')}" if patients else ""
            )

        return [
            counted(self.slides, self.patients),
            *(f"  {c}: {counted(n, self.patients_by_class[c])}" for c, n in self.classes.items()),
            *self.notes,
            *(f"Problem: {problem}" for problem in self.problems),
        ]


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


@dataclass(frozen=True)
class Inspection:
    """A cohort's readable slides with their headers; `cohort.left_out` has the others."""

    cohort: Cohort
    headers: Mapping[Path, SlideInfo]
    settings: Settings

    def slides(self) -> dict[Path, float | None]:
        """Each with its pixel size, which may have come from the user."""
        return {case.slide: self.headers[case.slide].mpp for case in self.cohort.cases}

    def without(self, failures: list[SlideError]) -> "Inspection":
        failed = {failure.path for failure in failures}
        cases = [case for case in self.cohort.cases if case.slide not in failed]
        left_out = [*self.cohort.left_out, *failures]
        return replace(self, cohort=replace(self.cohort, cases=cases, left_out=left_out))

    def obstacles(self) -> Iterator[str]:
        """What makes training impossible."""
        cohort = self.cohort
        if len(cohort.classes) < 2:
            found = f"only one class, {next(iter(cohort.classes))}" if cohort.cases else "no slide"
            cause = f" Left out, for example: {cohort.left_out[-1]}" if cohort.left_out else ""
            yield f"{cohort.source}: has {found} to train on; two classes are needed.{cause}"
        headers = [self.headers[case.slide] for case in cohort.cases]
        unknown = [h.path for h in headers if not h.mpp and (self.settings.mpp or h.scanned)]
        if unknown:
            yield (
                f"{len(unknown)} of {len(headers)} slides lack a pixel size: {unknown[0]}, "
                'for one. Give it in µm ("Pixel size if missing", or --slide-mpp).'
            )

    def weaknesses(self) -> Iterator[str]:
        """What training survives, but the user should put right."""
        copies = defaultdict(list)
        for case in self.cohort.cases:
            copies[self.headers[case.slide].fingerprint].append(case)
        for same in (cases for cases in copies.values() if len(cases) > 1):
            listed = " and ".join(f"{case.slide} ({case.label})" for case in same)
            yield f"{listed} are the same image. They are kept on one side of the split."
        for label, slides in self.cohort.classes.items():
            if 1 in (slides, self.cohort.patients(label)):
                yield f"{label} has only one patient: it is trained on, but cannot be scored."


def inspect(
    source: Path, slides: str | Path | None, settings: Settings, progress: Progress
) -> Inspection:
    """Read the labels and every header, and settle the pixel size to work at."""
    cohort = read_cohort(source, Path(slides) if slides else None, settings)
    headers, failures = {}, []
    for number, case in enumerate(cohort.cases):
        progress.report("Reading headers", number / len(cohort.cases))
        try:
            headers[case.slide] = info(case.slide, slide_mpp=settings.slide_mpp)
        except SlideError as failure:
            failures.append(failure.bare())
    mpp = settings.mpp or default_mpp([header.mpp for header in headers.values()])
    return Inspection(cohort, headers, settings.model_copy(update={"mpp": mpp})).without(failures)


def require_trainable(inspection: Inspection) -> Inspection:
    if obstacle := next(inspection.obstacles(), None):
        raise CohortError(obstacle)
    return inspection


def check(
    cohort: str | Path,
    *,
    slides: str | Path | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Check:
    """Count a cohort and list its problems. Each slide is opened and searched for tissue."""
    progress = progress or Progress()
    found = inspect(Path(cohort), slides, resolve(Settings, **options), progress)
    if not any(found.obstacles()):
        found = found.without(
            Surveyor(found.settings).each(
                found.slides(), lambda *_: None, "Finding tissue", progress
            )
        )
    usable = found.cohort
    return Check(
        slides=len(usable.cases),
        patients=usable.patients(),
        classes=usable.classes,
        patients_by_class={label: usable.patients(label) for label in usable.classes},
        problems=[*found.obstacles(), *map(str, usable.left_out), *found.weaknesses()],
        notes=[*_scale_note(found), *([] if usable.patients_known else [PATIENTS_UNKNOWN])],
    )


def _scale_note(found: Inspection) -> Iterator[str]:
    sizes = sorted(header.mpp for header in found.headers.values() if header.mpp)
    if not sizes:
        yield "No slide gives a pixel size. Photographs are worked on in their own pixels."
    else:
        span = " to ".join(dict.fromkeys(f"{size:.3g}" for size in (sizes[0], sizes[-1])))
        yield f"Pixels are {span} µm; all are worked on at {found.settings.mpp:.3g} µm."
