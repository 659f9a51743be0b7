"""Read many squares at the working pixel size, decoding the pixels that they share once."""

import numpy as np

from napari_histograph.slides.slide import Pixels, Slide, resize
from napari_histograph.slides.tiling.grid import Floats, Integers

# In working pixels. Squares in one block are read together. Blocks are visited down one band after
# another, so that the tiles two rows of blocks share are still in the reader's cache.
_BLOCK = 896
_BLOCKS_PER_BAND = 8
_FINER = 1.5


def reading_order(origins: Integers | Floats) -> Integers:
    across, down = (origins // _BLOCK).T
    return np.lexsort((origins[:, 0], origins[:, 1], across, down, across // _BLOCKS_PER_BAND))


def read_squares(
    slide: Slide,
    origins: Integers | Floats,
    side: int | Floats,
    scale: float,
    fill: int,
    out: Pixels,
) -> None:
    """Fill `out` (N, S, S, 3) with squares of `side` working pixels, best given in `reading_order`.

    A `side` that is a width and a height gives oblongs, which are squeezed square.
    Each is cut from the nearest finer level and resampled by itself, so its pixels do not
    depend on which others are read with it.
    """
    level = slide.level_for(scale)
    ratio = scale / np.array(slide.downsample(level))
    corners = (origins * ratio).round().astype(np.int64)
    width, height = np.maximum((side * ratio).round().astype(int), 1).tolist()
    # Rounding must not push the last square a pixel past the edge.
    size = slide.levels[level]
    past = corners + np.array([width - size.width, height - size.height])
    corners = np.maximum(corners - (past == 1), 0)
    # A finer scan's block would not stay in the processor's cache, so it is read a row at a time.
    block_size = _BLOCK, (_BLOCK if ratio[0] < _FINER else 1)
    breaks = np.flatnonzero(np.diff(origins // block_size, axis=0).any(axis=1)) + 1
    for block, targets in zip(np.split(corners, breaks), np.split(out, breaks), strict=True):
        first = block.min(axis=0)
        left, top = first.tolist()
        columns, rows = (block.max(axis=0) - first).tolist()
        region = slide.read(level, left, top, columns + width, rows + height, fill)
        for (x, y), target in zip((block - first).tolist(), targets, strict=True):
            target[:] = resize(region[y : y + height, x : x + width], *out.shape[1:3])
