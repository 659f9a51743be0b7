"""The types of layer. The viewer and the exports know these, and none of the kinds below them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_histograph.annotations.annotation import Annotation, Colour
from napari_histograph.errors import SettingsError
from napari_histograph.rendering.outlines import outline
from napari_histograph.results.parts import EVIDENCE_SHARE
from napari_histograph.results.result import Result
from napari_histograph.slides.tiling.patch_map import Raster

TISSUE, LEFT_OUT, REGION, PATCHES = "tissue", "left_out", "region", "patches"
NODES, EDGES, DISAGREEMENT = "nodes", "edges", "disagreement"


class Category(NamedTuple):
    colour: Colour
    name: str


@dataclass(frozen=True, eq=False)
class Layer:
    """One view of a result. Nothing is computed until it is drawn.

    Attributes:
        key: identifies it. Graded maps with keys alike up to a colon are one OME-Zarr label image.
        number: its level or class, if there are several of its kind.
        rank: its place among the report's figures, or 0. The first is the one that says most.
        menu: its place among the layers that the window offers, or 0.
        exported: it is among the regions that are written when none are chosen.
    """

    key: str
    title: str
    result: Result
    number: int = 0
    rank: int = 0
    menu: ClassVar[int] = 1
    exported: ClassVar[bool] = True
    compares: ClassVar[bool] = False  # Its figure gives the second model's call too.

    def legend(self) -> list[Category]:
        return []

    def picture(self) -> Raster:
        """As RGBA bytes."""
        raise SettingsError(f"There is no layer {self.title!r} to draw in a picture.")

    def regions(self) -> Iterable[Annotation]:
        return ()

    def details(self) -> tuple[str, list[tuple[object, ...]]]:
        """For under its figure in the report: a warning, and a table with its header first."""
        return "", []


class Map(Layer):
    """A value for each part that the model judged, or for each cell of an image of the slide."""

    def values(self) -> NDArray[Any]:
        """(N,) or (rows, columns)."""
        raise NotImplementedError

    def spread(self, values: NDArray[Any]) -> Raster:
        """Lay on the slide an array that is indexed as `values` is."""
        if self.values().ndim == 1:
            return self.result.parts.rasterise(values)
        return Raster.spanning(values, self.result.slide.width, self.result.slide.height)

    def measure(self, chosen: NDArray[np.bool_]) -> dict[str, float]:
        """What is said of a region, besides its area."""
        return {}

    def outlined(self, chosen: NDArray[np.bool_], name: str, colour: Colour) -> list[Annotation]:
        if not chosen.any():
            return []
        return [Annotation(outline(self.spread(chosen)), name, name, colour, self.measure(chosen))]


class LabelMap(Map):
    """Its values are categories, numbered from 1.

    `alpha`, of 255, is for its picture. The viewer uses `opacity` or, with none, that picture.
    """

    alpha: ClassVar[int] = 127
    opacity: ClassVar[float | None] = 0.5
    labelled: ClassVar[bool] = True  # It is in an OME-Zarr.

    def categories(self) -> Mapping[int, Category]:
        raise NotImplementedError

    def region_name(self, category: str) -> str:
        return f"{self.title}: {category}"

    def legend(self) -> list[Category]:
        return list(self.categories().values())

    def picture(self) -> Raster:
        categories, values = self.categories(), self.values()
        tints = np.zeros((max(categories, default=0) + 1, 4), np.uint8)
        for value, (colour, _) in categories.items():
            tints[value] = *colour, self.alpha
        return self.spread(tints.take(values, axis=0))

    def regions(self) -> Iterator[Annotation]:
        values = self.values()
        for value, (colour, name) in self.categories().items():
            yield from self.outlined(values == value, self.region_name(name), colour)


class GradedMap(Map):
    """Its values speak for one class. Its region is where they reach `threshold` of its scale.

    `tints` are the RGBA at `stops`, which are shares of the scale too.
    """

    threshold: ClassVar[float] = EVIDENCE_SHARE
    stops: ClassVar[NDArray[Any]]
    tints: ClassVar[NDArray[Any]]

    def category(self) -> Category:
        raise NotImplementedError

    def scale(self) -> float:
        return 1

    def strengths(self) -> NDArray[Any]:
        return self.values() / self.scale()

    def picture(self) -> Raster:
        strengths = self.strengths()
        channels = [np.interp(strengths, self.stops, channel) for channel in self.tints.T]
        return self.spread(np.stack(channels, axis=-1).astype(np.uint8))

    def regions(self) -> list[Annotation]:
        return self.outlined(self.strengths() >= self.threshold, self.title, self.category().colour)


def ranked(layers: Iterable[Layer]) -> list[Layer]:
    return sorted((layer for layer in layers if layer.rank), key=lambda layer: layer.rank)


def annotations_key(group: str) -> str:
    return f"annotations:{group}"


def annotations_title(group: str) -> str:
    return f"Annotations: {group}"
