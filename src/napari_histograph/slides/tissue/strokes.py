"""Find long pen strokes by their shape alone, for ink that has a stain's colour.

Ink filters all the light that passes it, so even the gaps in the tissue beneath it are dim. Bands
of tissue can be dim too, but not as evenly wide, for as long, with as smooth an outline as a nib's.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from napari_histograph.slides.slide import resize
from napari_histograph.slides.tissue import masks
from napari_histograph.slides.tissue.marks import View
from napari_histograph.slides.tissue.masks import Mask, density, grown, share_of, square

_SIDE, _LEAST_SIDE, _BESIDE = 512, 200, 80  # Pixels. The last is over twice the widest nib.
_PASSED = (0.8, 0.65, 0.5, 0.3)  # Shares of the light beside a stroke, for thin ink and thick.
_GLASS, _BLANK = 235, 4  # A grey level, and the contrast of ink with nothing beneath it.
_LEAST_REACH, _LENGTH, _SPAN = 3, 12, 0.6  # In pixels, in widths, and of the picture.
_KNOWN, _OVER_TISSUE, _STEADY, _SMOOTH = 0.7, 0.6, 0.9, 0.94


def find_strokes(view: View, known: Mask) -> Mask:
    """Strokes that are `known` keep their outlines."""
    ratio = min(_SIDE / max(known.shape), 1)
    height, width = (round(side * ratio) for side in known.shape)
    if min(height, width) < _LEAST_SIDE:
        return np.zeros_like(known)
    small, found = resize(view.picture, width, height), np.zeros((height, width), bool)
    known, tissue = masks.stretched(known, found.shape), masks.extremes(small)[1] < _GLASS
    for channel in cv2.split(small):
        palest = cv2.medianBlur(cv2.morphologyEx(channel, cv2.MORPH_CLOSE, square(1)), 3)
        beside = cv2.resize(cv2.medianBlur(palest[::4, ::4], _BESIDE // 4 + 1), (width, height))
        passed = cv2.divide(palest, beside, scale=128)
        for share in _PASSED:
            for band, reach in _strokes(masks.opened(passed < 128 * share, 2), known):
                over = share_of(grown(band, 5) & ~grown(band, 2), masks.closed(tissue, 2))
                # On glass a needle core has this shape too, but shows cells.
                bare = masks.eroded(band, 2) & ~grown(tissue & ~grown(band, 3), 2 * reach + 3)
                blank = bare.any() and view.close_texture(np.argwhere(bare) / ratio, 2) <= _BLANK
                if blank or over >= _OVER_TISSUE:
                    found |= band
    return masks.stretched(grown(found, 1), view.low.shape)


def _strokes(dim: Mask, known: Mask) -> Iterator[tuple[Mask, float]]:
    """With half the width of each. Dim tissue that touches a stroke is pared off."""
    least = _SPAN * max(dim.shape)
    if np.count_nonzero(dim) <= 2 * _LEAST_REACH * least:
        return
    labels = cv2.connectedComponents(dim.view(np.uint8))[1]
    for label in np.flatnonzero(np.bincount(labels[dim]) > 2 * _LEAST_REACH * least):
        band = labels == label
        band = masks.swept(band, 0.7 * np.percentile(masks.depths(band)[band], 90))
        if share_of(band, known) >= _KNOWN:
            continue
        depths = masks.depths(band)
        spine = depths[band & (depths >= cv2.dilate(depths, square(1)) - 0.5)]
        narrow, reach, wide = np.percentile(spine, (20, 50, 80))
        long = np.count_nonzero(band) / (2 * reach) >= max(_LENGTH * 2 * reach, least)
        if long and reach >= _LEAST_REACH and narrow + 0.5 >= _STEADY * wide:
            smoothed = density(band, reach) > 0.5
            if share_of(smoothed | band, smoothed & band) >= _SMOOTH:
                yield band, reach
