"""The parts of a slide that a model judged. Each family of methods gives its own here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_histograph.files.discovery import fold_case
from napari_histograph.slides.tiling.grid import Floats, Integers, row_numbers
from napari_histograph.slides.tiling.patch_map import Raster, paint

if TYPE_CHECKING:
    from napari_histograph.results.result import Result

# A patch counts as evidence from this share of the model's scale.
EVIDENCE_SHARE = 0.25
# How two models differ at one place.
FIRST_FINDS, SECOND_FINDS, OTHER_CLASS = 1, 2, 3
NOUNS = PATCHES, TILES = "patches", "tiles"


@dataclass(frozen=True, eq=False)
class Parts:
    """
    Attributes:
        boxes: (N, 4) x, y, width and height.
        strengths: (N, classes) how far each speaks for a class: above zero if at all, one if fully.
        paint: each part's row of an array where it is the nearest, and zero where none reaches.
        columns: the table that has a row for each.
        least_finding: if there is one, the strength below which a part finds nothing.
        remarks: for the report, any remark on each class.
    """

    noun: str
    summary: str
    tissue: Raster
    boxes: Integers
    centres: Floats
    strengths: NDArray[Any]
    paint: Callable[[NDArray[Any]], Raster]
    columns: dict[str, NDArray[Any]]
    least_finding: float | None = None
    remarks: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.centres)

    def numbered(self) -> Raster:
        return self.paint(np.arange(1, len(self) + 1, dtype=np.min_scalar_type(len(self))))

    @cached_property
    def owners(self) -> NDArray[Any]:
        """The part of each pixel of the mask, from 1, or 0. All drawings and areas use it."""
        return self.numbered().stretched(self.tissue.values.shape) * self.tissue.values

    @cached_property
    def pixels(self) -> NDArray[np.intp]:
        """(N,) how many of the mask's each part has."""
        return np.bincount(self.owners[self.tissue.values], minlength=len(self) + 1)[1:]

    def rasterise(self, values: NDArray[Any]) -> Raster:
        """As `paint`, but clipped to the tissue."""
        table = np.concatenate([np.zeros_like(values[:1]), values])
        return Raster.spanning(table.take(self.owners, axis=0), *self.tissue.extent)


def patches(result: "Result") -> Parts:
    grid, placed = result.grid, result.slide.positioned
    boxes = np.hstack([grid.coords, np.full((len(grid), 2), grid.size)])
    strengths: NDArray[Any] = np.empty((len(grid), 0))
    columns = dict(zip(("x", "y", "size"), boxes.T, strict=False))
    columns = columns if placed else {"row": row_numbers(grid)}
    if result.call and (why := result.explanation):
        strengths, rounded = why.evidence / why.evidence_scale, why.evidence.astype(float).round(6)
        columns |= {f"cluster_{n}": level for n, level in enumerate(why.clusters.T, 1)}
        columns |= {f"evidence_{c}": rounded[:, n] for n, c in enumerate(result.call.classes)}
    summary, painter = f"{len(grid)}" + f", of {grid.size} pixels" * placed, partial(paint, grid)
    shapes = result.tissue_raster, boxes, grid.centres
    return Parts(PATCHES, summary, *shapes, strengths, painter, columns, EVIDENCE_SHARE)


def tiles(result: "Result") -> Parts:
    assert result.tiling is not None
    assert result.votes is not None
    tiling, votes = result.tiling, result.votes.probabilities
    classes = result.require_call().classes
    columns: dict[str, Any] = dict(zip(("x", "y", "width", "height"), tiling.boxes.T, strict=True))
    columns |= {f"p_{name}": votes[:, n] for n, name in enumerate(classes)}
    columns |= {"field": tiling.fields, "decided": result.votes.deciding.astype(int)}
    strengths = (votes - (chance := 1 / len(classes))) / (1 - chance)
    counts = np.bincount(votes.argmax(axis=1), minlength=len(classes))
    remarks = [f"{count} tiles voted for it" for count in counts]
    summary = f"{len(tiling)}, at level {tiling.level}"
    shapes = result.tissue_raster, tiling.boxes, (tiling.positions + 0.5) * tiling.cell
    return Parts(TILES, summary, *shapes, strengths, tiling.paint, columns, remarks=remarks)


def _local_calls(result: "Result") -> tuple[NDArray[np.str_], NDArray[np.bool_]]:
    """The class that each part speaks for, and whether that is a finding."""
    call = result.require_call()
    classes = np.array([fold_case(label) for label in call.classes])
    quiet, strength = np.array(call.classes) == call.normal, result.parts.strengths.copy()
    if least := result.parts.least_finding:
        strength[:, quiet] = least
    winners = strength.argmax(axis=1)
    return classes[winners], ~quiet[winners]


def disagreement(result: "Result") -> NDArray[np.uint8]:
    assert result.second is not None
    (own, finds), (other, other_finds) = _local_calls(result), _local_calls(result.second)
    # Both as they are drawn, since at the slide's edge a patch's centre can be its neighbour's.
    here, there = (
        part.parts.numbered().under(result.parts.centres).astype(int) - 1
        for part in (result, result.second)
    )
    own, finds, other, other_finds = own[here], finds[here], other[there], other_finds[there]
    kinds = np.where(finds == other_finds, OTHER_CLASS, np.where(finds, FIRST_FINDS, SECOND_FINDS))
    return np.where((here >= 0) & (there >= 0) & (own != other), kinds, 0).astype(np.uint8)
