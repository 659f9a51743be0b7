"""Find tissue by Otsu's threshold, held within the range where background can end.

Otsu always finds two classes: noise on a blank slide, or nuclei against stroma in a photograph
that is all tissue. So stain is measured against the slide's own background, and the threshold may
be neither so low that it splits the background nor so high that it splits the tissue. Faded
tissue has next to no colour, and is kept for its texture. Artefacts are found first, and are made
to look like glass.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.settings import DEFAULT_MPP, Background
from napari_histograph.slides.slide import GLASS, Pixels, Slide, resize
from napari_histograph.slides.tissue.background import (
    DIM_GLASS,
    find_fill,
    glass_colour,
    is_dark_field,
    is_grey,
    is_smooth,
)
from napari_histograph.slides.tissue.coverslip import find_edges
from napari_histograph.slides.tissue.fat import CELL_MICRONS, find_fat
from napari_histograph.slides.tissue.ink import find_ink
from napari_histograph.slides.tissue.masks import Mask as Mask
from napari_histograph.slides.tissue.masks import eroded, extremes, grown, stretched, without_small

_FINEST_MPP, _LONGEST_SIDE, _VIEW_SIDE = 4, 3072, 1024
# Grey levels, of 255.
_STAIN_LIMITS = (9, 16)
_GREY_LIMITS = (20, 40)
_SIGNAL_LIMITS = (8, 20)
_COLOURED, _DARK, _PALE = 30, 60, 215
# Pixels of the mask.
_SPECK, _MARK, _HOLE = 12, 20, 200
_LUMEN_MICRONS = 250


class Artefact(IntEnum):
    """Why part of a slide was left out. The numbers are saved with results."""

    INK = 1
    COVERSLIP_EDGE = 2
    UNSCANNED = 3


@dataclass(frozen=True, eq=False)
class Tissue:
    """A mask that spans the whole slide.

    Attributes:
        dark: the background is dark, as in SRS.
        glass: the colour of a bright background; white if none is in view.
        artefacts: spans the slide too, with an `Artefact` or 0 in each pixel. Painting keeps it.
    """

    mask: Mask
    dark: bool = False
    repainted: bool = False
    glass: NDArray[np.float64] = field(default_factory=lambda: np.full(3, float(GLASS)))
    artefacts: NDArray[np.uint8] = field(default_factory=lambda: np.zeros((1, 1), np.uint8))

    @property
    def background(self) -> int:
        """The grey level that pads an image smaller than a patch."""
        return 0 if self.dark else GLASS

    @cached_property
    def left_out(self) -> NDArray[np.uint8]:
        """The artefacts that have not been painted back in, at the size of the mask."""
        return _spread(self.artefacts, self.mask.shape) * ~self.mask


def find_tissue(slide: Slide, background: Background = "auto") -> Tissue:
    # A size in micrometres, so that two scans of one section get one mask.
    mpp, side = slide.mpp or DEFAULT_MPP, max(slide.width, slide.height)
    downsample = max(_FINEST_MPP / mpp, side / _LONGEST_SIDE, 1)
    # In a small image, the mask would blur pen strokes away.
    finest = min(downsample, max(side / _VIEW_SIDE, 1))
    picture = slide.overview(finest)
    coarse = _shrunk(picture, downsample / finest)
    view = _shrunk(picture, side / finest / _VIEW_SIDE)
    fill = find_fill(view)
    small = min(coarse, view, key=np.size)
    unscanned = stretched(fill, small.shape)
    if background == "dark" or (background == "auto" and is_dark_field(small, unscanned)):
        return Tissue(_signal(coarse), dark=True)
    glass = glass_colour(small, unscanned)
    least = max(_MARK * view.size / coarse.size, view[..., 0].size / 10_000)
    artefacts = _artefacts(slide, _whitened(view, glass, fill), fill, least)
    hidden = _spread(artefacts, picture.shape) != 0
    clean = _whitened(picture, glass, hidden)
    mask = _stained(_shrunk(clean, downsample / finest), mpp * downsample, is_grey(small))
    if not np.isin(artefacts, (Artefact.INK, Artefact.COVERSLIP_EDGE)).any():
        hidden = stretched(hidden, mask.shape)
    elif mask.shape != hidden.shape:  # The finer picture shows where the tissue ends, too.
        stain = cv2.subtract(*extremes(clean)) > _COLOURED
        mask = stretched(mask, stain.shape) | (stretched(grown(mask, 1), stain.shape) & stain)
    return Tissue(mask & ~hidden, glass=glass, artefacts=artefacts)


def _shrunk(picture: Pixels, factor: float) -> Pixels:
    height, width = (max(round(side / max(factor, 1)), 1) for side in picture.shape[:2])
    return resize(picture, width, height)


def _spread(labels: NDArray[np.uint8], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    return cv2.resize(labels, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _whitened(picture: Pixels, glass: NDArray[np.float64], hidden: Mask) -> Pixels:
    """The glass is made white, and so is what is `hidden`."""
    white = cv2.transform(picture, np.diag(GLASS / glass))
    return cv2.add(white, (GLASS,) * 3, dst=white, mask=hidden.view(np.uint8))


def _artefacts(slide: Slide, view: Pixels, fill: Mask, least: float) -> NDArray[np.uint8]:
    found = np.zeros(fill.shape, np.uint8)
    edges = find_edges(view)
    view[edges] = GLASS
    found[find_ink(slide, view, least)] = Artefact.INK
    found[edges] = Artefact.COVERSLIP_EDGE
    found[fill] = Artefact.UNSCANNED
    return found


def _signal(picture: Pixels) -> Mask:
    high = extremes(picture)[0]
    floor = min(np.percentile(high[::2, ::2], 1), _DARK)
    return _tidy(_otsu(cv2.subtract(high, float(floor)), _SIGNAL_LIMITS), 0)


def _stained(picture: Pixels, mpp: float, grey: bool) -> Mask:
    """Stain is colour: shadows and dust are grey. A grey image has none."""
    high, low = extremes(picture)
    if grey:
        mask = _otsu(255 - low, _GREY_LIMITS)
    else:  # Near black, a grey level or two of noise would be full saturation.
        mask = _otsu(cv2.divide(high - low, np.maximum(high, DIM_GLASS), scale=255), _STAIN_LIMITS)
    smooth = is_smooth(low)
    mask &= ~(smooth & (low >= _PALE) & (picture[..., 2] < picture[..., 1]))  # Yellowed mountant.
    mask |= eroded(~smooth, 2)  # Erosion takes away lone edges.
    return _tidy(mask | find_fat(picture, mask, CELL_MICRONS / mpp), (_LUMEN_MICRONS / mpp) ** 2)


def _otsu(signal: Pixels, limits: tuple[int, int]) -> Mask:
    blurred = cv2.blur(signal, (3, 3))
    threshold = int(np.clip(cv2.threshold(blurred, 0, 255, cv2.THRESH_OTSU)[0], *limits))
    mask = blurred > threshold
    return eroded(mask, 1) | (mask & (signal > threshold))  # Less the rim that blurring added.


def _tidy(mask: Mask, lumen: float) -> Mask:
    """Drop specks, and fill small gaps, and spaces of up to `lumen` pixels that tissue encloses."""
    if not mask.any():
        return mask
    _, labels, stats, _ = cv2.connectedComponentsWithStats((~mask).view(np.uint8), connectivity=4)
    corner, size, area = stats[:, :2], stats[:, 2:4], stats[:, cv2.CC_STAT_AREA]
    enclosed = ((corner > 0) & (corner + size < mask.shape[::-1])).all(axis=1)
    filled = (area < min(_HOLE, mask.size // 4)) | (enclosed & (area < lumen))
    filled[0] = True
    return without_small(filled.take(labels), _SPECK)
