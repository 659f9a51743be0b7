"""Which tiles carry their slide's label, guessed before the network has learnt anything.

With a small tumour, a few tiles in a hundred deserve the label. A network trained on all of them
hardly moves, and one that picks its own fixes on whatever it first happened to favour. A linear
model of colour and contrast has so few weights that it can find the lead in all tiles at once.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_histograph.imaging.grid import Floats

_SHARES = (1, 0.5, 0.25, 0.12, 0.12, 0.06, 0.06)


def colour_and_contrast(tiles: Tensor) -> Floats:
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
    return torch.cat(parts, dim=1).double().numpy()


def suspicion(slides: Sequence[Floats], abnormal: Sequence[bool]) -> list[Floats]:
    """A score for each tile, from each slide's (tiles, statistics).

    Each round fits the abnormal slides' most suspicious tiles against all normal ones, and keeps a
    smaller share for the next.
    """
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    normal = np.concatenate([tiles for tiles, ill in zip(slides, abnormal, strict=True) if not ill])
    scores = [np.zeros(len(tiles)) for tiles in slides]
    for share in _SHARES:
        suspects = np.concatenate(
            [
                tiles[np.argsort(-score)[: int(np.ceil(share * len(tiles)))]]
                for tiles, score, ill in zip(slides, scores, abnormal, strict=True)
                if ill
            ]
        )
        model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-6)
        model.fit(np.vstack([normal, suspects]), np.repeat([0, 1], [len(normal), len(suspects)]))
        scores = [model.decision_function(tiles) for tiles in slides]
    return scores
