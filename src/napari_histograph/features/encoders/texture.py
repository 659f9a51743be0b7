"""The first paper's 408 texture features: SIFT (128), LBP (256) and GLCM statistics (24).

The paper names the three and no more. Each is scaled here by a fixed rule, so that none rules the
distances that the graph is built from, and a patch's features depend on no other patch.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.slides.slide import Pixels

Floats = NDArray[np.float64]

# Stands where a network has the checksum of its weights. Change it whenever the numbers change.
VERSION = "sift-lbp-glcm-1"
# A SIFT descriptor is four cells across, and OpenCV's cell is 1.5 times the keypoint's size.
_SIFT_WINDOW = 48
_SIFT_LENGTH = 512
# Rows down and columns across, clockwise from the right. The first four are the GLCM's directions.
_NEIGHBOURS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))
_LEVELS = 32
# Under these, the three blocks vary about equally between patches of H&E.
_WEIGHTS = (1.0, 1.0, 0.4)


def texture_features(squares: Pixels) -> NDArray[np.float32]:
    """(B, 408) for (B, S, S, 3) RGB squares."""
    greys = [cv2.cvtColor(square, cv2.COLOR_RGB2GRAY) for square in squares]
    blocks = [
        weight * np.stack(list(map(describe, greys)))
        for weight, describe in zip(_WEIGHTS, (_sift, _lbp, _glcm), strict=True)
    ]
    return np.concatenate(blocks, axis=1, dtype=np.float32)


def _sift(grey: Pixels) -> Floats:
    """The mean of unit descriptors, upright, on a lattice of windows that cover the square."""
    count = max(round(len(grey) / _SIFT_WINDOW), 1)
    centres = ((np.arange(count) + 0.5) * len(grey) // count).tolist()
    points = [cv2.KeyPoint(x, y, _SIFT_WINDOW / 6, 0) for y in centres for x in centres]
    return cv2.SIFT.create().compute(grey, points)[1].mean(axis=0, dtype=float) / _SIFT_LENGTH


def _lbp(grey: Pixels) -> Floats:
    """The root of each pattern's share. A bit is set where a neighbour is no darker."""
    side, centres = len(grey), grey[1:-1, 1:-1]
    codes = np.zeros_like(centres)
    for bit, (down, across) in enumerate(_NEIGHBOURS):
        neighbours = grey[1 + down : side - 1 + down, 1 + across : side - 1 + across]
        codes |= (neighbours >= centres).view(np.uint8) << bit
    return np.sqrt(np.bincount(codes.ravel(), minlength=256) / codes.size)


def _glcm(grey: Pixels) -> Floats:
    """Six statistics, each in four directions, of the symmetric co-occurrence matrix.

    They are the root of contrast, dissimilarity, homogeneity, the angular second moment, energy
    and correlation. The first two are in eighths of the range of grey, which tissue seldom passes.
    """
    joint = np.stack([_co_occurrence(grey, *step) for step in _NEIGHBOURS[:4]])
    levels = np.arange(_LEVELS)
    gaps, shares = np.abs(levels[:, None] - levels), joint.sum(axis=1)
    contrast, dissimilarity, homogeneity = (
        (joint * term).sum(axis=(1, 2)) for term in (gaps**2, gaps, 1 / (1 + gaps**2))
    )
    moment = (joint**2).sum(axis=(1, 2))
    variance = (shares * (levels - (shares @ levels)[:, None]) ** 2).sum(axis=1)
    correlation = 1 - contrast / np.maximum(2 * variance, 1e-12)
    steps = np.concatenate([np.sqrt(contrast), dissimilarity]) / (_LEVELS / 8)
    return np.concatenate([steps, homogeneity, moment, np.sqrt(moment), correlation])


def _co_occurrence(grey: Pixels, down: int, across: int) -> Floats:
    side, left, right = len(grey), max(-across, 0), max(across, 0)
    pair = [grey[: side - down, left : side - right], grey[down:, right : side - left]]
    counts = cv2.calcHist(pair, [0, 1], None, [_LEVELS] * 2, [0, 256] * 2).astype(float)
    return (counts + counts.T) / (2 * counts.sum())
