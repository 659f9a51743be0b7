"""A result's layers. To add a kind, subclass a type from `layer` and list its source here."""

from napari_histograph.rendering.layers import evidence, graph, second_opinion, tissue, votes
from napari_histograph.rendering.layers.layer import Layer, ranked
from napari_histograph.results.result import Result

SOURCES = [tissue.layers, graph.layers, evidence.layers, votes.layers]


def layers_of(result: Result) -> dict[str, Layer]:
    """By key, in the order that they are exported."""
    found = [layer for source in SOURCES for layer in source(result)]
    if result.second:
        found += second_opinion.layers(result, layers_of(result.second))
    return {layer.key: layer for layer in found}


def main_layer(result: Result) -> Layer:
    """The one that says most."""
    return ranked(layers_of(result).values())[0]


def choices(result: Result) -> list[Layer]:
    offered = (layer for layer in layers_of(result).values() if layer.menu)
    return sorted(offered, key=lambda layer: layer.menu)
