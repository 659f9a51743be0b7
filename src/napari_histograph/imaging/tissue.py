"""Find tissue by Otsu's threshold, held within the range where background can end.

Otsu always finds two classes: noise on a blank slide, or nuclei against stroma in a photograph
that is all tissue. So stain is measured against the slide's own background, and the threshold may
be neither so low that it splits the background nor so high that it splits the tissue. Faded
tissue has next to no colour, and is kept for its texture.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.imaging.slide import GLASS, Pixels, Slide
from napari_histograph.settings import Background

Mask = NDArray[np.bool_]

_FINEST_DOWNSAMPLE, _LONGEST_SIDE = 8, 3072
# Grey levels, of 255.
_STAIN_LIMITS = (9, 16)
_GREY_LIMITS = (20, 40)
_SIGNAL_LIMITS = (8, 20)
_BLACK, _DARK, _DIM_GLASS, _BRIGHT_GLASS = 24, 60, 150, 205
_SMOOTH, _GLASS_TINT = 6, 24
# Shares of the slide.
_SOME = 0.02
# Pixels of the mask.
_SPECK, _HOLE = 12, 200


@dataclass(frozen=True, eq=False)
class Tissue:
    """A mask that spans the whole slide, and whether the background is dark, as in SRS."""

    mask: Mask
    dark: bool = False
    repainted: bool = False

    @property
    def background(self) -> int:
        """The grey level that pads an image smaller than a patch."""
        return 0 if self.dark else GLASS


def find_tissue(slide: Slide, background: Background = "auto") -> Tissue:
    longest = max(slide.width, slide.height)
    return segment(slide.overview(max(_FINEST_DOWNSAMPLE, longest / _LONGEST_SIDE)), background)


def segment(picture: Pixels, background: Background = "auto") -> Tissue:
    high, low = _extremes(picture)
    contrast = cv2.morphologyEx(low, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    smooth = cv2.medianBlur(contrast, 5) <= _SMOOTH
    glass = smooth & (low >= _DIM_GLASS) & (high - low <= _GLASS_TINT)
    dark = background == "dark" or (
        background == "auto"
        and (smooth & (high <= _DARK)).mean() > _SOME
        and (glass & (low >= _BRIGHT_GLASS)).mean() < _SOME
    )
    if dark:
        floor = min(np.percentile(high[::2, ::2], 1), _DARK)
        found = _otsu(cv2.subtract(high, float(floor)), _SIGNAL_LIMITS)
    else:
        # Erosion takes away lone edges, such as a coverslip's or a black border's.
        textured, lit = _eroded(~smooth), _eroded(high > _BLACK)
        found = (_stained(_white_balanced(picture, glass, low)) | textured) & lit
    return Tissue(_tidy(found), bool(dark))


def _eroded(mask: Mask) -> Mask:
    return cv2.erode(mask.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)


def _extremes(picture: Pixels) -> tuple[Pixels, Pixels]:
    red, green, blue = cv2.split(picture)
    return np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)


def _white_balanced(picture: Pixels, glass: Mask, low: Pixels) -> Pixels:
    """Make the glass white, if any is in view: lamps and scanners tint it."""
    if glass.mean() < _SOME:
        return picture
    step = max(int(np.sqrt(glass.size / 2**18)), 1)
    colours, glass, low = picture[::step, ::step], glass[::step, ::step], low[::step, ::step]
    # White padding and missing tiles are brighter than the real glass, and say nothing of it.
    real = glass & (low < 255)
    if real.mean() < _SOME:
        return picture
    brighter = real & (low >= np.percentile(low[real], 60))
    return cv2.transform(picture, np.diag(255 / np.median(colours[brighter], axis=0)))


def _stained(picture: Pixels) -> Mask:
    """Stain is colour: shadows, dust and the coverslip's edge are grey. A grey image has none."""
    high, low = _extremes(picture)
    if (high - low).max() <= 2:
        return _otsu(255 - low, _GREY_LIMITS)
    # Near black, a grey level or two of noise would be full saturation.
    return _otsu(cv2.divide(high - low, np.maximum(high, _DIM_GLASS), scale=255), _STAIN_LIMITS)


def _otsu(signal: Pixels, limits: tuple[int, int]) -> Mask:
    signal = cv2.blur(signal, (3, 3))
    threshold, _ = cv2.threshold(signal, 0, 255, cv2.THRESH_OTSU)
    return signal > np.clip(threshold, *limits)


def _tidy(mask: Mask) -> Mask:
    """Fill holes the size of fat cells and gland lumens, and drop specks."""
    if not mask.any():
        return mask
    return _without_small(~_without_small(~mask, _HOLE), _SPECK)


def _without_small(mask: Mask, area: int) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    keep = stats[:, cv2.CC_STAT_AREA] >= min(area, mask.size // 4)
    keep[0] = False
    return keep[labels]
