"""Find the edges of the coverslip and of the slide: long, straight, grey lines on the glass."""

import cv2
import numpy as np

from napari_histograph.slides.slide import Pixels
from napari_histograph.slides.tissue.background import is_smooth
from napari_histograph.slides.tissue.masks import Mask, density, eroded, extremes, grown, square

_DEPTH, _TINT, _STAINED, _GLASS = 14, 30, 12, 200  # Grey levels.
_THICKEST, _BAND, _LEAST_LENGTH, _MOST_LINES = 5, 6, 300, 8  # In pixels, but for the last.
# Shares: of the picture that a line spans, and that may lie beyond it; and of stain there.
_SPAN, _MARGIN, _TRACE = 0.4, 0.25, 0.01
_BESIDE = 0.2  # The share of a line's surroundings that is clear glass.


def find_edges(picture: Pixels) -> Mask:
    """With the dirt beyond them, where no tissue lies there. The picture has white glass."""
    high, low = extremes(picture)
    stained = _stained(picture)
    grey = (high - low <= _TINT) & ~stained
    # Glass is taken to lie past the picture's edge, so that a line along that edge is seen.
    framed = cv2.morphologyEx(
        np.pad(high, 1, constant_values=255), cv2.MORPH_BLACKHAT, square(_THICKEST)
    )
    lines = (framed[1:-1, 1:-1] >= _DEPTH) & grey
    lines &= density(grey & (low > _GLASS) & is_smooth(low), 2 * _BAND) > _BESIDE
    edges = np.zeros(high.shape, bool)
    for _ in range(_MOST_LINES):
        if (offsets := _longest(lines)) is None:
            break
        band = np.abs(offsets) <= _BAND
        edges |= band & ~grown(eroded(stained, 1), 1)
        beyond = min(offsets > 0, offsets < 0, key=np.count_nonzero)
        if 0 < beyond.mean() <= _MARGIN and stained[beyond].mean() < _TRACE:
            edges |= beyond
        lines &= ~(band | edges)
    return edges


def _stained(picture: Pixels) -> Mask:
    """Pink or blue. Dried mountant is yellow, and dirt is brown."""
    red, green, blue = cv2.split(picture)
    pink = (cv2.subtract(red, green) > _STAINED) & (blue >= green)
    return pink | (cv2.subtract(blue, np.minimum(red, green)) > _STAINED)


def _longest(lines: Mask) -> np.ndarray | None:
    """Each pixel's signed distance from the longest straight line, if that is long enough."""
    least = int(max(_SPAN * min(lines.shape), _LEAST_LENGTH))
    if np.count_nonzero(lines) < least:
        return None
    found = cv2.HoughLinesP(
        lines.view(np.uint8), 1, np.pi / 360, least // 2, minLineLength=least, maxLineGap=8
    )
    if found is None or not len(found):
        return None
    ends = max(found.reshape(-1, 2, 2), key=lambda ends: np.hypot(*(ends[1] - ends[0])))
    (x, y), (across, down) = ends[0].tolist(), (ends[1] - ends[0]).tolist()
    rows, columns = (np.arange(side, dtype=np.float32) for side in lines.shape)
    return ((rows[:, None] - y) * across - (columns - x) * down) / float(np.hypot(across, down))
