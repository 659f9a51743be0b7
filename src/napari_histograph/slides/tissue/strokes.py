"""Find long pen strokes over tissue by their shape alone, for ink that has a stain's colour.

Ink filters all the light that passes it, so even the gaps in the tissue beneath it are dim. Bands
of tissue can be dim too, but not as evenly wide, for as long, with as smooth an outline as a nib's.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from napari_histograph.slides.slide import Pixels, resize
from napari_histograph.slides.tissue.masks import (
    Mask,
    closed,
    density,
    distance_to,
    extremes,
    grown,
    square,
    stretched,
)

_SIDE, _LEAST_SIDE, _BESIDE = 512, 200, 80  # Pixels. The last is over twice the widest nib.
_PASSED = (0.8, 0.65, 0.5, 0.3)  # Shares of the light beside a stroke, for thin ink and thick.
_GLASS, _OVER_TISSUE = 235, 0.6
_LEAST_REACH, _LENGTH, _SPAN = 3, 12, 0.6  # In pixels, in widths, and of the picture.
_KNOWN, _STEADY, _SMOOTH = 0.7, 0.9, 0.94


def find_strokes(view: Pixels, known: Mask) -> Mask:
    """`view` is the whole slide, with white glass. Strokes that are `known` keep their outlines."""
    ratio = min(_SIDE / max(view.shape), 1)
    height, width = (round(side * ratio) for side in view.shape[:2])
    found = np.zeros((height, width), bool)
    if min(height, width) < _LEAST_SIDE:
        return np.zeros(view.shape[:2], bool)
    small, known = resize(view, width, height), stretched(known, found.shape)
    tissue = closed(extremes(small)[1] < _GLASS, 2)
    for channel in cv2.split(small):
        palest = cv2.medianBlur(cv2.morphologyEx(channel, cv2.MORPH_CLOSE, square(1)), 3)
        beside = cv2.resize(cv2.medianBlur(palest[::4, ::4], _BESIDE // 4 + 1), (width, height))
        passed = cv2.divide(palest, beside, scale=128)
        for share in _PASSED:
            for box, band in _long_bands(passed < 128 * share):
                new = known[box][band].mean() < _KNOWN
                if new and _is_stroke(band, tissue[box], max(height, width)):
                    found[box] |= band
    return stretched(grown(found, 1), view.shape)


def _long_bands(dim: Mask) -> Iterator[tuple[tuple[slice, slice], Mask]]:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(dim.view(np.uint8))
    for label in 1 + np.flatnonzero(stats[1:, -1] > _SPAN * max(dim.shape) * 2 * _LEAST_REACH):
        left, top, width, height, _ = stats[label].tolist()
        box = np.s_[max(top - 6, 0) : top + height + 6, max(left - 6, 0) : left + width + 6]
        yield box, labels[box] == label


def _is_stroke(band: Mask, tissue: Mask, side: int) -> bool:
    depths = distance_to(~np.pad(band, 1))[1:-1, 1:-1]
    spine = depths[band & (depths >= cv2.dilate(depths, square(1)) - 0.5)]
    narrow, reach, wide = np.percentile(spine, (20, 50, 80))
    length, smoothed = band.sum() / (2 * reach), density(band, reach) > 0.5
    if reach < _LEAST_REACH or length < max(_LENGTH * 2 * reach, _SPAN * side):
        return False
    return bool(
        narrow + 0.5 >= _STEADY * wide
        and (smoothed & band).sum() >= _SMOOTH * (smoothed | band).sum()
        and tissue[grown(band, 5) & ~grown(band, 2)].mean() >= _OVER_TISSUE
    )
