"""Which tiles carry their slide's label, guessed before the network has learnt anything.

With a small tumour, a few tiles in a hundred deserve the label. A network trained on all of them
hardly moves, and one that picks its own fixes on whatever it first happened to favour. A linear
model of colour and contrast has so few weights that it can find the lead in all tiles at once.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from napari_histograph.nn.discriminant import find_salience
from napari_histograph.nn.slides import Slides

# So few statistics need little of it.
_SHRINKAGE = 0.01


def colour_and_contrast(tiles: Tensor) -> Tensor:
    """(B, 15) from (B, S, S, 3): each channel's mean, spread, skew and edges, at two steps."""
    pixels = tiles.float()
    mean = pixels.mean(dim=(1, 2), keepdim=True)
    offsets = pixels - mean
    spread = offsets.square().mean(dim=(1, 2)).sqrt() + 1
    edges = [
        (pixels[:, step:] - pixels[:, :-step]).abs().mean(dim=(1, 2))
        + (pixels[:, :, step:] - pixels[:, :, :-step]).abs().mean(dim=(1, 2))
        for step in (1, 4)
    ]
    skew = offsets.pow(3).mean(dim=(1, 2)) / spread**3
    parts = [mean[:, 0, 0], spread.log(), skew, *(edge.log1p() for edge in edges)]
    return torch.cat(parts, dim=1)


def suspicion(slides: Sequence[Tensor], abnormal: Sequence[bool]) -> list[Tensor]:
    """A score for each tile, from each slide's (tiles, statistics)."""
    deviation, mean = torch.std_mean(torch.cat(list(slides)), dim=0)
    every = Slides(lambda: slides, mean, deviation + 1e-6)
    labels, weights = torch.tensor(abnormal).long(), torch.ones(len(slides))
    salience = find_salience(every, labels, weights, 0, _SHRINKAGE)
    return [tiles @ (salience / every.deviation) for tiles in slides]
