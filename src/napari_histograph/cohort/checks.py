"""A cohort's labels and headers, and what they say against training on it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from napari_histograph.cohort.cohort import Cohort
from napari_histograph.cohort.confounds import coinciding, size_names
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.cohort.split import linked_groups
from napari_histograph.errors import CohortError, SlideError
from napari_histograph.features.files.feature_file import FeatureFile
from napari_histograph.features.files.layouts import FeatureSpec, mixed_scales
from napari_histograph.features.preprocessing import Preprocessor, needs_pixels
from napari_histograph.files.identity import digest
from napari_histograph.progress import Progress
from napari_histograph.results.result import Result
from napari_histograph.settings import Settings
from napari_histograph.slides.duplicates import Signature, copies
from napari_histograph.slides.readers.opening import open_slide
from napari_histograph.slides.scale import default_mpp
from napari_histograph.slides.slide import Slide, SlideInfo


@dataclass(frozen=True)
class CheckedCohort:
    """A cohort's readable slides with their headers; `cohort.left_out` has the others.

    Attributes:
        feature_specs: for each that is a feature file, how its features were made.
        order: the classes, if a saved model settles them.
    """

    cohort: Cohort
    headers: Mapping[Path, SlideInfo]
    settings: Settings
    signatures: Mapping[Path, Signature] = field(default_factory=dict)
    feature_specs: Mapping[Path, FeatureSpec] = field(default_factory=dict)
    order: Sequence[str] = ()

    @property
    def feature_spec(self) -> FeatureSpec | None:
        """That of most of the feature files; None for a cohort of slides."""
        counts = Counter(self.feature_specs.get(record.slide) for record in self.cohort.records)
        return max(filter(None, counts), key=counts.__getitem__, default=None)

    def under(self, settings: Settings) -> "CheckedCohort":
        """With these settings, and the pixel size to work at settled."""
        mpp = settings.mpp or default_mpp([header.mpp for header in self.headers.values()])
        return replace(self, settings=settings.model_copy(update={"mpp": mpp}))

    def without(self, failures: list[SlideError]) -> "CheckedCohort":
        failed = {failure.path for failure in failures}
        records = [record for record in self.cohort.records if record.slide not in failed]
        left_out = [*self.cohort.left_out, *failures]
        return replace(self, cohort=replace(self.cohort, records=records, left_out=left_out))

    def visit(
        self,
        work: Callable[[Slide, Result, Progress], object],
        stage: str,
        progress: Progress,
        preprocessor: Preprocessor | None = None,
    ) -> "CheckedCohort":
        """Give `work` each slide with its patches. Those that fail leave the cohort."""
        signatures = dict(self.signatures)

        def look(slide: Slide, result: Result, part: Progress) -> None:
            if not (self.feature_specs or result.slide.path in signatures):
                signatures[result.slide.path] = Signature.of(slide, result.tissue.mask)
            work(slide, result, part)

        sizes = {record.slide: self.headers[record.slide].mpp for record in self.cohort.records}
        failures = (preprocessor or Preprocessor(self.settings)).each(sizes, look, stage, progress)
        return replace(self, signatures=signatures).without(failures)

    @cached_property
    def images(self) -> list[int]:
        """A number for each case, which copies of one image share."""
        headers = [self.headers[record.slide] for record in self.cohort.records]
        alike = copies(
            [self.signatures[header.path] for header in headers] if self.signatures else []
        )
        return linked_groups([header.fingerprint for header in headers], pairs=alike)

    @cached_property
    def groups(self) -> list[int]:
        """A number for each case, which those that must stay on one side of a split share."""
        return linked_groups(
            [record.patient or record.group for record in self.cohort.records], self.images
        )

    @cached_property
    def classes(self) -> Sequence[str]:
        return self.order or list(self.cohort.classes)

    @cached_property
    def labels(self) -> list[int]:
        return [self.classes.index(record.label) for record in self.cohort.records]

    @cached_property
    def contents(self) -> str:
        """Identifies the slides, wherever they lie."""
        headers = (self.headers[record.slide] for record in self.cohort.records)
        return digest([header.model_dump(exclude={"path"}) for header in headers])

    @cached_property
    def marks(self) -> list[str]:
        return [self.headers[record.slide].mark for record in self.cohort.records]

    def obstacles(self) -> Iterator[str]:
        """What makes training impossible."""
        cohort = self.cohort
        if len(cohort.classes) < 2:
            found = (
                f"only one class, {next(iter(cohort.classes))}" if cohort.records else "no slide"
            )
            cause = f" Left out, for example: {cohort.left_out[-1]}" if cohort.left_out else ""
            yield f"{cohort.source}: has {found} to train on; two classes are needed.{cause}"
        if feature_spec := self.feature_spec:
            yield from self._feature_obstacles(feature_spec)
            return
        headers = [self.headers[record.slide] for record in cohort.records]
        unknown = [h.path for h in headers if not h.mpp and (self.settings.mpp or h.scanned)]
        if unknown:
            yield (
                f"{len(unknown)} of {len(headers)} slides lack a pixel size: {unknown[0]}, for "
                'one. Give it in µm ("Pixel size if missing", --slide-mpp, or a column mpp).'
            )

    def _feature_obstacles(self, usual: FeatureSpec) -> Iterator[str]:
        if self.settings.votes:
            yield f"{self.cohort.source}: {needs_pixels(self.settings.method)}"
        for record in self.cohort.records:
            if record.slide not in self.feature_specs:
                yield f"{record.slide}: is a slide among feature files. Give only one or the other."
            elif differences := self.feature_specs[record.slide].differences(usual):
                yield (
                    f"{record.slide}: its features were not made as the others were: "
                    f"{differences}. Extract all of them in one way, or leave it out."
                )

    def weaknesses(self) -> Iterator[str]:
        """What training survives, but the user should put right."""
        same_image = defaultdict(list)
        for record, image in zip(self.cohort.records, self.images, strict=True):
            same_image[image].append(record)
            if (
                record.mpp
                and len(set(size_names([record.mpp, self.headers[record.slide].mpp]))) > 1
            ):
                yield (
                    f"{record.slide}: the sheet gives a pixel size of {record.mpp:.3g} µm, but the "
                    f"file gives {self.headers[record.slide].mpp:.3g}. The file's is used."
                )
        for same in (records for records in same_image.values() if len(records) > 1):
            listed = " and ".join(f"{record.slide} ({record.label})" for record in same)
            yield f"{listed} are the same image. They are kept on one side of the split."
        for label, slides in self.cohort.classes.items():
            if 1 in (slides, self.cohort.patients(label)):
                yield f"{label} has only one patient: it is trained on, but cannot be scored."
        yield from mixed_scales(
            self.feature_specs, {p: self.headers[p].mpp for p in self.feature_specs}
        )
        for label, what, values in self.confounds():
            yield (
                f"The class {label} coincides with a {what} ({', '.join(values)}). A model may "
                f"learn the {what} instead of the disease, and still score well. Add slides that "
                "break the link."
            )

    def confounds(self) -> Iterator[tuple[str, str, list[str]]]:
        """Each class that goes with a scanner or a pixel size, and with which."""
        headers = [self.headers[record.slide] for record in self.cohort.records]
        for what, values in (
            ("scanner", [header.scanner for header in headers]),
            ("pixel size", size_names([header.mpp for header in headers])),
        ):
            for label, typical in coinciding(
                [record.label for record in self.cohort.records], values
            ):
                yield label, what, typical


def check_cohort(
    source: Path, slides: str | Path | None, settings: Settings, progress: Progress
) -> CheckedCohort:
    """Read the labels and every header, and settle the pixel size to work at."""
    cohort = read_cohort(source, Path(slides) if slides else None, settings)
    headers, feature_specs, failures = {}, {}, []
    for number, record in enumerate(cohort.records):
        progress.report("Reading headers", number / len(cohort.records))
        try:
            with open_slide(record.slide, record.mpp or settings.slide_mpp) as slide:
                headers[record.slide] = slide.info()
                if isinstance(slide, FeatureFile):
                    feature_specs[record.slide] = slide.feature_spec
        except SlideError as failure:
            failures.append(SlideError(record.slide, failure.cause))
    return (
        CheckedCohort(cohort, headers, settings, feature_specs=feature_specs)
        .under(settings)
        .without(failures)
    )


def require_trainable(checked: CheckedCohort) -> CheckedCohort:
    if obstacle := next(checked.obstacles(), None):
        raise CohortError(obstacle)
    return checked
