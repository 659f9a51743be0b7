"""A cohort's labels and headers, and what they say against training on it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from numpy.typing import ArrayLike

from napari_histograph.cohort.cohort import Cohort
from napari_histograph.cohort.confounds import coinciding, size_names
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.cohort.split import linked_groups
from napari_histograph.errors import CohortError, SlideError
from napari_histograph.files.identity import digest
from napari_histograph.imaging.feature_file import FeatureFile
from napari_histograph.imaging.feature_layouts import Making, mixed_scales
from napari_histograph.imaging.likeness import Look, copies
from napari_histograph.imaging.readers import open_slide
from napari_histograph.imaging.scale import default_mpp
from napari_histograph.imaging.slide import Slide, SlideInfo
from napari_histograph.metrics.scores import Calls
from napari_histograph.progress import Progress
from napari_histograph.result import Result
from napari_histograph.settings import Settings
from napari_histograph.workflows.survey import Surveyor, needs_pixels


@dataclass(frozen=True)
class Inspection:
    """A cohort's readable slides with their headers; `cohort.left_out` has the others.

    Attributes:
        makings: for each that is a feature file, how its features were made.
        order: the classes, if a saved model settles them.
    """

    cohort: Cohort
    headers: Mapping[Path, SlideInfo]
    settings: Settings
    looks: Mapping[Path, Look] = field(default_factory=dict)
    makings: Mapping[Path, Making] = field(default_factory=dict)
    order: Sequence[str] = ()

    @property
    def making(self) -> Making | None:
        """That of most of the feature files; None for a cohort of slides."""
        counts = Counter(self.makings.get(case.slide) for case in self.cohort.cases)
        return max(filter(None, counts), key=counts.__getitem__, default=None)

    def under(self, settings: Settings) -> "Inspection":
        """With these settings, and the pixel size to work at settled."""
        mpp = settings.mpp or default_mpp([header.mpp for header in self.headers.values()])
        return replace(self, settings=settings.model_copy(update={"mpp": mpp}))

    def without(self, failures: list[SlideError]) -> "Inspection":
        failed = {failure.path for failure in failures}
        cases = [case for case in self.cohort.cases if case.slide not in failed]
        left_out = [*self.cohort.left_out, *failures]
        return replace(self, cohort=replace(self.cohort, cases=cases, left_out=left_out))

    def visit(
        self,
        work: Callable[[Slide, Result, Progress], object],
        stage: str,
        progress: Progress,
        surveyor: Surveyor | None = None,
    ) -> "Inspection":
        """Give `work` each slide with its patches. Those that fail leave the cohort."""
        looks = dict(self.looks)

        def look(slide: Slide, result: Result, part: Progress) -> None:
            if not (self.makings or result.slide.path in looks):
                looks[result.slide.path] = Look.of(slide, result.tissue.mask)
            work(slide, result, part)

        sizes = {case.slide: self.headers[case.slide].mpp for case in self.cohort.cases}
        failures = (surveyor or Surveyor(self.settings)).each(sizes, look, stage, progress)
        return replace(self, looks=looks).without(failures)

    @cached_property
    def images(self) -> list[int]:
        """A number for each case, which copies of one image share."""
        headers = [self.headers[case.slide] for case in self.cohort.cases]
        alike = copies([self.looks[header.path] for header in headers] if self.looks else [])
        return linked_groups([header.fingerprint for header in headers], pairs=alike)

    @cached_property
    def groups(self) -> list[int]:
        """A number for each case, which those that must stay on one side of a split share."""
        return linked_groups(
            [case.patient or case.group for case in self.cohort.cases], self.images
        )

    @cached_property
    def classes(self) -> Sequence[str]:
        return self.order or list(self.cohort.classes)

    @cached_property
    def labels(self) -> list[int]:
        return [self.classes.index(case.label) for case in self.cohort.cases]

    def calls(self, slides: Sequence[int], probabilities: ArrayLike, calls: ArrayLike) -> Calls:
        """What was said of some of the cases, with what is known of them."""
        patients = [self.cohort.cases[index].patient for index in slides]
        labels = [self.labels[index] for index in slides]
        return Calls.of(labels, probabilities, calls, patients if any(patients) else None)

    @cached_property
    def contents(self) -> str:
        """Identifies the slides, wherever they lie."""
        headers = (self.headers[case.slide] for case in self.cohort.cases)
        return digest([header.model_dump(exclude={"path"}) for header in headers])

    @cached_property
    def marks(self) -> list[str]:
        return [self.headers[case.slide].mark for case in self.cohort.cases]

    def obstacles(self) -> Iterator[str]:
        """What makes training impossible."""
        cohort = self.cohort
        if len(cohort.classes) < 2:
            found = f"only one class, {next(iter(cohort.classes))}" if cohort.cases else "no slide"
            cause = f" Left out, for example: {cohort.left_out[-1]}" if cohort.left_out else ""
            yield f"{cohort.source}: has {found} to train on; two classes are needed.{cause}"
        if making := self.making:
            yield from self._feature_obstacles(making)
            return
        headers = [self.headers[case.slide] for case in cohort.cases]
        unknown = [h.path for h in headers if not h.mpp and (self.settings.mpp or h.scanned)]
        if unknown:
            yield (
                f"{len(unknown)} of {len(headers)} slides lack a pixel size: {unknown[0]}, for "
                'one. Give it in µm ("Pixel size if missing", --slide-mpp, or a column mpp).'
            )

    def _feature_obstacles(self, usual: Making) -> Iterator[str]:
        if self.settings.votes:
            yield f"{self.cohort.source}: {needs_pixels(self.settings.method)}"
        for case in self.cohort.cases:
            if case.slide not in self.makings:
                yield f"{case.slide}: is a slide among feature files. Give only one or the other."
            elif differences := self.makings[case.slide].differences(usual):
                yield (
                    f"{case.slide}: its features were not made as the others were: {differences}. "
                    "Extract all of them in one way, or leave it out."
                )

    def weaknesses(self) -> Iterator[str]:
        """What training survives, but the user should put right."""
        same_image = defaultdict(list)
        for case, image in zip(self.cohort.cases, self.images, strict=True):
            same_image[image].append(case)
            if case.mpp and len(set(size_names([case.mpp, self.headers[case.slide].mpp]))) > 1:
                yield (
                    f"{case.slide}: the sheet gives a pixel size of {case.mpp:.3g} µm, but the "
                    f"file gives {self.headers[case.slide].mpp:.3g}. The file's is used."
                )
        for same in (cases for cases in same_image.values() if len(cases) > 1):
            listed = " and ".join(f"{case.slide} ({case.label})" for case in same)
            yield f"{listed} are the same image. They are kept on one side of the split."
        for label, slides in self.cohort.classes.items():
            if 1 in (slides, self.cohort.patients(label)):
                yield f"{label} has only one patient: it is trained on, but cannot be scored."
        yield from mixed_scales(self.makings, {p: self.headers[p].mpp for p in self.makings})
        for label, what, values in self.confounds():
            yield (
                f"The class {label} coincides with a {what} ({', '.join(values)}). A model may "
                f"learn the {what} instead of the disease, and still score well. Add slides that "
                "break the link."
            )

    def confounds(self) -> Iterator[tuple[str, str, list[str]]]:
        """Each class that goes with a scanner or a pixel size, and with which."""
        headers = [self.headers[case.slide] for case in self.cohort.cases]
        for what, values in (
            ("scanner", [header.scanner for header in headers]),
            ("pixel size", size_names([header.mpp for header in headers])),
        ):
            for label, typical in coinciding([case.label for case in self.cohort.cases], values):
                yield label, what, typical


def inspect(
    source: Path, slides: str | Path | None, settings: Settings, progress: Progress
) -> Inspection:
    """Read the labels and every header, and settle the pixel size to work at."""
    cohort = read_cohort(source, Path(slides) if slides else None, settings)
    headers, makings, failures = {}, {}, []
    for number, case in enumerate(cohort.cases):
        progress.report("Reading headers", number / len(cohort.cases))
        try:
            with open_slide(case.slide, case.mpp or settings.slide_mpp) as slide:
                headers[case.slide] = slide.info()
                if isinstance(slide, FeatureFile):
                    makings[case.slide] = slide.making
        except SlideError as failure:
            failures.append(SlideError(case.slide, failure.cause))
    return Inspection(cohort, headers, settings, makings=makings).under(settings).without(failures)


def require_trainable(inspection: Inspection) -> Inspection:
    if obstacle := next(inspection.obstacles(), None):
        raise CohortError(obstacle)
    return inspection
