"""Where a bag of patch features comes from: a slide, or a file that already holds them.

`SlideSource` and `FeatureFile` have the same members, so the code that takes a `Source` need not
ask which it has. Nothing here imports torch: `FeatureExtractor` gives either its features.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from napari_histograph.errors import SlideError, UnfitError
from napari_histograph.features.files.feature_file import FeatureFile
from napari_histograph.features.files.layouts import IMPORTED
from napari_histograph.files.discovery import is_feature_file
from napari_histograph.results.result import Result
from napari_histograph.settings import Extraction
from napari_histograph.slides.duplicates import Signature
from napari_histograph.slides.readers.opening import open_slide
from napari_histograph.slides.slide import Slide, SlideInfo
from napari_histograph.slides.tiling.grid import lay_grid
from napari_histograph.slides.tissue.detection import Tissue, find_tissue
from napari_histograph.slides.tissue.focus import is_blurred

# A scrap covers less than this many patches, and less than this share of the picture.
_LEAST_PATCHES, _LEAST_SHARE = 4, 0.2
PAINT = "If some was missed, paint it into the Tissue layer in the viewer."


@dataclass(frozen=True)
class SlideSource:
    """`image` is what a viewer shows. A slide has no `feature_spec`: the settings decide that."""

    path: Path
    image: Slide
    feature_spec = None

    def info(self) -> SlideInfo:
        return self.image.info()

    def close(self) -> None:
        self.image.close()

    def patches(self, extraction: Extraction, tissue: Tissue | None) -> Result:
        header = self.info()
        if extraction.encoder.startswith(IMPORTED):
            raise SlideError(
                self.path,
                f"is a slide, but the model learnt from feature files: {extraction.encoder}. "
                "Extract its features with the same tool and settings, and give that file.",
            )
        tissue = tissue or find_tissue(self.image, extraction.background)
        return Result(header, tissue, lay_grid(header, tissue.mask, extraction))

    def signature(self, result: Result) -> Signature:
        """By which a copy is recognised, even in another format."""
        return Signature.of(self.image, result.tissue.mask)

    def require_pixels(self, complaint: str) -> Slide:
        return self.image

    def require_intact(self) -> None:
        """Finding its tissue has shown that it can be read."""

    def require_fit(self, result: Result, familiar: Callable[[], bool]) -> None:
        """Refuse a call that would rest on a scrap of tissue, or on blur.

        What the user painted or chose as a region is large enough, and so is a small photograph.

        Args:
            familiar: whether it looks like the training slides, and so is as sharp as they are.
        """
        area = self.image.width * self.image.height
        least = min(_LEAST_PATCHES * result.grid.size**2 / area, _LEAST_SHARE)
        if result.tissue.mask.mean() < least and not (result.region or result.tissue.repainted):
            raise UnfitError(
                result.slide.path,
                f"too little tissue for a call. It covers less than {_LEAST_PATCHES} patches. "
                f"{PAINT} To call it as it is, draw a region round it.",
            )
        if is_blurred(self.image, result.grid) and not familiar():
            raise UnfitError(
                result.slide.path,
                "out of focus. It gets no call: scan it again, or draw a region on a sharp part.",
            )


Source = SlideSource | FeatureFile


def open_source(path: str | Path, slide_mpp: float | None = None) -> Source:
    """`slide_mpp` serves if the file gives no pixel size. Use it with `closing`."""
    path = Path(path)
    if is_feature_file(path) and os.path.isfile(path):  # noqa: PTH113 - this one never raises.
        return FeatureFile(path, slide_mpp)
    return SlideSource(path, open_slide(path, slide_mpp))
