"""What lies behind the tissue: glass, a dark field, or black where nothing was scanned."""

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.slides.slide import GLASS, Pixels
from napari_histograph.slides.tissue.masks import Mask, contrast, extremes, grown, opened

# Grey levels, of 255.
DIM_GLASS, _BRIGHT_GLASS, _GLASS_TINT, _GREEN_CAST = 150, 205, 24, 56
_ZERO, _BLACK, _SMOOTH = 2, 24, 6
_DIM, _PALEST_SIGNAL, _PALEST_PINK_SIGNAL = 90, 135, 105
# Shares of the picture, and of its outline.
_SOME, _BORDER = 0.02, 0.1


def is_smooth(low: Pixels) -> Mask:
    return cv2.medianBlur(contrast(low), 5) <= _SMOOTH


def find_fill(picture: Pixels) -> Mask:
    """Black that is zero throughout, or that frames the picture. Black ink is neither."""
    high = extremes(picture)[0]
    if not (black := opened(high <= _BLACK, 3)).any():
        return black
    count, labels = cv2.connectedComponents(black.view(np.uint8))
    areas, zeros = (np.bincount(labels[m], minlength=count) for m in (black, high <= _ZERO))
    outline = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    fill = (zeros > 0.8 * areas) | (np.bincount(outline, minlength=count) > _BORDER * len(outline))
    fill[0] = False
    return grown(fill.take(labels), 1)


def is_dark_field(picture: Pixels, fill: Mask) -> bool:
    """Light that passes through a section is white at its brightest. A signal keeps its colour.

    How much of the picture is black says little: a tile may be all signal, and a scan nearly all
    fill. So only the rest is looked at.
    """
    high, low = extremes(picture)
    if fill.all():
        return True
    if (_glass(picture) & (low >= _BRIGHT_GLASS))[~fill].mean() >= _SOME:
        return False
    if is_grey(picture) and (is_smooth(low) & (high <= _DIM)).mean() > _SOME:
        return True
    # Dense H&E can be nearly as dark, but has no green in it.
    green = (cv2.subtract(picture[..., 1], picture[..., 0]) > _BLACK)[~fill] & (low[~fill] < _DIM)
    palest = _PALEST_SIGNAL if green.mean() > _SOME else _PALEST_PINK_SIGNAL
    return bool(np.median(high[~fill]) < _DIM or np.percentile(low[~fill], 99) < palest)


def is_grey(picture: Pixels) -> bool:
    high, low = extremes(picture)
    return bool((high - low).max() <= 2)


def glass_colour(picture: Pixels, fill: Mask) -> NDArray[np.float64]:
    """Lamps and scanners tint it."""
    low = extremes(picture)[1]
    # White padding and missing tiles are brighter than the real glass, and say nothing of it.
    real = _glass(picture) & (low < GLASS)
    if real.sum() <= _SOME * (~fill & (low < GLASS)).sum():
        return np.full(3, float(GLASS))
    brighter = real & (low >= np.percentile(low[real], 60))
    return np.median(picture[brighter][:: 1 + brighter.size // 2**16], axis=0)


def _glass(picture: Pixels) -> Mask:
    high, low = extremes(picture)
    # A camera can turn it green, which no stain is taken for. Pale pink is tissue.
    tinted = (high - low <= _GLASS_TINT) | ((high - low <= _GREEN_CAST) & (picture[..., 1] == high))
    return is_smooth(low) & (low >= DIM_GLASS) & tinted
