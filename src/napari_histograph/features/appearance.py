"""How a slide looks, in numbers that need no training and no download: its colour and its grain.

They serve to tell whether a slide is like a model's training slides. An ImageNet network's features
do that worse, having been trained to pass over colour and scale.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

from napari_histograph.features.encoders.texture import texture_features
from napari_histograph.features.scaling import signed_root
from napari_histograph.features.sources import Source
from napari_histograph.results.result import Result
from napari_histograph.slides.tiling.grid import position_keys
from napari_histograph.slides.tiling.squares import read_squares

# Filters alone best tell another tissue or stain, and with texture another magnification.
FILTERS, TEXTURE, FEATURES = "filters", "texture", "features"
Appearance = dict[str, Tensor]
_SIDE, _SCALES, _PROBES = 112, 4, 5
_LEAST_SQUARES, _MOST_SQUARES = 12, 48
_FILTER_COUNT, _EDGE_FILTERS = 32, 24
_MOST_FEATURES = 512


def appearance(source: Source, result: Result) -> Appearance:
    """Of each kind, (squares, D) for squares spread evenly over the tissue. A file has none.

    Saved models rest on these numbers, so a change to them needs a new format of model.
    """
    if source.feature_spec:
        return {}
    grid = result.grid
    count = min(_LEAST_SQUARES + len(grid) // 100, _MOST_SQUARES)
    corners = max(grid.patch_size - _SIDE, 0) * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    origins = (grid.origins[_spread_over(len(grid), 8 * count)] + corners[:, None]).reshape(-1, 2)
    origins = origins[np.unique(position_keys(origins), return_index=True)[1]]
    # How much glass lies around the tissue says nothing of it, so the fullest squares are taken.
    steps = np.linspace(0, _SIDE - 1, _PROBES)
    probes = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    inside = result.tissue_raster.under((origins[:, None] + probes).reshape(-1, 2) * grid.scale)
    fullness = inside.reshape(len(origins), -1).sum(axis=1)
    origins = origins[fullness >= np.median(fullness)]
    origins = origins[_spread_over(len(origins), count)]
    squares = np.empty((len(origins), _SIDE, _SIDE, 3), np.uint8)
    read_squares(source.image, origins, _SIDE, grid.scale, result.tissue.background, squares)
    texture = torch.from_numpy(texture_features(squares))
    filtered = _filtered(torch.from_numpy(squares))
    return {FILTERS: filtered, TEXTURE: torch.cat([filtered, texture], dim=1)}


def feature_appearance(result: Result) -> Appearance:
    """What stands in for it where a slide, or a model's training set, came as feature files."""
    assert result.features is not None
    values = result.features.values[_spread_over(len(result.grid), _MOST_SQUARES)]
    step = -(-values.shape[1] // _MOST_FEATURES)
    return {FEATURES: signed_root(torch.from_numpy(values[:, ::step]))}


def decisive(known: Appearance) -> Appearance:
    """The kinds that a slide is judged by: its features only if it has no pixels."""
    return {kind: rows for kind, rows in known.items() if kind != FEATURES} or known


def _spread_over(length: int, count: int) -> list[int]:
    """Steps of the golden ratio, which unlike equal steps cannot fall into one column of a grid."""
    if length <= count:
        return list(range(length))
    return sorted({int(step * (5**0.5 - 1) / 2 % 1 * length) for step in range(count)})


@cache
def _filters() -> Tensor:
    # Unlike numpy's newer generators, this one promises the same numbers in every release.
    values = np.random.RandomState(0).standard_normal((_FILTER_COUNT, 3, 3, 3))
    values[:_EDGE_FILTERS] -= values[:_EDGE_FILTERS].mean(axis=(2, 3), keepdims=True)
    return torch.from_numpy(values).float()


def _filtered(squares: Tensor) -> Tensor:
    """How strongly random filters answer the optical density, in grey and two colour contrasts."""
    red, green, blue = (squares.permute(3, 0, 1, 2).contiguous() + 1.0).div_(256).log_().neg_()
    image = torch.stack([(red + green + blue) / 3, 2 * (red - green), 2 * (blue - green)], dim=1)
    parts = []
    for scale in range(_SCALES):
        answers = conv2d(image, _filters(), stride=max(3 - scale, 1)).relu_().flatten(2)
        parts.append((answers.mean(dim=2) + 1e-3).log())
        parts.append((answers.square_().mean(dim=2) + 1e-5).log() / 2)
        image = avg_pool2d(image, 2)
    return torch.cat([*parts, image.mean(dim=(2, 3)), image.std(dim=(2, 3))], dim=1)
