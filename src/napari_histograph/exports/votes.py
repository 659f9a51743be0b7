"""A level of the quad-tree as a picture: colour for a tile's vote, opacity for its confidence."""

import numpy as np

from napari_histograph.exports import colours
from napari_histograph.imaging.patch_map import Raster
from napari_histograph.result import Ballot, Call

_LONGEST_SIDE, _LEAST_FOR_BORDERS, _BORDER = 2048, 6, 3
_DOUBTFUL, _CERTAIN = 15, 120


def draw_votes(ballot: Ballot, call: Call) -> Raster:
    """RGBA. If only some tiles made the call, those are framed in black."""
    chance = 1 / len(call.classes)
    likelihood = ballot.probabilities[np.arange(len(ballot.winners)), ballot.winners]
    opacity = np.interp(likelihood, (chance, 1), (_DOUBTFUL, _CERTAIN))
    tints = np.array(colours.class_colours(call))[ballot.winners]
    framed = ballot.deciding & ~ballot.deciding.all()
    fills = ballot.tiling.paint(np.column_stack([tints, opacity]).astype(np.uint8))
    frames = np.column_stack(
        [np.where(framed[:, None], colours.DECIDING, tints), np.full(len(tints), 255)]
    )
    borders = ballot.tiling.paint(frames.astype(np.uint8)).values
    side = max(_LONGEST_SIDE // max(borders.shape[:2]), 1)
    picture = fills.values.repeat(side, axis=0).repeat(side, axis=1)
    if side >= _LEAST_FOR_BORDERS:
        cells = picture.reshape(len(borders), side, -1, side, 4)
        width = min(side // _LEAST_FOR_BORDERS, _BORDER)
        for edge in (slice(width), slice(-width, None)):
            cells[:, edge] = cells[:, :, :, edge] = borders[:, None, :, None]
    return Raster.spanning(picture, *fills.extent)
