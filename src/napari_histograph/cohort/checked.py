"""A cohort whose files have been opened: one record for each slide, with all that is known."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from napari_histograph.cohort.cohort import Cohort, SlideRecord
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.cohort.split import linked_groups
from napari_histograph.errors import SlideError
from napari_histograph.features.files.layouts import FeatureSpec
from napari_histograph.features.preprocessing import Preprocessor
from napari_histograph.features.sources import Source, open_source
from napari_histograph.files.identity import digest
from napari_histograph.progress import Progress
from napari_histograph.results.result import Result
from napari_histograph.settings import Settings
from napari_histograph.slides.duplicates import Signature, copies
from napari_histograph.slides.scale import default_mpp
from napari_histograph.slides.slide import SlideInfo
from napari_histograph.slides.tiling.grid import Integers
from napari_histograph.slides.tiling.quadtree import Tiling

if TYPE_CHECKING:
    from napari_histograph.features.appearance import Appearance


@dataclass(frozen=True)
class PatchSample:
    """(N, 2) corners and (N, D) features of a few patches, whose side is `size` at level 0."""

    coords: Integers
    size: int
    features: NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class CheckedRecord(SlideRecord):
    """Each visit to the slide fills in more of it.

    Attributes:
        feature_spec: if it is a feature file, how its features were made.
        name: in tables and in a folder of results.
        sample, tiling: what a method noted: patches to show as examples, or all of its tiles.
    """

    header: SlideInfo
    feature_spec: FeatureSpec | None
    name: str = ""
    signature: Signature | None = None
    appearance: "Appearance" = field(default_factory=dict)
    sample: PatchSample | None = None
    tiling: Tiling | None = None


Visitor = Callable[[CheckedRecord, Source, Result, Progress], CheckedRecord]


@dataclass(frozen=True, kw_only=True)
class CheckedCohort(Cohort):
    """`records` are the slides that can be used under `settings`; `left_out` has the others."""

    records: Sequence[CheckedRecord] = field(kw_only=False)
    settings: Settings

    def under(self, settings: Settings) -> Self:
        """With these settings, and the pixel size to work at settled."""
        mpp = settings.mpp or default_mpp([record.header.mpp for record in self.records])
        return replace(self, settings=settings.model_copy(update={"mpp": mpp}))

    def named(self, names: Iterable[str]) -> Self:
        pairs = zip(self.records, names, strict=True)
        return replace(self, records=[replace(record, name=name) for record, name in pairs])

    def visit(
        self,
        work: Visitor,
        stage: str,
        progress: Progress,
        preprocessor: Preprocessor | None = None,
    ) -> Self:
        """Give `work` each record with its slide and patches. Those that fail leave the cohort."""
        waiting, done = {record.slide: record for record in self.records}, []

        def look(source: Source, result: Result, part: Progress) -> None:
            record = waiting[source.path]
            signed = replace(record, signature=record.signature or source.signature(result))
            done.append(work(signed, source, result, part))

        sizes = {record.slide: record.header.mpp for record in self.records}
        preprocessor = preprocessor or Preprocessor(self.settings)
        failures = preprocessor.for_each(sizes, look, stage, progress)
        return replace(self, records=done, left_out=[*self.left_out, *failures])

    @property
    def feature_spec(self) -> FeatureSpec | None:
        """That of most of the feature files; None for a cohort of slides."""
        counts = Counter(record.feature_spec for record in self.records)
        return max(filter(None, counts), key=counts.__getitem__, default=None)

    @cached_property
    def images(self) -> list[int]:
        """A number for each slide, which copies of one image share."""
        signatures = [record.signature for record in self.records if record.signature]
        alike = copies(signatures if len(signatures) == len(self.records) else [])
        return linked_groups([record.header.fingerprint for record in self.records], pairs=alike)

    @cached_property
    def groups(self) -> list[int]:
        """A number for each slide, which those that must stay on one side of a split share."""
        patients = [record.patient or record.group for record in self.records]
        return linked_groups(patients, self.images)

    @cached_property
    def contents(self) -> str:
        """Identifies the slides, wherever they lie."""
        return digest([record.header.model_dump(exclude={"path"}) for record in self.records])

    @property
    def marks(self) -> set[str]:
        return {record.header.mark for record in self.records}


def check_cohort(
    source: Path, slides: str | Path | None, settings: Settings, progress: Progress
) -> CheckedCohort:
    """Read the labels and every header, and settle the pixel size to work at."""
    cohort = read_cohort(source, Path(slides) if slides else None, settings)
    records, left_out = [], list(cohort.left_out)
    for number, record in enumerate(cohort.records):
        progress.report("Reading headers", number / len(cohort.records))
        try:
            with closing(open_source(record.slide, record.mpp or settings.slide_mpp)) as opened:
                header, spec = opened.info(), opened.feature_spec
            records.append(CheckedRecord(**vars(record), header=header, feature_spec=spec))
        except SlideError as failure:
            left_out.append(SlideError(record.slide, failure.cause))
    known: dict[str, Any] = vars(cohort) | {"records": records, "left_out": left_out}
    return CheckedCohort(**known, settings=settings).under(settings)
