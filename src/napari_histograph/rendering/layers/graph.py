"""The graph of a slide's patches."""

from collections.abc import Iterator

import shapely

from napari_histograph.annotations.annotation import Annotation
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers.layer import EDGES, NODES, Category, Layer
from napari_histograph.results.result import Result

LEGEND = [
    Category(colours.NODES, "patch"),
    Category(colours.ALIKE, "look alike"),
    Category(colours.TOUCHING, "touch"),
]


def layers(result: Result) -> Iterator[Layer]:
    if result.graph:
        yield Nodes(NODES, "Graph nodes", result)
        yield Edges(EDGES, "Graph edges", result)


class Nodes(Layer):
    menu, exported = 0, False  # The graph would bury the other regions.

    def regions(self) -> Iterator[Annotation]:
        points = shapely.multipoints(self.result.grid.centres)
        yield Annotation(points, self.title, self.title, colours.NODES)


class Edges(Layer):
    menu, exported = 3, False

    def legend(self) -> list[Category]:
        return LEGEND

    def regions(self) -> Iterator[Annotation]:
        if self.result.graph and len(edges := self.result.graph.edges()):
            lines = shapely.multilinestrings(shapely.linestrings(self.result.grid.centres[edges]))
            yield Annotation(lines, self.title, self.title, colours.ALIKE)
