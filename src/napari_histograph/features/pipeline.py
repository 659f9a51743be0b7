"""From patches to features: each pixel is decoded once and encoded once."""

from collections.abc import Generator
from contextlib import closing

import numpy as np
from torch import Tensor

from napari_histograph.errors import ModelError
from napari_histograph.features.encoder import Encoder
from napari_histograph.features.network import encode
from napari_histograph.imaging.grid import Integers, position_keys
from napari_histograph.imaging.slide import Slide
from napari_histograph.imaging.squares import read_squares, reading_order
from napari_histograph.imaging.stain import normalised
from napari_histograph.result import PartialFeatures, Result

_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


def encode_patches(
    slide: Slide, result: Result, encoder: Encoder, features: PartialFeatures
) -> Generator[float, None, None]:
    """Fill in the patches that `features` lacks, and yield the share done after each batch."""
    grid, missing = result.grid, np.flatnonzero(~features.done)
    side = grid.patch_size // 2 if encoder.quarters else grid.patch_size
    offsets = side * _CORNERS[: 4 if encoder.quarters else 1]
    squares, patches = _squares(grid.origins[missing], offsets)
    slide, input_size = normalised(slide, encoder.stain), encoder.input_size or side
    spans = encoder.batches(len(squares), input_size)

    def read(span: slice) -> Tensor:
        batch = encoder.empty_batch(len(squares[span]), input_size)
        fill = result.tissue.background
        read_squares(slide, squares[span], side, grid.scale, fill, batch.numpy())
        return batch

    arrived = np.zeros(len(grid), np.uint8)
    with closing(encode(encoder, read, spans)) as batches:
        for span, encoded in zip(spans, batches, strict=True):
            if not np.isfinite(encoded).all():
                raise ModelError(
                    f"{encoder.name} overflows in {encoder.dtype}. Use the precision float32."
                )
            values, shares = features.table(encoded.shape[1]), encoded / len(offsets)
            for owners in patches[:, span]:
                rows = missing[owners[owners >= 0]]
                values[rows] += shares[owners >= 0]
                arrived[rows] += 1
                features.done[rows] = arrived[rows] == len(offsets)
            yield span.stop / len(squares)


def _squares(origins: Integers, offsets: Integers) -> tuple[Integers, Integers]:
    """The distinct squares that the patches are made of, in reading order.

    Returns:
        (Q, 2) their origins, and (offsets, Q) the patch that has each at that offset, or -1.
    """
    every = (origins + offsets[:, None]).reshape(-1, 2)
    _, first, inverse = np.unique(position_keys(every), return_index=True, return_inverse=True)
    patches = np.full((len(offsets), len(first)), -1)
    np.put_along_axis(patches, inverse.reshape(len(offsets), -1), np.arange(len(origins)), axis=1)
    order = reading_order(every[first])
    return every[first][order], patches[:, order]
