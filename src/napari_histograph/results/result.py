"""What is known of one slide, as plain data. Layers, files and reports are views of it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from napari_histograph.errors import ModelError, StorageError
from napari_histograph.files.discovery import fold_case
from napari_histograph.results.fusion import fuse
from napari_histograph.results.parts import Parts, disagreement, patches, tiles
from napari_histograph.results.review import Review
from napari_histograph.settings import GlassHandling, Stain
from napari_histograph.slides.slide import SlideInfo
from napari_histograph.slides.tiling.grid import Grid
from napari_histograph.slides.tiling.patch_map import Raster
from napari_histograph.slides.tiling.quadtree import Tiling
from napari_histograph.slides.tissue.detection import Tissue
from napari_histograph.slides.tissue.glass import Glass

CLOSE_CALL, RULES_DISAGREE = "close call", "rules disagree"
UNFAMILIAR = "unlike the training slides"
# x, y, width and height.
Region = tuple[float, float, float, float]


class Provenance(BaseModel, frozen=True):
    """How features were made. Features that differ in any of these must not be mixed."""

    encoder: str
    weights_checksum: str
    encoding: str
    precision: str
    stain: Stain = "none"
    glass: GlassHandling = "kept"


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """(N, D) values, one row a patch."""

    values: NDArray[np.float32]
    provenance: Provenance


@dataclass(eq=False)
class PartialFeatures:
    """A slide's features while they are being gathered. Only the rows that are `done` hold."""

    done: NDArray[np.bool_]
    values: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 0), np.float32))

    def table(self, width: int) -> NDArray[np.float32]:
        """`values`, which start as zeros once their width is known."""
        if not self.values.size:
            self.values = np.zeros((len(self.done), width), np.float32)
        return self.values


@dataclass(frozen=True, eq=False)
class Graph:
    """Candidate edges, each once. They outnumber the graph's own so that a viewer can move eta.

    Attributes:
        pairs: (E, 2) patch indices, the lower first.
        distances: (E,) between the two patches' features. Zero for touching patches in a spatial
            or combined graph, which are joined whatever they look like.
        threshold: the paper's eta. A pair no further apart than this is an edge.
    """

    pairs: NDArray[np.int32]
    distances: NDArray[np.float32]
    threshold: float

    @property
    def joined(self) -> NDArray[np.bool_]:
        """(E,) which of the pairs are edges."""
        return self.distances <= self.threshold

    def edges(self) -> NDArray[np.int32]:
        return self.pairs[self.joined]

    def neighbours(self, patch: int) -> NDArray[np.int32]:
        rows, sides = np.divmod(np.flatnonzero(self.pairs.ravel() == patch), 2)
        return self.pairs[rows, 1 - sides][self.joined[rows]]


def normal_by_name(saved: dict[str, Any]) -> str | None:
    """Version 1 of models and results did not record their normal class, and went by its name."""
    classes = {fold_case(label): label for label in saved.get("classes", ())}
    return classes.get("normal") or classes.get("benign") or classes.get("negative")


class Call(BaseModel, frozen=True):
    """A model's verdict on a slide.

    Attributes:
        normal: the class that means nothing was found, if the model has one.
        thresholds: the probabilities at which the classes would tie. With none, they are equal.
        rules: what the sum, product and max rules each said, if tiles voted.
        model: identifies the model's weights and settings.
        key: identifies the slide, patches, features and model that together gave the verdict.
        about: the model in a few lines, for a reader who does not have it.
        features: how those that it rests on were made, if it rests on any.
    """

    classes: tuple[str, ...]
    normal: str | None = Field(default_factory=normal_by_name)
    probabilities: tuple[float, ...]
    thresholds: tuple[float, ...] = ()
    prediction: str
    rules: dict[str, str]
    flags: tuple[str, ...]
    model: str
    method: str
    key: str
    about: tuple[str, ...] = ()
    features: Provenance | None = None

    @property
    def lead(self) -> float:
        """Over the nearest rival, at equal thresholds. Below zero if a vote beat the mean."""
        rivals = self._balanced
        return rivals.pop(self.prediction) - max(rivals.values())

    @property
    def doubtful(self) -> bool:
        return bool({CLOSE_CALL, RULES_DISAGREE, UNFAMILIAR} & set(self.flags))

    @property
    def by_class(self) -> dict[str, float]:
        return dict(zip(self.classes, self.probabilities, strict=True))

    @property
    def _balanced(self) -> dict[str, float]:
        odds = np.divide(self.probabilities, self.thresholds or 1)
        return dict(zip(self.classes, (odds / odds.sum()).tolist(), strict=True))

    @property
    def confidence(self) -> str:
        """A rare class is called before it is the likeliest, which needs a word."""
        own = self.by_class[self.prediction]
        if own == max(self.probabilities) or len(set(self.thresholds)) < 2:
            return percent(own)
        threshold = self.thresholds[self.classes.index(self.prediction)]
        return f"{percent(own)}, against a threshold of {threshold:.0%}"

    def summary(self) -> str:
        return f"{self.prediction} ({'; '.join([self.confidence, *self.flags])})"

    @property
    def finding(self) -> str:
        """The likeliest class that means something was found: the one whose evidence to show."""
        return max(self.classes, key=lambda c: (c != self.normal, self._balanced[c]))


