"""Find tissue by Otsu's threshold, held within the range where background can end.

Otsu always finds two classes: noise on a blank slide, or nuclei against stroma in a photograph
that is all tissue. So stain is measured against the slide's own background, and the threshold may
be neither so low that it splits the background nor so high that it splits the tissue. Faded
tissue has next to no colour, and is kept for its texture. Fat is kept for its mesh of membranes.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.imaging.ink import find_ink
from napari_histograph.imaging.slide import GLASS, Pixels, Slide
from napari_histograph.settings import DEFAULT_MPP, Background

Mask = NDArray[np.bool_]

_FINEST_MPP, _LONGEST_SIDE = 4, 3072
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
# Micrometres across, and grey levels by which a membrane stands out.
_FAT_CELL, _MEMBRANE = 130, 4


@dataclass(frozen=True, eq=False)
class Tissue:
    """A mask that spans the whole slide.

    Attributes:
        dark: the background is dark, as in SRS.
        glass: the colour of a bright background; white if none is in view.
    """

    mask: Mask
    dark: bool = False
    repainted: bool = False
    glass: NDArray[np.float64] = field(default_factory=lambda: np.full(3, float(GLASS)))

    @property
    def background(self) -> int:
        """The grey level that pads an image smaller than a patch."""
        return 0 if self.dark else GLASS


def find_tissue(slide: Slide, background: Background = "auto") -> Tissue:
    # A size in micrometres, so that two scans of one section get one mask.
    mpp = slide.mpp or DEFAULT_MPP
    downsample = max(_FINEST_MPP / mpp, max(slide.width, slide.height) / _LONGEST_SIDE, 1)
    picture = slide.overview(downsample)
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
        return Tissue(_tidy(_otsu(cv2.subtract(high, float(floor)), _SIGNAL_LIMITS)), dark=True)
    colour = _glass_colour(picture, glass, low)
    picture = cv2.transform(picture, np.diag(GLASS / colour))
    stain, limits = _stain(picture)
    # Erosion takes away lone edges, such as a coverslip's or a black border's.
    marked = _otsu(stain, limits) | _eroded(~smooth)
    usable = _eroded(high > _BLACK) & ~find_ink(slide, picture, marked | (high <= _DIM_GLASS))
    fat = _mesh(stain, usable, _FAT_CELL / (mpp * downsample))
    return Tissue(_tidy((marked | fat) & usable), glass=colour)


def _eroded(mask: Mask) -> Mask:
    return cv2.erode(mask.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)


def _extremes(picture: Pixels) -> tuple[Pixels, Pixels]:
    red, green, blue = cv2.split(picture)
    return np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)


def _glass_colour(picture: Pixels, glass: Mask, low: Pixels) -> NDArray[np.float64]:
    """Lamps and scanners tint it."""
    step = max(int(np.sqrt(glass.size / 2**18)), 1)
    colours, glass, low = picture[::step, ::step], glass[::step, ::step], low[::step, ::step]
    # White padding and missing tiles are brighter than the real glass, and say nothing of it.
    real = glass & (low < 255)
    if real.mean() < _SOME:
        return np.full(3, float(GLASS))
    brighter = real & (low >= np.percentile(low[real], 60))
    return np.median(colours[brighter], axis=0)


def _stain(picture: Pixels) -> tuple[Pixels, tuple[int, int]]:
    """Stain is colour: shadows, dust and the coverslip's edge are grey. A grey image has none."""
    high, low = _extremes(picture)
    if (high - low).max() <= 2:
        return 255 - low, _GREY_LIMITS
    # Near black, a grey level or two of noise would be full saturation.
    return cv2.divide(high - low, np.maximum(high, _DIM_GLASS), scale=255), _STAIN_LIMITS


def _mesh(stain: Pixels, usable: Mask, cell: float) -> Mask:
    """Where thin, stained lines enclose spaces no larger than a fat cell, `cell` pixels wide."""
    ridges = cv2.morphologyEx(stain, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8))
    # Above the noise. In a coarse picture a membrane is fainter, being less of its pixel.
    least = max(_MEMBRANE, min(cell // 4, _MEMBRANE + 1) + 2 * np.median(ridges[::4, ::4]))
    lines = _without_small((ridges >= least) & usable, int(cell / 3), 8)
    # Membranes tear, so short gaps are bridged. Lines that enclose nothing are then dropped.
    gap, lone = (np.ones((int(cell / n) // 2 * 2 + 5,) * 2, np.uint8) for n in (8, 4))
    walls = cv2.morphologyEx(lines.view(np.uint8), cv2.MORPH_CLOSE, gap, borderValue=0).view(bool)
    filled = ~_without_small(~walls, int(cell**2))
    solid = cv2.morphologyEx(filled.view(np.uint8), cv2.MORPH_OPEN, lone).view(bool)
    return _without_small(solid, int(cell**2))


def _otsu(signal: Pixels, limits: tuple[int, int]) -> Mask:
    signal = cv2.blur(signal, (3, 3))
    threshold, _ = cv2.threshold(signal, 0, 255, cv2.THRESH_OTSU)
    return signal > np.clip(threshold, *limits)


def _tidy(mask: Mask) -> Mask:
    """Fill holes the size of gland lumens, and drop specks."""
    if not mask.any():
        return mask
    return _without_small(~_without_small(~mask, _HOLE), _SPECK)


def _without_small(mask: Mask, area: int, sides: int = 4) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=sides)
    keep = stats[:, cv2.CC_STAT_AREA] >= min(area, mask.size // 4)
    keep[0] = False
    return keep[labels]
