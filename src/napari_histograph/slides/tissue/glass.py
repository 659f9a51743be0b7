"""Keep glass and ink out of what a network sees, by mirroring the tissue over them.

A network that learnt from photographs has never seen a section's edge, and takes it for a finding.
One that learnt from slides can learn the ink beside the tissue. Dropping the patches at the edge
would lose thin cores, so they are kept, and whatever the mask leaves out is covered over.
"""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.slides.slide import Pixels
from napari_histograph.slides.tiling.grid import Floats
from napari_histograph.slides.tissue.masks import Mask, eroded, grown

# A square is mirrored in this many cells a side, at most so many times.
_CELLS, _MIRRORS = 28, 10
_LINES = np.add.outer(np.arange(_CELLS), np.arange(_CELLS)).ravel()
_Places = NDArray[np.floating[Any]]


class Glass:
    """Whatever is not tissue. Boxes are (N, 2) corners and one size, in level-0 pixels."""

    def __init__(self, mask: Mask, width: int, height: int) -> None:
        # The mask's rim is partly glass. A strand that is all rim is the best there is.
        core = eroded(mask, 1)
        self._tissue = core | (mask & ~grown(core, 2))
        self._extent = np.array([width, height])
        self._ratio = mask.shape[::-1] / self._extent
        self._areas = cv2.integral(self._tissue.view(np.uint8))

    def _sums(self, integral: NDArray[Any], corners: _Places, size: Floats | float) -> NDArray[Any]:
        last = np.array(self._tissue.shape[::-1])
        left, top = first = (corners * self._ratio).astype(int).clip(0, last - 1).T
        right, bottom = (
            np.ceil((corners + size) * self._ratio).astype(int).clip(first.T + 1, last).T
        )
        inside = integral[bottom, right] - integral[bottom, left] - integral[top, right]
        return np.stack([inside + integral[top, left], (right - left) * (bottom - top)])

    def tissue_shares(self, corners: _Places, size: Floats | float) -> Floats:
        tissue, area = self._sums(self._areas, corners, size)
        on_slide = (self._extent + 1 - corners) / size  # Rounding may pass the edge by a pixel.
        return np.asarray(tissue / area * on_slide.clip(0, 1).prod(axis=1))

    def checksums(self, corners: _Places, size: Floats | float) -> NDArray[np.int64]:
        """Of the glass in each box. Where it stays the same, so does what a network sees."""
        return self._sums(self._marks, corners, size)[0]

    @cached_property
    def _marks(self) -> NDArray[np.uint32]:
        rows, columns = np.random.RandomState(0).randint(
            2**32, size=(2, max(self._tissue.shape)), dtype=np.uint32
        )
        marks = np.outer(rows[: len(self._tissue)] | 1, columns[: self._tissue.shape[1]] | 1)
        marks = np.pad(marks * ~self._tissue, (1, 0))
        return marks.cumsum(0, np.uint32).cumsum(1, np.uint32)

    def cover(self, corners: _Places, size: Floats | float, squares: Pixels) -> None:
        """`squares` are the boxes' (N, S, S, 3) pixels, at any resolution."""
        steps = (np.arange(_CELLS)[:, None] + 0.5) / _CELLS * size
        for index in np.flatnonzero(self.tissue_shares(corners, size) < 1):
            centres = corners[index] + steps
            across, down = (centres < self._extent).T
            columns, rows = (np.minimum(centres, self._extent - 0.5) * self._ratio).astype(int).T
            _mirror(squares[index], self._tissue[rows][:, columns] & np.outer(down, across))


def _mirror(pixels: Pixels, tissue: Mask) -> None:
    """Fold the square again and again along whichever row or column covers the most glass.

    Mirroring each pixel in its nearest edge would smear the texture, which a network notices.
    """
    # For each axis and cell, the sign and the offset that lead from a place in it to its source.
    ways = np.zeros((2, 2, _CELLS, _CELLS), np.float32)
    ways[:, 0] = 1
    for _ in range(_MIRRORS):
        if tissue.all() or not tissue.any():
            break
        known = tissue.astype(np.float32)
        gains = [np.bincount(_LINES, ((1 - each) @ each.T).ravel()) for each in (known, known.T)]
        axis, line = divmod(int(np.argmax(gains)), 2 * _CELLS - 1)
        sources = line - np.arange(_CELLS)
        inside = np.expand_dims((sources >= 0) & (sources < _CELLS), 1 - axis)
        gained = tissue.take(sources, axis, mode="clip") & inside & ~tissue
        folded = ways.take(sources, 2 + axis, mode="clip")
        folded[axis] = -folded[axis, 0], folded[axis, 1] + folded[axis, 0] * (line + 1)
        ways, tissue = np.where(gained, folded, ways), tissue | gained
    scale = len(pixels) / _CELLS
    places = (np.arange(len(pixels), dtype=np.float32) + 0.5) / scale
    down, across = ways.take(places.astype(int), 2).take(places.astype(int), 3)
    xs, ys = across[0] * places + across[1], down[0] * places[:, None] + down[1]
    pixels[:] = cv2.remap(pixels, xs * scale - 0.5, ys * scale - 0.5, cv2.INTER_NEAREST)
