"""Which tiles carry their slide's label, guessed before the network has learnt anything.

With a small tumour, a few tiles in a hundred deserve the label. A network trained on all of them
hardly moves, and one that picks its own fixes on whatever it first happened to favour. A linear
model of colour and contrast has so few weights that it can find the lead in all tiles at once.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from napari_histograph.methods.linear.start import LinearStart
from napari_histograph.methods.tiles.store import TileStore
from napari_histograph.progress import Progress
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification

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


def first_guess(
    store: TileStore, task: Classification, split: Split, normals: Sequence[int], progress: Progress
) -> LinearStart:
    """The linear model, of each tile's statistics."""

    @cache
    def statistics() -> dict[int, Tensor]:
        found = {}
        for index in split.slides:
            progress.check()
            places = store.slides[index].places
            parts = np.array_split(places, len(places) // 64 + 1)
            found[index] = torch.cat([colour_and_contrast(store[part]) for part in parts])
        deviation, mean = torch.std_mean(torch.cat(list(found.values())), dim=0)
        return {index: (rows - mean) / (deviation + 1e-6) for index, rows in found.items()}

    return LinearStart(
        lambda index: statistics()[index], task, split, normals, progress, shrinkage=_SHRINKAGE
    )
