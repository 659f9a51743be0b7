"""From patches to features: each pixel is decoded once and encoded once."""

from collections.abc import Generator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from napari_histograph.errors import ModelError
from napari_histograph.features.encoders.encoder import Encoder
from napari_histograph.features.encoders.network import encode
from napari_histograph.results.result import PartialFeatures, Result
from napari_histograph.slides.slide import Slide
from napari_histograph.slides.stain import normalised
from napari_histograph.slides.tiling.grid import Integers, position_keys
from napari_histograph.slides.tiling.squares import read_squares, reading_order

_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
# A sliver that is mirrored to fill a square makes a pattern that no tissue has.
_LEAST_TISSUE = 1 / 3


def encode_patches(
    slide: Slide, result: Result, encoder: Encoder, features: PartialFeatures
) -> Generator[float, None, None]:
    """Fill in the patches that `features` lacks, and yield the share done after each batch."""
    grid, missing = result.grid, np.flatnonzero(~features.done)
    made = encoder.provenance
    # A patch is then the mean of its four quarters, which overlapping patches share.
    side, parts = (grid.patch_size // 2, 4) if made.encoding == "quarters" else (grid.patch_size, 1)
    corners = grid.origins[missing] + side * _CORNERS[:parts, None]
    covered = made.glass == "covered"
    weights = _weights(result, corners, side) if covered else np.ones(corners.shape[:2], np.float32)
    weights /= weights.sum(axis=0)
    squares, patches = _squares(corners, weights > 0)
    slide, input_size = normalised(slide, made.stain), encoder.network.input_size or side
    spans = encoder.batches(len(squares), input_size)

    def read(span: slice) -> Tensor:
        batch = encoder.empty_batch(len(squares[span]), input_size)
        fill = result.tissue.background
        read_squares(slide, squares[span], side, grid.scale, fill, batch.numpy())
        if covered:
            result.glass.cover(squares[span] * grid.scale, side * grid.scale, batch.numpy())
        return batch

    awaited = np.count_nonzero(weights, axis=0)
    with closing(encode(encoder, read, spans)) as batches:
        for span, encoded in zip(spans, batches, strict=True):
            if not np.isfinite(encoded).all():
                raise ModelError(
                    f"{made.encoder} overflows in {encoder.dtype}. Use the precision float32."
                )
            values = features.table(encoded.shape[1])
            for owners, shares in zip(patches[:, span], weights, strict=True):
                own = owners[owners >= 0]
                values[missing[own]] += encoded[owners >= 0] * shares[own, None]
                awaited[own] -= 1
                features.done[missing[own]] = awaited[own] == 0
            yield span.stop / len(squares)


def _weights(result: Result, corners: Integers, side: int) -> NDArray[np.float32]:
    """(squares of a patch, N) each one's share of tissue, or zero if it is not worth encoding."""
    scale = result.grid.scale
    shares = np.stack([result.glass.tissue_shares(each * scale, side * scale) for each in corners])
    used = shares >= np.minimum(shares.max(axis=0), _LEAST_TISSUE)
    return ((shares + 1e-6) * used).astype(np.float32)


def _squares(corners: Integers, needed: NDArray[np.bool_]) -> tuple[Integers, Integers]:
    """The distinct squares that the patches are made of, in reading order.

    Returns:
        (Q, 2) their origins, and (squares of a patch, Q) the patch that has each there, or -1.
    """
    every, (places, owners) = corners[needed], np.nonzero(needed)
    _, first, inverse = np.unique(position_keys(every), return_index=True, return_inverse=True)
    patches = np.full((len(corners), len(first)), -1)
    patches[places, inverse] = owners
    order = reading_order(every[first])
    return every[first][order], patches[:, order]
