"""Overlapping patches as a small raster, in which each cell belongs to the nearest patch."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_histograph.slides.tiling.grid import Grid


@dataclass(frozen=True, eq=False)
class Raster:
    """Values laid over a whole slide, from its top-left corner.

    Attributes:
        cell: a cell's width and height in level-0 pixels.
        extent: the slide's width and height. The last row and column of cells end there.
    """

    values: NDArray[Any]
    cell: tuple[float, float]
    extent: tuple[int, int]

    @classmethod
    def spanning(cls, values: NDArray[Any], width: int, height: int) -> "Raster":
        return cls(values, (width / values.shape[1], height / values.shape[0]), (width, height))

    def borders(self, axis: int) -> NDArray[np.float64]:
        """Where the cells begin and end: along x for axis 0, and along y for axis 1."""
        return np.append(
            np.arange(self.values.shape[1 - axis], dtype=float) * self.cell[axis], self.extent[axis]
        )

    def _cells(self, xs: NDArray[np.float64], ys: NDArray[np.float64]) -> list[NDArray[np.intp]]:
        """The rows and the columns that these level-0 positions lie in."""
        return [np.searchsorted(self.borders(n)[1:-1], at, "right") for n, at in ((1, ys), (0, xs))]

    def under(self, points: NDArray[np.float64]) -> NDArray[Any]:
        """The value at each of (N, 2) level-0 points."""
        return self.values[tuple(self._cells(points[:, 0], points[:, 1]))]

    def stretched(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """For a picture of the whole slide that has this shape. No values are mixed."""
        xs, ys = (
            (np.arange(count) + 0.5) * side / count
            for count, side in zip((shape[1], shape[0]), self.extent, strict=True)
        )
        return self.values[np.ix_(*self._cells(xs, ys))]


def paint(grid: Grid, values: NDArray[Any]) -> Raster:
    """Each patch's row of `values` on the cells nearest to it, and zero where there is no patch."""
    owners = _owners(grid)
    padded = np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])
    return Raster(padded[owners.values], owners.cell, owners.extent)


def patch_at(grid: Grid, x: float, y: float) -> int | None:
    """The patch that is painted at a level-0 position."""
    owner = int(_owners(grid).under(np.array([[x, y]])).item())
    return owner if owner >= 0 and 0 <= x < grid.width and 0 <= y < grid.height else None


@lru_cache(maxsize=4)
def _owners(grid: Grid) -> Raster:
    """Each cell's patch, or -1. Remembered, because every layer and export of a slide needs it."""
    # With cells of half a stride, the border between two neighbours falls on a cell's edge.
    cell = min(grid.stride * grid.scale / 2, grid.width, grid.height)
    counts = (np.array([grid.width, grid.height]) / cell).round().astype(int)
    first = (grid.coords / cell).round().astype(int)
    spans = ((grid.coords + grid.size) / cell).round().astype(int).clip(max=counts) - first
    owners = np.full(counts[::-1], -1, np.int32)
    nearest = np.full(counts[::-1], np.inf, np.float32)
    for offset in product(*map(range, spans.max(axis=0, initial=0))):
        patches = np.flatnonzero((spans > offset).all(axis=1))
        cells = first[patches] + offset
        distances = np.hypot(*((cells + 0.5) * cell - grid.centres[patches]).T).astype(np.float32)
        columns, rows = cells.T
        np.minimum.at(nearest, (rows, columns), distances)
        won = distances == nearest[rows, columns]
        owners[rows[won], columns[won]] = patches[won]
    return Raster(owners, (cell, cell), (grid.width, grid.height))
