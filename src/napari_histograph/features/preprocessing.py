"""The steps before any network runs: open a file, find its tissue, and cut that into patches."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from napari_histograph.errors import SettingsError, SlideError, UnfitError
from napari_histograph.features.sources import PAINT, Source, open_source
from napari_histograph.progress import Progress
from napari_histograph.results.result import Region, Result
from napari_histograph.settings import DEFAULT_MPP, Extraction
from napari_histograph.slides.tiling.grid import refill
from napari_histograph.slides.tissue.detection import Mask, Tissue
from napari_histograph.threads import ahead, cores


@dataclass(frozen=True)
class Preprocessor:
    """With `any_scale`, no model fixes the scale: if `mpp` is unset, each slide gets the usual."""

    extraction: Extraction
    any_scale: bool = False

    def find_patches(self, source: Source, tissue: Tissue | None = None) -> Result:
        extraction = self.extraction
        if self.any_scale and source.image.mpp and not extraction.mpp:
            extraction = extraction.model_copy(update={"mpp": DEFAULT_MPP})
        return source.patches(extraction, tissue)

    def for_each(
        self,
        slides: Mapping[Path, float | None],
        work: Callable[[Source, Result, Progress], None],
        stage: str,
        progress: Progress,
    ) -> list[SlideError]:
        """Call `work` on each slide and its patches, while threads prepare the next few.

        Args:
            slides: each with the pixel size to use if it gives none.

        Returns:
            The slides that failed, here or in `work`. They stop no other.
        """

        def attempt(path: Path) -> tuple[Source, Result] | SlideError:
            source = None
            try:
                source = open_source(path, slides[path])
                return source, require_patches(self.find_patches(source))
            except SlideError as failure:
                if source:
                    source.close()
                return type(failure)(path, failure.cause)  # With no traceback to hold its pixels.

        failures = []
        progress.report(stage, 0)
        with closing(ahead(attempt, slides, min(max(cores() // 2, 1), 6))) as upcoming:
            for index, prepared in enumerate(upcoming):
                part = progress.part(stage, index, len(slides))
                part.report(stage, 0)
                if isinstance(prepared, SlideError):
                    failures.append(prepared)
                    continue
                with closing(prepared[0]):
                    try:
                        work(*prepared, part)
                    except SlideError as failure:
                        failures.append(failure.bare())
        progress.report(stage, 1)
        return failures


def needs_pixels(method: str) -> str:
    return (
        f"holds features, but {method} looks at pixels. Give the slides, or use a method that "
        "pools features, such as diffpool."
    )


def cropped(result: Result, region: Region | None) -> Result:
    """Keep the patches whose centres lie in a region."""
    if region is None:
        return result
    if len(region) != 4 or not (region[2] > 0 and region[3] > 0):
        raise SettingsError(f"region = {region!r}: give x, y, and a width and height above zero.")
    result = replace(result, region=tuple(map(float, region)))  # type: ignore[arg-type]
    if not (kept := result.in_region(result.grid.centres)).any():
        raise SlideError(
            result.slide.path, "has no patch in that region. Draw a larger one, on tissue."
        )
    return result.of_patches(kept)


def repaint(result: Result, mask: Mask) -> Result:
    """The patches follow a new mask. What was worked out from the old patches is dropped."""
    tissue = replace(result.tissue, mask=mask, repainted=True)
    return Result(result.slide, tissue, refill(result.grid, result.slide, mask))


def require_patches(result: Result) -> Result:
    if len(result.grid):
        return result
    if result.tissue.mask.any():
        raise UnfitError(result.slide.path, f"too little tissue for one patch. {PAINT}")
    raise SlideError(result.slide.path, f"has no tissue. {PAINT}")
