"""Overlapping patches as a small raster, in which each cell belongs to the nearest patch."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_histograph.imaging.grid import Grid


@dataclass(frozen=True, eq=False)
class PatchMap:
    """
    Attributes:
        owners: (rows, columns) the index of each cell's patch, or -1 where there is none.
        cell: a cell's side in level-0 pixels. The raster starts at the slide's corner.
    """

    owners: NDArray[np.int32]
    cell: float

    def paint(self, values: NDArray[Any]) -> NDArray[Any]:
        """A raster of one value a patch, with zero elsewhere."""
        return np.append(values, values.dtype.type(0))[self.owners]

    def patch_at(self, x: float, y: float) -> int | None:
        """The patch that owns a level-0 position."""
        row, column = int(y // self.cell), int(x // self.cell)
        if not (0 <= row < self.owners.shape[0] and 0 <= column < self.owners.shape[1]):
            return None
        return int(self.owners[row, column]) if self.owners[row, column] >= 0 else None


def map_patches(grid: Grid) -> PatchMap:
    # With cells of half a stride, the border between two neighbours falls on a cell's edge.
    step = grid.stride / 2
    cell, span = step * grid.scale, round(grid.patch_size / step)
    shape = [max(round(side / cell), 1) for side in (grid.height, grid.width)]
    owners = np.full((shape[0] + span + 1, shape[1] + span + 1), -1, np.int32)
    # The last row and column lie off the lattice. Rounding up keeps each on cells of its own.
    columns, rows = np.ceil(grid.origins / step).astype(int).T
    middle = (span - 1) / 2
    offsets = sorted(
        product(range(span), repeat=2), key=lambda at: -np.hypot(at[0] - middle, at[1] - middle)
    )
    for down, across in offsets:
        owners[rows + down, columns + across] = np.arange(len(grid))
    return PatchMap(owners[: shape[0], : shape[1]], cell)
