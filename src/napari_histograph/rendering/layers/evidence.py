"""A pooling method's layers: its clusters at each level, and its evidence for each class."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_histograph.rendering import colours
from napari_histograph.rendering.colours import OPPOSES, SUPPORTS
from napari_histograph.rendering.layers.layer import Category, GradedMap, LabelMap, Layer, Map
from napari_histograph.results import findings
from napari_histograph.results.result import Explanation, Result


def layers(result: Result) -> Iterator[Layer]:
    if (call := result.call) and result.explanation:
        top = result.explanation.clusters.shape[1]
        for n in range(1, top + 1):
            yield Clusters(f"clusters_{n}", f"Clusters, level {n}", result, n, rank=4 * (n == top))
        for n, label in enumerate(call.classes):
            rank = {call.prediction: 2, call.finding: 1}.get(label, 0)
            yield Evidence(f"evidence:{label}", f"Evidence for {label}", result, n, rank)


class PatchMap(Map):
    """Its regions count their patches, and average any evidence."""

    @property
    def explanation(self) -> Explanation:
        assert self.result.explanation is not None
        return self.result.explanation

    def measure(self, chosen: NDArray[np.bool_]) -> dict[str, float]:
        said = {"Patches": float(chosen.sum())}
        if self.result.call and self.result.explanation:
            means = self.explanation.evidence[chosen].mean(axis=0).tolist()
            said |= {
                f"Mean evidence for {c}": means[n] for n, c in enumerate(self.result.call.classes)
            }
        return said


class Clusters(PatchMap, LabelMap):
    menu = 2

    def values(self) -> NDArray[Any]:
        return self.explanation.clusters[:, self.number - 1]

    def categories(self) -> dict[int, Category]:
        title, found = self.result.review.cluster_title, np.unique(self.values()).tolist()
        return {n: Category(colours.category_colour(n), title(self.number, n)) for n in found}

    def region_name(self, category: str) -> str:
        return f"Level {self.number} cluster {category}"

    def details(self) -> tuple[str, list[tuple[object, ...]]]:
        found, categories = findings.clusters(self.result, self.number), self.categories()
        header = "Cluster", "Patches", "Tissue" if self.result.slide.positioned else "Share"
        rows = [(categories[each.number].name, each.patches, each.extent()) for each in found]
        return findings.collapse_warning(found), [header, *rows]


class Evidence(PatchMap, GradedMap):
    """Evidence against is faint: all of a benign slide has some, and it should look quiet."""

    stops = np.array([-1, -0.05, 0, 0.05, 0.3, 1])
    tints = np.column_stack([[OPPOSES] * 3 + [SUPPORTS] * 3, (70, 0, 0, 0, 80, 120)])

    def values(self) -> NDArray[Any]:
        return self.explanation.evidence[:, self.number]

    def scale(self) -> float:
        return float(self.explanation.evidence_scale[self.number])

    def category(self) -> Category:
        call = self.result.require_call()
        return Category(colours.class_colours(call)[self.number], call.classes[self.number])

    def legend(self) -> list[Category]:
        return [Category(SUPPORTS, f"for {self.category().name}"), Category(OPPOSES, "against")]
