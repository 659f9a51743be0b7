"""From a file to its tissue and patches. Nothing here imports torch."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from napari_histograph.errors import SettingsError, SlideError, UnfitError
from napari_histograph.features.files.layouts import IMPORTED
from napari_histograph.files.discovery import is_feature_file
from napari_histograph.progress import Progress
from napari_histograph.results.result import Region, Result
from napari_histograph.settings import (
    DEFAULT_MPP,
    Extraction,
    TrainConfig,
)
from napari_histograph.slides.readers.opening import open_slide
from napari_histograph.slides.slide import Slide, SlideInfo
from napari_histograph.slides.tiling.grid import lay_grid
from napari_histograph.slides.tissue.detection import Tissue, find_tissue
from napari_histograph.slides.tissue.focus import is_blurred
from napari_histograph.threads import ahead, cores

if TYPE_CHECKING:
    from napari_histograph.features.files.feature_file import FeatureFile

# A scrap covers less than this many patches, and less than this share of the picture.
_LEAST_PATCHES, _LEAST_SHARE = 4, 0.2
_PAINT = "If some was missed, paint it into the Tissue layer in the viewer."


@dataclass(frozen=True)
class Preprocessor:
    """
    Attributes:
        any_scale: no model fixes the scale, so with no `mpp` each slide gets the usual one for it.
    """

    extraction: Extraction
    any_scale: bool = False

    def preprocess(self, slide: Slide, tissue: Tissue | None = None) -> Result:
        extraction, header = self.extraction, slide.info()
        if is_feature_file(slide.path):
            return self._as_saved(cast("FeatureFile", slide), header, tissue)
        if extraction.encoder.startswith(IMPORTED):
            raise SlideError(
                slide.path,
                f"is a slide, but the model learnt from feature files: {extraction.encoder}. "
                "Extract its features with the same tool and settings, and give that file.",
            )
        if self.any_scale and slide.mpp and not extraction.mpp:
            extraction = extraction.model_copy(update={"mpp": DEFAULT_MPP})
        tissue = tissue or find_tissue(slide, extraction.background)
        return Result(header, tissue, lay_grid(header, tissue.mask, extraction))

    def _as_saved(self, file: "FeatureFile", header: SlideInfo, tissue: Tissue | None) -> Result:
        """A feature file's own patches. Repainting can take some away, but can add none."""
        if isinstance(self.extraction, TrainConfig) and self.extraction.votes:
            raise SlideError(file.path, needs_pixels(self.extraction.method))
        result = Result(header, tissue or Tissue(file.mask), file.grid)
        if not result.tissue.repainted:
            return result
        return result.of_patches(result.tissue_raster.under(file.grid.centres))

    def each(
        self,
        slides: Mapping[Path, float | None],
        work: Callable[[Slide, Result, Progress], None],
        stage: str,
        progress: Progress,
    ) -> list[SlideError]:
        """Call `work` on each slide that has patches, while the next few are being preprocessed.

        Args:
            slides: each with the pixel size to use if it gives none.

        Returns:
            The slides that failed, here or in `work`. They stop no other.
        """

        def attempt(path: Path) -> tuple[Slide, Result] | SlideError:
            slide = None
            try:
                slide = open_slide(path, slides[path])
                return slide, require_patches(self.preprocess(slide))
            except SlideError as failure:
                if slide:
                    slide.close()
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
                with prepared[0]:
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


def within(result: Result, region: Region | None) -> Result:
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


def require_patches(result: Result) -> Result:
    if len(result.grid):
        return result
    if result.tissue.mask.any():
        raise UnfitError(result.slide.path, f"too little tissue for one patch. {_PAINT}")
    raise SlideError(result.slide.path, f"has no tissue. {_PAINT}")


def require_fit(slide: Slide, result: Result, familiar: Callable[[], bool]) -> None:
    """Refuse a call that would rest on a scrap of tissue, or on blur.

    What the user painted or chose as a region is large enough, and so is a small photograph.

    Args:
        familiar: whether it looks like the model's training slides, and so is as sharp as they are.
    """
    if is_feature_file(slide.path):
        return
    share = result.tissue.mask.mean()
    least = min(_LEAST_PATCHES * result.grid.size**2 / (slide.width * slide.height), _LEAST_SHARE)
    if share < least and not (result.region or result.tissue.repainted):
        raise UnfitError(
            result.slide.path,
            f"too little tissue for a call. It covers less than {_LEAST_PATCHES} patches. {_PAINT} "
            "To call it as it is, draw a region round it.",
        )
    if is_blurred(slide, result.grid) and not familiar():
        raise UnfitError(
            result.slide.path,
            "out of focus. It gets no call: scan it again, or draw a region on a sharp part.",
        )
