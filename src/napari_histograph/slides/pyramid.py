"""A slide as lazy dask arrays, for display."""

from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np

from napari_histograph.slides.slide import Pixels, Slide

_CHUNK = 1024
_LARGEST_TOP_LEVEL = 8192


def lazy_pyramid(slide: Slide) -> list[da.Array]:
    """One array a level. They are read by the slide itself, so a model sees what the user sees."""
    arrays = [
        da.map_blocks(
            partial(_chunk, slide, index),
            name=f"slide-{uuid4().hex}",
            chunks=da.core.normalize_chunks((_CHUNK, _CHUNK, 3), (level.height, level.width, 3)),
            meta=np.empty((0, 0, 0), np.uint8),
        )
        for index, level in enumerate(slide.levels)
    ]
    # The top level is drawn as one texture, which graphics cards limit in size.
    while max(arrays[-1].shape) > _LARGEST_TOP_LEVEL:
        arrays.append(arrays[-1][::4, ::4])
    return arrays


def _chunk(slide: Slide, level: int, block_info: Any = None) -> Pixels:
    (top, bottom), (left, right), _ = block_info[None]["array-location"]
    return slide.read(level, left, top, right - left, bottom - top)