def percent(probability: float) -> str:
    """No model is certain, so rounding must not say that it is."""
    if 0.001 <= probability <= 0.999:
        return f"{probability:.1%}"
    return "over 99.9%" if probability > 0.5 else "under 0.1%"


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why a graph model made its call.

    Attributes:
        evidence: (N, classes) signed; its mean over patches is the slide's centred logit.
        evidence_scale: (classes,) the evidence drawn at full strength, fixed by the model.
        clusters: (N, levels) numbered from 1. Each lies wholly within one of the next level.
        remoteness: (N, levels) a patch's distance from the mean features of its cluster.
    """

    evidence: NDArray[np.float32]
    evidence_scale: NDArray[np.float32]
    clusters: NDArray[np.int32]
    remoteness: NDArray[np.float32]

    def typical_patches(self, level: int, cluster: int, count: int) -> NDArray[np.intp]:
        """The patches nearest to their cluster's mean, nearest first. Levels count from 1."""
        members = np.flatnonzero(self.clusters[:, level - 1] == cluster)
        return members[np.argsort(self.remoteness[members, level - 1], kind="stable")[:count]]


@dataclass(frozen=True, eq=False)
class Votes:
    """(N, classes) what each tile said, and (N,) whether it was among those that made the call."""

    probabilities: NDArray[np.float64]
    deciding: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class VoteLevel(Votes):
    """One level of the quad-tree. Above the model's own level, a tile has its parts' fused vote."""

    tiling: Tiling
    winners: NDArray[np.int64]
    parents: NDArray[np.int64]  # For each tile that voted, the one of this level that holds it.


@dataclass(frozen=True, eq=False)
class Result:
    """Each step of the work fills in more of it. Positions are in level-0 pixels.

    Attributes:
        region: if only part of the slide was looked at, the rectangle that holds it.
        model: the folder of the model that made the call.
        second: another model's result on the same slide.
    """

    slide: SlideInfo
    tissue: Tissue
    grid: Grid
    features: FeatureSet | None = None
    graph: Graph | None = None
    call: Call | None = None
    explanation: Explanation | None = None
    tiling: Tiling | None = None
    votes: Votes | None = None
    region: Region | None = None
    model: Path | None = None
    second: "Result | None" = None
    review: Review = field(default_factory=Review)

    def in_region(self, points: NDArray[np.float64]) -> NDArray[np.bool_]:
        x, y, width, height = self.region or (0, 0, self.slide.width, self.slide.height)
        xs, ys = points.T
        return (x <= xs) & (xs <= x + width) & (y <= ys) & (ys <= y + height)

    def of_patches(self, kept: NDArray[np.bool_]) -> "Result":
        """For a result that has nothing yet but its patches."""
        return replace(self, grid=replace(self.grid, origins=self.grid.origins[kept]))

    @cached_property
    def parts(self) -> Parts:
        """The tiles that voted or, where none did, the patches."""
        return tiles(self) if self.votes else patches(self)

    @cached_property
    def disagreement(self) -> NDArray[np.uint8]:
        """For each part, how `second` differs there; 0 where it agrees or did not look."""
        return disagreement(self)

    @cached_property
    def vote_levels(self) -> list[VoteLevel]:
        """From level 0 down to the tiles that voted; none for a graph method."""
        if self.tiling is None or self.votes is None:
            return []
        levels = []
        for tiling, parents in map(self.tiling.coarser, range(self.tiling.level + 1)):
            fusion = fuse(self.votes.probabilities, parents)
            deciding = np.bincount(parents, self.votes.deciding) > 0
            levels.append(VoteLevel(fusion.means, deciding, tiling, fusion.winners, parents))
        return levels

    @property
    def tissue_raster(self) -> Raster:
        return Raster.spanning(self.tissue.mask, self.slide.width, self.slide.height)

    @cached_property
    def glass(self) -> Glass:
        return Glass(self.tissue.mask, self.slide.width, self.slide.height)

    def require_call(self) -> Call:
        if self.call is None:
            raise StorageError(f"{self.slide.path.name} has not been classified yet.")
        return self.call


def require_same_classes(first: Collection[str], second: Collection[str]) -> None:
    if set(map(fold_case, first)) != set(map(fold_case, second)):
        raise ModelError(
            f"One model knows {', '.join(first)} and the other {', '.join(second)}, "
            "so they cannot be compared."
        )
