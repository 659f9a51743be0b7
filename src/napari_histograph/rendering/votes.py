"""A level of the quad-tree as a picture: colour for a tile's vote, opacity for its confidence."""

import cv2
import numpy as np

from napari_histograph.rendering import colours
from napari_histograph.results import findings
from napari_histograph.results.result import Result, VoteLevel
from napari_histograph.slides.tiling.patch_map import Raster

_SIDE, _LEAST_FOR_BORDERS, _BORDER = 2048, 6, 3
_DOUBTFUL, _CERTAIN = 15, 120


def draw_votes(result: Result, votes_at: VoteLevel) -> Raster:
    """RGBA, on the tissue alone. If only some tiles made the call, those are framed in black."""
    call, tiling = result.require_call(), votes_at.tiling
    likelihood = votes_at.probabilities[np.arange(len(votes_at.winners)), votes_at.winners]
    opacity = np.interp(likelihood, (1 / len(call.classes), 1), (_DOUBTFUL, _CERTAIN))
    tints = np.array(colours.class_colours(call))[votes_at.winners]
    framed = votes_at.deciding & ~votes_at.deciding.all()
    frames = np.where(framed[:, None], colours.DECIDING, tints)
    fills, borders = np.column_stack([tints, opacity]), np.insert(frames, 3, 255, axis=1)
    table = np.concatenate([np.zeros((1, 4)), fills, borders]).astype(np.uint8)
    tiles = findings.spread_ballot(
        result, votes_at, np.arange(1, len(tiling) + 1, dtype=np.float32)
    )
    # A photograph's mask is too coarse to draw a thin frame in.
    times = max(_SIDE // max(tiles.values.shape), 1)
    numbers = tiles.values.repeat(times, axis=0).repeat(times, axis=1)
    side = min(len(numbers) // tiling.rows, numbers.shape[1] // tiling.columns)
    if width := min(side // _LEAST_FOR_BORDERS, _BORDER):
        reach = np.ones((2 * width + 1,) * 2, np.uint8)
        edges = cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, reach, borderValue=0) > 0
        numbers[edges & (numbers > 0)] += len(tiling)
    return Raster.spanning(table.take(numbers.astype(np.int32), axis=0), *tiles.extent)
