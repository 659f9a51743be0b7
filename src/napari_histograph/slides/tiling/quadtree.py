"""A slide cut into fields, and each field into 4^level tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from napari_histograph.errors import SlideError
from napari_histograph.slides.slide import Pixels, Slide, SlideInfo
from napari_histograph.slides.tiling import grid
from napari_histograph.slides.tiling.patch_map import Raster
from napari_histograph.slides.tiling.squares import read_squares, reading_order
from napari_histograph.slides.tissue.detection import Mask
from napari_histograph.slides.tissue.glass import Glass
from napari_histograph.threads import ahead, cores

# A photograph up to this long, in working pixels, is one field. Shrunk to a few tiles, anything
# larger would show no cells.
LONGEST_FIELD = 1024
# A cell this much smaller or larger than the model's tile is simply resized to it.
_LEAST, _MOST = 0.8, 1.1


@dataclass(frozen=True, eq=False)
class Tiling:
    """Equal cells that cover the slide exactly, and those of them that hold tissue.

    Attributes:
        positions: (N, 2) the column and row of each tile.
        columns, rows: how many cells there are across and down.
        width, height: the slide's, in level-0 pixels.
        window_width, window_height: what the network sees of a tile, in level-0 pixels. It is the
            cell or, where that would be at the wrong scale, a window of the right size around it.
    """

    positions: grid.Integers
    level: int
    columns: int
    rows: int
    width: int
    height: int
    window_width: float
    window_height: float

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def cell(self) -> NDArray[np.float64]:
        return np.array([self.width / self.columns, self.height / self.rows])

    @property
    def boxes(self) -> grid.Integers:
        """(N, 4) x, y, width and height in level-0 pixels."""
        first, last = (((self.positions + n) * self.cell).round().astype(np.int64) for n in (0, 1))
        return np.hstack([first, last - first])

    @property
    def windows(self) -> tuple[grid.Floats, grid.Floats]:
        """(N, 2) the corners of what the network sees, and its width and height."""
        window = np.array([self.window_width, self.window_height])
        last = np.maximum([self.width, self.height] - window, 0)
        return ((self.positions + 0.5) * self.cell - window / 2).clip(0, last), window

    def only(self, tiles: NDArray[np.bool_] | grid.Integers) -> "Tiling":
        return replace(self, positions=self.positions[tiles])

    def coarser(self, level: int) -> tuple["Tiling", grid.Integers]:
        """The tiles' ancestors at a level of the tree, and (N,) which of them each tile lies in."""
        shift = self.level - level
        above = self.positions >> shift
        _, first, parents = np.unique(
            grid.position_keys(above), return_index=True, return_inverse=True
        )
        columns, rows = self.columns >> shift, self.rows >> shift
        return replace(
            self, positions=above[first], level=level, columns=columns, rows=rows
        ), parents

    @cached_property
    def fields(self) -> grid.Integers:
        """(N,) each tile's field, numbered from 0 without gaps."""
        return self.coarser(0)[1]

    def paint(self, values: NDArray[np.generic]) -> Raster:
        """Each tile's row of `values` in its cell, and zero elsewhere."""
        raster = np.zeros((self.rows, self.columns, *values.shape[1:]), values.dtype)
        raster[self.positions[:, 1], self.positions[:, 0]] = values
        return Raster.spanning(raster, self.width, self.height)

    def tile_at(self, x: float, y: float) -> int | None:
        found = np.flatnonzero((self.positions == np.array([x, y]) // self.cell).all(axis=1))
        return int(found[0]) if len(found) else None


def photograph_field(headers: Sequence[SlideInfo], mpp: float | None) -> tuple[float, float] | None:
    """The long and short side of a cohort's images in working pixels, if each is one field."""
    sides = np.array([sorted((h.width, h.height), reverse=True) for h in headers], float)
    sides *= np.array([h.mpp / mpp if h.mpp and mpp else 1 for h in headers])[:, None]
    # The odd outsize image is cut into several fields, and does not set the size for the rest.
    long, short = np.quantile(sides, 0.75, axis=0, method="higher").tolist()
    return (long, short) if long <= LONGEST_FIELD else None


def lay_tiles(
    slide: SlideInfo, mask: Mask, field: tuple[float, float], level: int, min_tissue: float
) -> Tiling:
    """`field` is a long and a short side in level-0 pixels. Tiles of bare glass are left out."""
    sides = np.array([slide.width, slide.height])
    size = np.array(field if slide.width >= slide.height else field[::-1])
    counts = np.ceil(sides / size - (_MOST - 1)).clip(min=1).astype(int) << level
    if (counts > sides).any():
        raise SlideError(slide.path, f"is too small to cut into {4**level} tiles.")
    if counts.prod() > 10 * grid.MAX_PATCHES:
        raise SlideError(
            slide.path, "would have too many tiles. Use a lower level or larger fields."
        )
    cell, true = sides / counts, size / 2**level
    window = np.where(cell >= _LEAST * true, cell, true)
    xs, ys = (np.arange(count) / count for count in counts)
    shares = grid.tissue_shares(mask, xs, ys, 1 / counts)
    if not shares.any():
        raise SlideError(slide.path, "has no tissue in any tile.")
    # A scrap of tissue too small for any tile still gets the vote of its best one.
    positions = np.argwhere(shares >= min(min_tissue, shares.max()))[:, ::-1]
    return Tiling(positions, level, *counts.tolist(), slide.width, slide.height, *window.tolist())  # type: ignore[call-arg]


def read_tiles(
    slide: Slide, tiling: Tiling, size: int, fill: int, length: int, glass: Glass | None = None
) -> Iterator[tuple[grid.Integers, Pixels]]:
    """Batches of (B,) tile indices and (B, size, size, 3) pixels, read ahead on threads."""
    corners, window = tiling.windows
    scale = window.min() / size
    origins = corners / scale
    order = reading_order(origins)

    def read(start: int) -> tuple[grid.Integers, Pixels]:
        indices = order[start : start + length]
        pixels = np.empty((len(indices), size, size, 3), np.uint8)
        read_squares(slide, origins[indices], window / scale, scale, fill, pixels)
        if glass:
            glass.cover(corners[indices], window, pixels)
        return indices, pixels

    yield from ahead(read, range(0, len(order), length), min(max(cores() // 2, 1), 8))
