"""The patches of a slide: a lattice at the working pixel size, kept where there is tissue."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.errors import SlideError
from napari_histograph.settings import PatchSettings
from napari_histograph.slides.scale import scale_of
from napari_histograph.slides.slide import SlideInfo
from napari_histograph.slides.tissue.detection import Mask

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
MAX_PATCHES = 2_000_000
_MAX_LATTICE = 50_000_000


@dataclass(frozen=True, eq=False)
class Grid:
    """
    Attributes:
        origins: (N, 2) x and y of each patch's top-left corner, in working pixels, row by row.
        patch_size, stride: in working pixels.
        min_tissue: the share of tissue from which a patch is kept.
        scale: level-0 pixels per working pixel.
        width, height: the slide's, in level-0 pixels.
    """

    origins: Integers
    patch_size: int
    stride: int
    min_tissue: float
    scale: float
    width: int
    height: int

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def size(self) -> int:
        """A patch's side in level-0 pixels."""
        return round(self.patch_size * self.scale)

    @cached_property
    def coords(self) -> Integers:
        """(N, 2) top-left corners in level-0 pixels."""
        last = np.maximum(np.array([self.width, self.height]) - self.size, 0)
        return np.minimum((self.origins * self.scale).round().astype(np.int64), last)

    @cached_property
    def centres(self) -> Floats:
        """(N, 2) in level-0 pixels; of the part on the slide, if that is smaller than a patch."""
        return self.coords + np.minimum(self.size, [self.width, self.height]) / 2


def lay_grid(slide: SlideInfo, mask: Mask, settings: PatchSettings) -> Grid:
    """The patches that hold enough tissue; there may be none."""
    empty = Grid(
        origins=np.empty((0, 2), np.int64),
        patch_size=settings.patch_size,
        stride=stride_of(settings),
        min_tissue=settings.min_tissue,
        scale=scale_of(slide, settings.mpp),
        width=slide.width,
        height=slide.height,
    )
    return refill(empty, slide, mask)


def stride_of(settings: PatchSettings) -> int:
    return max(round(settings.patch_size * (1 - settings.overlap)), 1)


def refill(grid: Grid, slide: SlideInfo, mask: Mask) -> Grid:
    """The same lattice over another mask."""
    size, scale = grid.patch_size, grid.scale
    xs, ys = (_starts(int(side / scale), size, grid.stride) for side in (grid.width, grid.height))
    too_many = SlideError(
        slide.path,
        f"would have over {MAX_PATCHES:,} patches. Use less overlap or a larger pixel size.",
    )
    if len(xs) * len(ys) > _MAX_LATTICE:
        raise too_many
    ratio = scale / np.array([grid.width, grid.height])
    shares = tissue_shares(mask, xs * ratio[0], ys * ratio[1], size * ratio)
    rows, columns = np.nonzero(shares >= grid.min_tissue)
    if len(rows) > MAX_PATCHES:
        raise too_many
    return replace(grid, origins=np.stack([xs[columns], ys[rows]], axis=1))


def position_keys(origins: Integers) -> Integers:
    """One integer for each position, which sorts row by row."""
    return origins[:, 1] << 32 | origins[:, 0]


def _starts(length: int, size: int, stride: int) -> Integers:
    """The last patch is moved in to end at the edge, so the edge is covered with no padding."""
    last = max(length - size, 0)
    return np.append(np.arange(0, last, stride), last).astype(np.int64)


def tissue_shares(mask: Mask, xs: Floats, ys: Floats, size: Floats) -> Floats:
    """(rows, columns) for a lattice of boxes. Their corners and size are shares of the slide."""
    left, right = _span(xs, size[0], mask.shape[1])
    top, bottom = _span(ys, size[1], mask.shape[0])
    summed = cv2.integral((mask != 0).view(np.uint8))
    bands = summed[bottom] - summed[top]
    return (bands[:, right] - bands[:, left]) / np.outer(bottom - top, right - left)


def _span(starts: Floats, size: float, pixels: int) -> tuple[Integers, Integers]:
    """Where boxes begin and end in the mask: at least one pixel each."""
    first = (starts * pixels).round().astype(np.int64).clip(0, pixels - 1)
    return first, ((starts + size) * pixels).round().astype(np.int64).clip(first + 1, pixels)


# The side of the square that stands for a row with no position.
_ROW_SIDE = 64


def in_rows(count: int) -> Grid:
    """Features without positions, set out in their order like the letters on a page."""
    columns = isqrt(count - 1) + 1
    origins = _ROW_SIDE * np.stack(np.divmod(np.arange(count), columns)[::-1], axis=1)
    width, height = (origins.max(axis=0) + _ROW_SIDE).tolist()
    return Grid(origins, _ROW_SIDE, _ROW_SIDE, PatchSettings().min_tissue, 1.0, width, height)


def row_numbers(grid: Grid) -> Integers:
    """The row of its file, counted from 0, for each patch of a grid from `in_rows`."""
    return grid.origins // grid.stride @ np.array([1, grid.width // grid.stride])
