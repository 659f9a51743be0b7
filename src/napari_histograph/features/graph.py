"""The patch graph: which patches are joined by an edge."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from napari_histograph.features.neighbours import nearest
from napari_histograph.progress import Progress
from napari_histograph.results.result import Graph
from napari_histograph.settings import GraphSettings

_SAMPLED_PATCHES = 1500
_PAIRS_AT_ONCE = 2**11


def build_graph(
    features: Tensor,
    origins: NDArray[np.int64],
    stride: int,
    settings: GraphSettings,
    progress: Progress,
) -> Graph:
    """
    Args:
        features: (N, D), on the device to search on.
        origins: (N, 2) patch positions, in the units of `stride`.
    """
    count = len(features)
    touching = alike = np.empty((0, 2), np.int64)
    distances, threshold = np.empty(0, np.float32), 0.0
    if settings.graph != "feature":
        touching = KDTree(origins).query_pairs(stride, p=np.inf, output_type="ndarray")
    if settings.graph != "spatial" and count > 1:
        found = nearest(features, min(settings.max_neighbours, count - 1), progress).cpu().numpy()
        own = np.arange(count)[:, None]
        keys = (np.minimum(own, found) * count + np.maximum(own, found))[
            (found != own) & (found >= 0)
        ]
        # numpy's own set operations would hold the interpreter, and so the window, meanwhile.
        taken = touching[:, 0] * count + touching[:, 1]
        keys = torch.from_numpy(keys).unique().numpy()
        keys = keys[np.isin(keys, taken, assume_unique=True, invert=True, kind="sort")]
        alike = np.stack(np.divmod(keys, count), axis=1)
        distances = _distances(features, alike, progress)
        threshold = settings.edge_distance or _quantile(features, settings.edge_quantile)
    pairs = np.concatenate([touching, alike])
    if settings.shuffle_edges:  # The same graph, with other patches at its nodes.
        pairs = np.sort(np.random.default_rng(0).permutation(count)[pairs], axis=1)
    return Graph(
        pairs.astype(np.int32),
        np.concatenate([np.zeros(len(touching), np.float32), distances]),
        threshold,
    )


def _distances(
    features: Tensor, pairs: NDArray[np.int64], progress: Progress
) -> NDArray[np.float32]:
    lengths = []
    for part in torch.from_numpy(pairs).to(features.device).split(_PAIRS_AT_ONCE):
        progress.check()
        lengths.append(
            features.index_select(0, part[:, 0])
            .sub_(features.index_select(0, part[:, 1]))
            .norm(dim=1)
        )
    return torch.cat(lengths).cpu().numpy()


def _quantile(features: Tensor, share: float) -> float:
    """Of the distances between all pairs, or between those of a fixed sample on a large slide."""
    chosen = np.random.default_rng(0).permutation(len(features))[:_SAMPLED_PATCHES]
    return float(np.quantile(torch.pdist(features[chosen].cpu()).numpy(), share))
