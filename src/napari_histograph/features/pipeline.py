"""From patches to features: each pixel is decoded once and encoded once."""

from contextlib import closing

import numpy as np
from torch import Tensor

from napari_histograph.errors import ModelError
from napari_histograph.features.encoder import Encoder, Features
from napari_histograph.imaging.grid import Grid, Integers, position_keys
from napari_histograph.imaging.slide import Slide
from napari_histograph.imaging.squares import read_squares, reading_order
from napari_histograph.progress import Progress
from napari_histograph.threads import ahead, cores

# Feeding a GPU, more threads than this were slower.
_MOST_READERS = 4
_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


def encode_patches(
    slide: Slide, grid: Grid, fill: int, encoder: Encoder, progress: Progress
) -> Features:
    """(N, D) features. Threads read ahead of the network; only a few batches exist at a time."""
    side = grid.patch_size // 2 if encoder.quarters else grid.patch_size
    squares, patches = _squares(grid.origins, side * _CORNERS[: 4 if encoder.quarters else 1])
    input_size = encoder.input_size or side
    length = encoder.batch_length(input_size)
    spans = [slice(start, start + length) for start in range(0, len(squares), length)]

    def read(span: slice) -> Tensor:
        batch = encoder.empty_batch(len(squares[span]), input_size)
        read_squares(slide, squares[span], side, grid.scale, fill, batch.numpy())
        return batch

    readers = min(max(cores() // 4, 1) if encoder.device.type == "cpu" else cores(), _MOST_READERS)
    features = np.empty((0, 0), np.float32)
    with closing(ahead(read, spans, readers)) as batches:
        for span, encoded in zip(spans, encoder.encode(batches), strict=True):
            progress.report("Extracting features", span.start / len(squares))
            if not np.isfinite(encoded).all():
                raise ModelError(
                    f"{encoder.name} overflows in {encoder.dtype}. Use the precision float32."
                )
            if not features.size:
                features = np.zeros((len(grid), encoded.shape[1]), np.float32)
            for owners in patches[:, span]:
                features[owners[owners >= 0]] += encoded[owners >= 0]
    features /= len(patches)
    return features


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
