"""The graph as layers. A large one is drawn only where the view is, and thinned to fit it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_histograph._napari.layers.placement import LayerData, at_points
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers.graph import Edges, layers
from napari_histograph.rendering.layers.layer import Layer
from napari_histograph.results.result import Region, Result

# More than this are a solid blot, and slow to draw.
MOST_DRAWN = 10_000
_GOLDEN = np.uint32(2654435769)  # 2^32 over the golden ratio, whose multiples spread evenly.


def is_thinned(result: Result) -> bool:
    return bool(result.graph and max(len(result.graph.pairs), len(result.grid)) > MOST_DRAWN)


def graph_layers(result: Result, view: Region) -> dict[str, LayerData]:
    return {layer.key: graph_layer(layer, view) for layer in layers(result)}


def graph_layer(layer: Layer, view: Region | None = None) -> LayerData:
    """`view` is what is on the screen; by default, the whole slide."""
    result = layer.result
    seen = np.ones(len(result.grid), bool)
    if view and is_thinned(result):
        # With a margin, so that a small move of the view shows no bare strip.
        corner, size = np.array(view).reshape(2, 2)
        seen = (np.abs(result.grid.centres - corner - size / 2) <= 0.6 * size).all(axis=1)
    data, style, kind = (_edges if isinstance(layer, Edges) else _nodes)(result, seen)
    return data, style | {"name": layer.title}, kind


def _thinned(wanted: NDArray[np.bool_]) -> NDArray[Any]:
    """An even sample of the indices. Zooming in adds to it, and takes none away."""
    indices = np.flatnonzero(wanted).astype(np.uint32)
    share = MOST_DRAWN / max(len(indices), MOST_DRAWN)
    return indices[indices * _GOLDEN <= share * 2**32]


def _nodes(result: Result, seen: NDArray[np.bool_]) -> LayerData:
    style = {
        "size": result.grid.stride * result.grid.scale / 4,
        "face_color": colours.css(colours.NODES),
        "border_color": "black",
        "border_width": 0.1,
        "canvas_size_limits": (0, 18),
    }
    return result.grid.centres[_thinned(seen), ::-1], style | at_points(result.slide), "points"


def _edges(result: Result, seen: NDArray[np.bool_]) -> LayerData:
    graph = result.graph
    assert graph is not None
    wanted = graph.joined & (seen[graph.pairs[:, 0]] | seen[graph.pairs[:, 1]])
    kept = _thinned(wanted)
    ends = result.grid.centres[graph.pairs[kept]][..., ::-1]
    ends[:, 1] -= ends[:, 0]
    # Edges between look-alikes can cross the slide. On a large one, thousands cross each spot.
    opacity = float(np.clip(40 / np.sqrt(len(kept) + 1), 0.15, 0.9))
    touching = (graph.distances[kept] == 0)[:, None]
    tints = np.where(touching, (*colours.TOUCHING, 130), (*colours.ALIKE, 255 * opacity)) / 255
    # Far out, a thirtieth of a stride would be under a pixel of the screen.
    extent = np.ptp(result.grid.centres[seen], axis=0).max() if seen.any() else 0
    style = {
        "edge_color": tints if len(kept) else "black",
        "edge_width": max(result.grid.stride * result.grid.scale / 30, extent / 2500),
        "vector_style": "line",
        "opacity": 1.0,
    }
    return ends, style | at_points(result.slide), "vectors"
