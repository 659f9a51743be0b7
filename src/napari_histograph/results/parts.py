"""The parts of a slide that a model judged. All that differs between the families is here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from napari_histograph.results.fusion import fuse
from napari_histograph.slides.slide import SlideInfo
from napari_histograph.slides.tiling.grid import Floats, Grid, Integers, row_numbers
from napari_histograph.slides.tiling.patch_map import Raster, paint
from napari_histograph.slides.tiling.quadtree import Tiling
from napari_histograph.slides.tissue.detection import Mask

# A patch counts as evidence from this share of the model's scale.
EVIDENCE_SHARE = 0.25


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
    winners: Integers
    parents: Integers  # For each tile that voted, the one of this level that holds it.


@dataclass(frozen=True, eq=False)
class Parts(ABC):
    """`least_finding` is the strength below which a part finds nothing, if there is one."""

    noun: ClassVar[str]
    least_finding: ClassVar[float | None] = None
    slide: SlideInfo
    mask: Mask
    classes: tuple[str, ...]

    @property
    @abstractmethod
    def boxes(self) -> Integers:
        """(N, 4) x, y, width and height."""

    @property
    @abstractmethod
    def centres(self) -> Floats: ...

    @property
    @abstractmethod
    def strengths(self) -> NDArray[Any]:
        """(N, classes) how far each speaks for each class: above zero if at all, one if fully."""

    @abstractmethod
    def paint(self, values: NDArray[Any]) -> Raster:
        """Each part's row of `values` where it is the nearest, and zero where none reaches."""

    @abstractmethod
    def columns(self) -> dict[str, NDArray[Any]]:
        """The table that has a row for each part."""

    @abstractmethod
    def summary(self) -> str: ...

    def tally(self) -> list[str]:
        """A remark for each class, if there is any to make."""
        return []

    def __len__(self) -> int:
        return len(self.centres)

    def numbered(self) -> Raster:
        return self.paint(np.arange(1, len(self) + 1, dtype=np.min_scalar_type(len(self))))

    @cached_property
    def owners(self) -> NDArray[Any]:
        """The part of each pixel of the mask, from 1, or 0. All drawings and areas use it."""
        return self.numbered().stretched(self.mask.shape) * self.mask

    def rasterise(self, values: NDArray[Any]) -> Raster:
        """As `paint`, but clipped to the tissue."""
        pixels = np.concatenate([np.zeros_like(values[:1]), values]).take(self.owners, axis=0)
        return Raster.spanning(pixels, self.slide.width, self.slide.height)

    def _by_class(self, prefix: str, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {f"{prefix}_{name}": row for name, row in zip(self.classes, values.T, strict=True)}


@dataclass(frozen=True, eq=False)
class Patches(Parts):
    """They have no explanation until the slide is classified."""

    noun = "patches"
    least_finding = EVIDENCE_SHARE
    grid: Grid
    explanation: Explanation | None

    @property
    def boxes(self) -> Integers:
        return np.hstack([self.grid.coords, np.full((len(self), 2), self.grid.size)])

    @property
    def centres(self) -> Floats:
        return self.grid.centres

    @cached_property
    def strengths(self) -> NDArray[Any]:
        assert self.explanation is not None
        return self.explanation.evidence / self.explanation.evidence_scale

    def paint(self, values: NDArray[Any]) -> Raster:
        return paint(self.grid, values)

    def columns(self) -> dict[str, NDArray[Any]]:
        columns = dict(zip(("x", "y", "size"), self.boxes.T, strict=False))
        if not self.slide.positioned:
            columns = {"row": row_numbers(self.grid)}
        if why := self.explanation:
            columns |= {f"cluster_{n}": level for n, level in enumerate(why.clusters.T, 1)}
            columns |= self._by_class("evidence", why.evidence.astype(np.float64).round(6))
        return columns

    def summary(self) -> str:
        return f"{len(self)}" + f", of {self.grid.size} pixels" * self.slide.positioned


@dataclass(frozen=True, eq=False)
class Tiles(Parts):
    noun = "tiles"
    tiling: Tiling
    votes: Votes

    @property
    def boxes(self) -> Integers:
        return self.tiling.boxes

    @cached_property
    def centres(self) -> Floats:
        return (self.tiling.positions + 0.5) * self.tiling.cell

    @cached_property
    def strengths(self) -> NDArray[Any]:
        chance = 1 / len(self.classes)
        return (self.votes.probabilities - chance) / (1 - chance)

    def paint(self, values: NDArray[Any]) -> Raster:
        return self.tiling.paint(values)

    def columns(self) -> dict[str, NDArray[Any]]:
        return (
            dict(zip(("x", "y", "width", "height"), self.boxes.T, strict=True))
            | self._by_class("p", self.votes.probabilities)
            | {"field": self.tiling.fields, "decided": self.votes.deciding.astype(int)}
        )

    def summary(self) -> str:
        return f"{len(self)}, at level {self.tiling.level}"

    def tally(self) -> list[str]:
        counts = np.bincount(self.levels[-1].winners, minlength=len(self.classes))
        return [f"{count} tiles voted for it" for count in counts]

    @cached_property
    def levels(self) -> list[VoteLevel]:
        """From level 0 down to the tiles that voted."""
        levels = []
        for tiling, parents in map(self.tiling.coarser, range(self.tiling.level + 1)):
            fusion = fuse(self.votes.probabilities, parents)
            deciding = np.bincount(parents, self.votes.deciding) > 0
            levels.append(VoteLevel(fusion.means, deciding, tiling, fusion.winners, parents))
        return levels
