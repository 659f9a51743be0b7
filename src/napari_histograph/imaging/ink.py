"""Find pen marks.

Colour alone would also take blood, a trichrome's collagen or a blue counterstain for ink. But ink
lies on the coverslip, out of focus: so each mark of an ink's colour is looked at closely, and is
ink only if it shows no cells.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.imaging.slide import Level, Pixels, Slide
from napari_histograph.settings import DEFAULT_MPP

Mask = NDArray[np.bool_]

_LEAST_AREA, _MOST_MARKS, _HALO = 20, 100, 7  # In pixels of the mask.
_LOOKS, _LOOK_PIXELS, _LOOK_MPP = 7, 24, 2.0
_FLAT = 10  # Grey levels between neighbouring pixels.
# Blood and mucin are flat too, but lie within tissue: a pen mark has this much of its rim on glass.
_RIM_ON_GLASS = 0.3
# A line this thin has no inside to look at. It is ink if nearly all of its rim is on glass.
_HAIRLINE, _HAIRLINE_ON_GLASS = 2, 0.85
# Spans of OpenCV's hue, which is half the angle, and the saturation from which each may be ink. The
# nearer to haematoxylin and eosin, the stronger it has to be.
_INKS = (
    ((30, 116, 30), (117, 123, 70), (124, 130, 150)),  # Green and blue.
    ((173, 176, 90), (177, 179, 60), (0, 4, 60), (5, 29, 90)),  # Red, orange and yellow.
    ((131, 160, 185),),  # Purple.
)


def find_ink(slide: Slide, picture: Pixels, found: Mask) -> Mask:
    """`picture` is the whole slide with white glass, and `found` is what stands out from that."""
    ink = np.zeros(found.shape, np.uint8)
    for colour in _ink_colours(picture):
        if np.count_nonzero(colour := colour & found) < _LEAST_AREA:
            continue
        _, labels, stats, _ = cv2.connectedComponentsWithStats(colour.view(np.uint8))
        for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:_MOST_MARKS]:
            left, top, width, height, area = stats[label].tolist()
            if area < _LEAST_AREA:
                break
            x, y = max(left - 2 * _HALO, 0), max(top - 2 * _HALO, 0)
            box = np.s_[y : top + height + 2 * _HALO, x : left + width + 2 * _HALO]
            mark = (labels[box] == label).view(np.uint8)
            halo = _grown(mark)
            rim = _grown(halo) > halo
            on_glass = 1 - found[box][rim].mean() if rim.any() else 0
            if on_glass < _RIM_ON_GLASS:
                continue
            depths = cv2.distanceTransform(np.pad(mark, 1), cv2.DIST_C, 3)[1:-1, 1:-1]
            hairline = np.percentile(depths[mark != 0], 90) <= _HAIRLINE
            if (hairline and on_glass >= _HAIRLINE_ON_GLASS) or _is_flat(
                slide, depths, (x, y), slide.width / found.shape[1]
            ):
                ink[box] |= halo
    return ink.view(bool)


def _grown(mask: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return cv2.dilate(mask, np.ones((_HALO, _HALO), np.uint8))


def _ink_colours(picture: Pixels) -> Iterator[Mask]:
    hue, saturation, value = cv2.split(cv2.cvtColor(picture, cv2.COLOR_RGB2HSV))
    for family in _INKS:
        limits = np.full(256, 255, np.uint8)
        for first, last, least in family:
            limits[first : last + 1] = least
        yield saturation > cv2.LUT(hue, limits)
    yield (value <= 150) & (saturation.astype(np.uint16) * value <= 25 * 255)


def _is_flat(
    slide: Slide, depths: NDArray[np.float32], corner: tuple[int, int], scale: float
) -> bool:
    """`depths` are from a mark's edge, in pixels of the mask. Each is `scale` level-0 pixels."""
    inner = np.argwhere(depths >= np.percentile(depths[depths > 0], 75))
    step = max(_LOOK_MPP / (slide.mpp or DEFAULT_MPP), 1)
    contrasts = []
    for row, column in inner[np.linspace(0, len(inner) - 1, 2 * _LOOKS + 1)[1::2].astype(int)]:
        count = int(np.clip((2 * depths[row, column] - 2) * scale / step, 3, _LOOK_PIXELS))
        side = count * step
        x, y = ((np.array([column, row]) + corner + 0.5) * scale - side / 2).clip(min=0)
        grey = cv2.cvtColor(
            slide.picture(x, y, side, side, Level(count, count)), cv2.COLOR_RGB2GRAY
        )
        contrasts.append(np.median(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3)))))
    return bool(np.median(contrasts) <= _FLAT)
