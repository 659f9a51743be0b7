"""What a layer's colours mean, by its title."""

from napari_histograph.rendering import colours, names
from napari_histograph.rendering.layers import graph, layers_of
from napari_histograph.rendering.layers.layer import Category
from napari_histograph.rendering.layers.tissue import left_out as left_out
from napari_histograph.results.result import Result

FIXED = {names.PATCHES: [Category(colours.PATCHES, "patches")], names.EDGES: graph.LEGEND}


def legend(result: Result, title: str) -> list[Category]:
    return next((it.legend() for it in layers_of(result).values() if it.title == title), [])
