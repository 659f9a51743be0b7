"""Whether a slide is in focus, at the pixel size that it is worked on at."""

import cv2
import numpy as np

from napari_histograph.settings import DEFAULT_MPP
from napari_histograph.slides.slide import Pixels, Slide
from napari_histograph.slides.tiling.grid import Grid
from napari_histograph.slides.tiling.squares import read_squares

_SQUARES, _SIDE = 15, 224
# A lone sharp edge scores 0.5, and most H&E more. Blurred by three pixels, it scores about 0.25.
_BLURRED = 0.33
_NOISE = 1.5  # Grey levels. Where blur has left nothing else, noise must not count as detail.


def is_blurred(slide: Slide, grid: Grid) -> bool:
    """Whether most of the patches are."""
    # Enlarged, or finer than a lens resolves, any slide would look blurred.
    scale = max(grid.scale, DEFAULT_MPP / (slide.mpp or DEFAULT_MPP), 1)
    extent = np.array([slide.width, slide.height]) / scale
    side, count = max(int(min(_SIDE, *extent)), 1), min(_SQUARES, len(grid))
    centres = grid.centres[np.sort(np.random.default_rng(0).permutation(len(grid))[:count])]
    squares = np.empty((count, side, side, 3), np.uint8)
    read_squares(
        slide, (centres / scale - side / 2).clip(0, extent - side), side, scale, 0, squares
    )
    return bool(np.median([sharpness(square) for square in squares]) < _BLURRED)


def sharpness(square: Pixels) -> float:
    """Its fine detail over its coarse detail, which the depth of stain changes alike."""
    grey = cv2.cvtColor(square, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (
        np.std(cv2.GaussianBlur(grey, (0, 0), sigma) - cv2.GaussianBlur(grey, (0, 0), 2 * sigma))
        for sigma in (1, 4)
    )
    return float(fine / np.hypot(coarse, _NOISE))
