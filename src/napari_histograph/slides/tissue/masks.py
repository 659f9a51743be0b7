"""Morphology on boolean masks."""

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.slides.slide import Pixels

Mask = NDArray[np.bool_]


def square(reach: float) -> NDArray[np.uint8]:
    return np.ones((2 * round(reach) + 1,) * 2, np.uint8)


def grown(mask: Mask, reach: float) -> Mask:
    return cv2.dilate(mask.view(np.uint8), square(reach)).view(bool)


def eroded(mask: Mask, reach: float) -> Mask:
    return cv2.erode(mask.view(np.uint8), square(reach)).view(bool)


def opened(mask: Mask, reach: float) -> Mask:
    return grown(eroded(mask, reach), reach)


def closed(mask: Mask, reach: float) -> Mask:
    """A shape near the picture's edge is not joined to that edge."""
    pad = round(reach) + 1
    return eroded(grown(np.pad(mask, pad), reach), reach)[pad:-pad, pad:-pad].copy()


def density(mask: Mask, reach: float) -> NDArray[np.float32]:
    """The share of each pixel's neighbourhood that is set."""
    return cv2.boxFilter(mask.view(np.uint8), cv2.CV_32F, square(reach).shape)


def distance_to(mask: Mask) -> NDArray[np.float32]:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def depths(mask: Mask) -> NDArray[np.float32]:
    return distance_to(~np.pad(mask, 1))[1:-1, 1:-1]


def share_of(whole: Mask, part: Mask) -> float:
    return int(np.count_nonzero(whole & part)) / max(int(np.count_nonzero(whole)), 1)


def swept(mask: Mask, radius: float) -> Mask:
    """The part of it that a round nib can cover without leaving it."""
    return distance_to(distance_to(~mask) > radius) <= radius


def stretched(mask: Mask, shape: tuple[int, ...]) -> Mask:
    if not mask.any():
        return np.zeros(shape[:2], bool)
    return cv2.resize(mask.view(np.uint8) * np.uint8(255), shape[1::-1]) > 127


def without_small(mask: Mask, area: float) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    keep = stats[:, cv2.CC_STAT_AREA] >= min(area, mask.size // 4)
    keep[0] = False
    return keep.take(labels)


def joined_to(seeds: Mask, mask: Mask) -> Mask:
    """The parts of `mask` that hold a seed."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    keep = np.zeros(count, bool)
    keep[labels[seeds & mask]] = True
    return keep.take(labels)


def extremes(picture: Pixels) -> tuple[Pixels, Pixels]:
    """Each pixel's brightest channel, and its darkest."""
    red, green, blue = cv2.split(picture)
    return np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)


def contrast(grey: Pixels) -> Pixels:
    """The range of grey levels around each pixel."""
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, square(1))
