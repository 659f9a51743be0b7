"""A tile method's layers: the votes at each level of the quad-tree."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.annotations.annotation import Annotation
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers.layer import Category, LabelMap, Layer
from napari_histograph.results.result import Result, VoteLevel
from napari_histograph.slides.tiling.patch_map import Raster

_SIDE, _LEAST_FOR_BORDERS, _BORDER = 2048, 6, 3
_DOUBTFUL, _CERTAIN = 15, 120


def layers(result: Result) -> Iterator[Layer]:
    if result.tiling and result.votes:
        for n in range((last := result.tiling.level) + 1):
            yield VoteMap(f"votes_{n}", f"Votes, level {n}", result, n, rank=int(n == last))


class VoteMap(LabelMap):
    opacity = None

    @property
    def votes(self) -> VoteLevel:
        return self.result.vote_levels[self.number]

    def values(self) -> NDArray[Any]:
        return self.votes.winners + 1

    def spread(self, values: NDArray[Any]) -> Raster:
        return super().spread(values[self.votes.parents])

    def categories(self) -> dict[int, Category]:
        call = self.result.require_call()
        return dict(enumerate(map(Category, colours.class_colours(call), call.classes), 1))

    def region_name(self, category: str) -> str:
        return f"Level {self.number} votes for {category}"

    def measure(self, chosen: NDArray[np.bool_]) -> dict[str, float]:
        means = self.votes.probabilities[chosen].mean(axis=0).tolist()
        by_class = zip(self.result.require_call().classes, means, strict=True)
        return {"Tiles": float(chosen.sum())} | {f"Mean probability of {c}": p for c, p in by_class}

    def legend(self) -> list[Category]:
        voted = [self.categories()[value] for value in np.unique(self.values())]
        frame = Category(colours.DECIDING, "decided the call")
        return voted if self.votes.deciding.all() else [*voted, frame]

    def regions(self) -> Iterator[Annotation]:
        yield from super().regions()
        if not (self.number or (deciding := self.votes.deciding).all()):
            yield from self.outlined(deciding, "Fields that decided the call", colours.DECIDING)

    def picture(self) -> Raster:
        """Opacity is confidence. If only some tiles made the call, those are framed in black."""
        call, votes, tiling = self.result.require_call(), self.votes, self.votes.tiling
        likelihood = votes.probabilities[np.arange(len(tiling)), votes.winners]
        opacity = np.interp(likelihood, (1 / len(call.classes), 1), (_DOUBTFUL, _CERTAIN))
        tints = np.array(colours.class_colours(call))[votes.winners]
        framed = votes.deciding & ~votes.deciding.all()
        frames = np.where(framed[:, None], colours.DECIDING, tints)
        fills, borders = np.column_stack([tints, opacity]), np.insert(frames, 3, 255, axis=1)
        table = np.concatenate([np.zeros((1, 4)), fills, borders]).astype(np.uint8)
        tiles = self.spread(np.arange(1, len(tiling) + 1, dtype=np.float32))
        # A photograph's mask is too coarse to draw a thin frame in.
        times = max(_SIDE // max(tiles.values.shape), 1)
        numbers = tiles.values.repeat(times, axis=0).repeat(times, axis=1)
        side = min(len(numbers) // tiling.rows, numbers.shape[1] // tiling.columns)
        if width := min(side // _LEAST_FOR_BORDERS, _BORDER):
            reach = np.ones((2 * width + 1,) * 2, np.uint8)
            edges = cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, reach, borderValue=0) > 0
            numbers[edges & (numbers > 0)] += len(tiling)
        return Raster.spanning(table.take(numbers.astype(np.int32), axis=0), *tiles.extent)
