"""Overlapping patches as a small raster, in which each cell belongs to the nearest patch."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_histograph.imaging.grid import Grid


@dataclass(frozen=True, eq=False)
class PatchMap:
    """
    Attributes:
        owners: (rows, columns) the index of each cell's patch, or -1. It spans the whole slide.
        cell: a cell's width and height in level-0 pixels.
    """

    owners: NDArray[np.int32]
    cell: tuple[float, float]

    def paint(self, values: NDArray[Any], shape: tuple[int, ...] | None = None) -> NDArray[Any]:
        """A raster of each patch's row of `values`, with zero elsewhere; at `shape`, if given."""
        owners = self.owners if shape is None else stretch(self.owners, shape)
        return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])[owners]

    def patch_at(self, x: float, y: float) -> int | None:
        """The patch that owns a level-0 position."""
        row, column = int(y // self.cell[1]), int(x // self.cell[0])
        if not (0 <= row < self.owners.shape[0] and 0 <= column < self.owners.shape[1]):
            return None
        return int(self.owners[row, column]) if self.owners[row, column] >= 0 else None


def stretch(raster: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """The same extent at another resolution, with no values mixed."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(shape[:2], raster.shape[:2], strict=True)
    )
    return raster[np.ix_(rows, columns)]


@lru_cache(maxsize=2)
def map_patches(grid: Grid) -> PatchMap:
    """Remembered, because every layer and export of a slide asks for the same map."""
    # With cells of about half a stride, the border between two neighbours is near a cell's edge.
    sides = np.array([grid.width, grid.height])
    counts = np.maximum((sides / (grid.stride * grid.scale / 2)).round().astype(int), 1)
    cell = sides / counts
    first = (grid.coords / cell).round().astype(int)
    spans = ((grid.coords + grid.size) / cell).round().astype(int).clip(max=counts) - first
    owners = np.full(counts[::-1], -1, np.int32)
    nearest = np.full(counts[::-1], np.inf, np.float32)
    for offset in product(*map(range, spans.max(axis=0, initial=0))):
        patches = np.flatnonzero((spans > offset).all(axis=1))
        cells = first[patches] + offset
        distances = np.hypot(*((cells + 0.5) * cell - grid.centres[patches]).T)
        columns, rows = cells.T
        np.minimum.at(nearest, (rows, columns), distances.astype(np.float32))
        won = distances.astype(np.float32) == nearest[rows, columns]
        owners[rows[won], columns[won]] = patches[won]
    return PatchMap(owners, (float(cell[0]), float(cell[1])))
