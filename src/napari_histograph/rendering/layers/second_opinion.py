"""What a second model says most, and where the two models differ."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from napari_histograph.annotations.annotation import Annotation
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers import layer
from napari_histograph.results.parts import FIRST_FINDS, OTHER_CLASS, SECOND_FINDS
from napari_histograph.results.result import Result
from napari_histograph.slides.tiling.patch_map import Raster


def layers(result: Result, theirs: dict[str, layer.Layer]) -> Iterator[layer.Layer]:
    shown = [theirs[key] for key in (layer.TISSUE, layer.REGION) if key in theirs] + layer.ranked(
        theirs.values()
    )[:1]
    yield SecondModel("second", "Second model", result, rank=3, theirs=shown)
    yield Disagreement(layer.DISAGREEMENT, "Disagreement", result, rank=3)


@dataclass(frozen=True, eq=False, kw_only=True)
class SecondModel(layer.Layer):
    """`theirs` are the layers that have its call, and last its main one."""

    menu, compares = 5, True
    theirs: list[layer.Layer]

    def legend(self) -> list[layer.Category]:
        return self.theirs[-1].legend()

    def picture(self) -> Raster:
        return self.theirs[-1].picture()

    def regions(self) -> Iterator[Annotation]:
        for region in (region for each in self.theirs for region in each.regions()):
            label, name = (f"{self.title}: {text}" for text in (region.label, region.name))
            yield replace(region, label=label, name=name)


class Disagreement(layer.LabelMap):
    menu, compares, alpha, opacity = 5, True, 150, None

    def values(self) -> NDArray[Any]:
        return self.result.disagreement

    def categories(self) -> dict[int, layer.Category]:
        first, second = (it.require_call().method for it in (self.result, self.result.second) if it)
        if first == second:
            first, second = "the first model", "the second model"
        kinds = {
            FIRST_FINDS: layer.Category(colours.SUPPORTS, f"only {first} finds something"),
            SECOND_FINDS: layer.Category(colours.OPPOSES, f"only {second} finds something"),
            OTHER_CLASS: layer.Category(colours.TISSUE, "they name different classes"),
        }
        return {kind: category for kind, category in kinds.items() if kind in self.values()}
