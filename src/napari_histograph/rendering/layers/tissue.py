"""What was looked at: the tissue, what was left out of it, any region, and the patches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_histograph.annotations.annotation import Annotation
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers import layer
from napari_histograph.rendering.layers.evidence import PatchMap
from napari_histograph.results.result import Result
from napari_histograph.slides.tiling.patch_map import Raster
from napari_histograph.slides.tissue.detection import Artefact


def layers(result: Result) -> Iterator[layer.Layer]:
    yield TissueMask(layer.TISSUE, "Tissue", result)
    if result.tissue.artefacts.any():
        yield LeftOut(layer.LEFT_OUT, "Left out", result)
    if result.region:
        yield Box(layer.REGION, "Region", result)
    if not result.votes:
        yield Chequerboard(layer.PATCHES, "Patches", result, rank=0 if result.explanation else 1)


def left_out(result: Result) -> dict[int, layer.Category]:
    """The kinds of artefact that are not in the mask."""
    return {
        int(kind): layer.Category(colours.LEFT_OUT[kind], kind.name.lower().replace("_", " "))
        for kind in Artefact
        if (result.tissue.left_out == kind.value).any()
    }


class _Masks(layer.LabelMap):
    """The tissue and what was left out of it have one picture and one legend."""

    def legend(self) -> list[layer.Category]:
        reasons = [
            layer.Category(c, f"left out: {why}") for c, why in left_out(self.result).values()
        ]
        return [layer.Category(colours.TISSUE, "tissue"), *reasons]

    def picture(self) -> Raster:
        artefacts = [(*colour, 150) for colour in colours.LEFT_OUT.values()]
        tints = np.array([(0, 0, 0, 0), *artefacts, (*colours.TISSUE, 90)], np.uint8)
        kinds = np.where(self.result.tissue.mask, len(tints) - 1, self.result.tissue.left_out)
        return self.spread(tints.take(kinds, axis=0))


class TissueMask(_Masks):
    menu, opacity = 4, 0.25

    def values(self) -> NDArray[Any]:
        return self.result.tissue.mask

    def categories(self) -> dict[int, layer.Category]:
        return {1: layer.Category(colours.TISSUE, "tissue")}

    def regions(self) -> Iterator[Annotation]:
        for tissue in self.outlined(self.values(), self.title, colours.TISSUE):
            yield tissue if self.result.region else _with_call(tissue, self.result)


class LeftOut(_Masks):
    menu = 0

    def values(self) -> NDArray[Any]:
        return self.result.tissue.left_out

    def categories(self) -> dict[int, layer.Category]:
        return left_out(self.result)


class Box(layer.Layer):
    """The region that was called."""

    menu = 0

    def regions(self) -> Iterator[Annotation]:
        x, y, width, height = self.result.region or (0, 0, 0, 0)
        box = shapely.box(x, y, x + width, y + height)
        yield _with_call(Annotation(box, self.title, self.title, colours.REGION), self.result)


class Chequerboard(PatchMap, layer.LabelMap):
    """Each square is the part of the slide nearest to one patch. Exports have them as one area."""

    menu, opacity, labelled = 0, 0.15, False

    def values(self) -> NDArray[Any]:
        grid = self.result.grid
        return 1 + np.ceil(grid.origins / grid.stride).sum(axis=1).astype(int) % 2

    def categories(self) -> dict[int, layer.Category]:
        return {
            1: layer.Category(colours.PATCHES, "patches"),
            2: layer.Category(colours.ALIKE, "patches"),
        }

    def spread(self, values: NDArray[Any]) -> Raster:
        return self.result.parts.paint(values)

    def legend(self) -> list[layer.Category]:
        return super().legend()[:1]

    def picture(self) -> Raster:
        return self.spread(np.full((len(self.result.grid), 4), [*colours.PATCHES, 90], np.uint8))

    def regions(self) -> Iterator[Annotation]:
        yield from self.outlined(self.values() > 0, self.title, colours.PATCHES)


def _with_call(region: Annotation, result: Result) -> Annotation:
    """The call and its flags go in the name, which QuPath shows on the slide."""
    if (call := result.call) is None:
        return region
    probabilities = {f"Probability of {label}": chance for label, chance in call.by_class.items()}
    name = f"{region.label}, called {call.summary()}"
    return replace(region, name=name, measurements=probabilities)
