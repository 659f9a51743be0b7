"""Where a result's evidence lies: its strongest places, its clusters, and a second opinion."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from napari_histograph.files.discovery import fold_case
from napari_histograph.results.result import Call, Result, VoteLevel
from napari_histograph.slides.tiling.grid import Floats, Integers
from napari_histograph.slides.tiling.patch_map import Raster, paint

# A patch counts as evidence from this share of the model's scale.
EVIDENCE_SHARE = 0.25
# How two models differ at one place.
FIRST_FINDS, SECOND_FINDS, OTHER_CLASS = 1, 2, 3
_MOST_REGIONS, _MOST_PARTS, _REGION_REACH = 20, 5000, 2.5
_COLLAPSED = 0.95
_Finder = TypeVar("_Finder", bound=Callable[..., Any])


def _remembered(find: _Finder) -> _Finder:
    """For as long as the result lives: widgets, legends and exports all ask the same of it."""
    known: WeakKeyDictionary[Result, dict[tuple[Any, ...], Any]] = WeakKeyDictionary()

    @wraps(find)
    def recall(result: Result, *arguments: Any) -> Any:
        if arguments not in (found := known.setdefault(result, {})):
            found[arguments] = find(result, *arguments)
        return found[arguments]

    return cast(_Finder, recall)


def headline(call: Call) -> str:
    """For where its flags are set out apart."""
    return f"{call.prediction} ({call.confidence})"


def boxes(result: Result) -> Integers:
    """(N, 4) x, y, width and height of the parts that the model judged: its tiles or patches."""
    if result.tiling:
        return result.tiling.boxes
    return np.hstack([result.grid.coords, np.full((len(result.grid), 2), result.grid.size)])


def spread_ballot(result: Result, votes_at: VoteLevel, values: NDArray[Any]) -> Raster:
    """As `rasterise`, for a value for each tile at any level of the quad-tree."""
    assert result.tiling is not None
    return rasterise(result, values[result.tiling.coarser(votes_at.tiling.level)[1]])


def centres(result: Result) -> Floats:
    return (
        (result.tiling.positions + 0.5) * result.tiling.cell
        if result.tiling
        else result.grid.centres
    )


def _nearest(result: Result) -> Raster:
    """The part that is nearest to each place, numbered from 1; 0 where none reaches."""
    count = len(centres(result))
    numbers = np.arange(1, count + 1, dtype=np.min_scalar_type(count))
    return result.tiling.paint(numbers) if result.tiling else paint(result.grid, numbers)


@_remembered
def _owners(result: Result) -> NDArray[Any]:
    """The same for each pixel of the mask, and 0 off the tissue. All drawings and areas use it."""
    return _nearest(result).stretched(result.tissue.mask.shape) * result.tissue.mask


def rasterise(result: Result, values: NDArray[Any]) -> Raster:
    """Each part's row of `values` on the tissue that is nearest to it, and zero elsewhere."""
    table = np.concatenate([np.zeros_like(values[:1]), values])
    return replace(result.tissue_raster, values=table.take(_owners(result), axis=0))


@_remembered
def strengths(result: Result) -> NDArray[Any]:
    """(N, classes) how far each part speaks for each class: above zero if at all, one if fully."""
    if result.votes:
        chance = 1 / result.votes.probabilities.shape[1]
        return (result.votes.probabilities - chance) / (1 - chance)
    assert result.explanation is not None
    return result.explanation.evidence / result.explanation.evidence_scale


def strongest(result: Result, label: str, count: int) -> NDArray[np.intp]:
    """The parts that speak most for a class, strongest first."""
    against = -strengths(result)[:, result.require_call().classes.index(label)]
    top = np.sort(np.argpartition(against, min(count, len(against)) - 1)[:count])
    return top[np.argsort(against[top], stable=True)]


@_remembered
def strongest_regions(result: Result, label: str) -> list[int]:
    """The peak of each region that speaks for a class. There is always one, however weak."""
    strength = strengths(result)[:, result.require_call().classes.index(label)]
    left = strongest(result, label, min(int((strength > 0).sum()) or 1, _MOST_PARTS))
    places, reach = centres(result), _REGION_REACH * result.grid.size
    peaks: list[int] = []
    while len(left) and len(peaks) < _MOST_REGIONS:
        peaks.append(int(left[0]))
        left = left[np.hypot(*(places[left] - places[left[0]]).T) > reach]
    return peaks


@dataclass(frozen=True)
class Cluster:
    """`area` is its tissue's in mm², or None with no pixel size. `share` is of all clusters'."""

    number: int
    patches: int
    share: float
    area: float | None

    def extent(self) -> str:
        return f"{self.share:.0%}" if self.area is None else f"{self.area:.3g} mm²"


@_remembered
def clusters(result: Result, level: int) -> list[Cluster]:
    """Those that occur. Where patches overlap, each place counts for the nearest one."""
    assert result.explanation is not None
    members, mpp = result.explanation.clusters[:, level - 1], result.slide.mpp
    owned = np.bincount(_owners(result)[result.tissue.mask], minlength=len(members) + 1)[1:]
    counts = np.bincount(members)
    areas = np.bincount(members, owned) * np.prod(result.tissue_raster.cell)
    shares = areas / (areas.sum() or 1)
    return [
        Cluster(n, int(counts[n]), shares[n], mpp and areas[n] * mpp**2 / 1e6)
        for n in np.flatnonzero(counts).tolist()
    ]


def collapse_warning(found: list[Cluster]) -> str:
    largest = max(found, key=lambda cluster: cluster.patches)
    if (share := largest.patches / sum(cluster.patches for cluster in found)) < _COLLAPSED:
        return ""
    return (
        f"The clusters have collapsed into one: {largest.number} holds {share:.0%} of the "
        "patches. Unless this tissue is all alike, they say nothing here."
    )


def _local_calls(result: Result) -> tuple[NDArray[np.str_], NDArray[np.bool_]]:
    """The class that each part speaks for, and whether that is a finding."""
    call = result.require_call()
    classes = np.array([fold_case(label) for label in call.classes])
    quiet, strength = np.array(call.classes) == call.normal, strengths(result).copy()
    if result.explanation and quiet.any():  # Faint evidence for a finding is no finding.
        strength[:, quiet] = EVIDENCE_SHARE
    winners = strength.argmax(axis=1)
    return classes[winners], ~quiet[winners]


@_remembered
def disagreement(result: Result) -> NDArray[np.uint8]:
    """For each part, how `result.second` differs there; 0 where it agrees or did not look."""
    assert result.second is not None
    (own, finds), (other, other_finds) = _local_calls(result), _local_calls(result.second)
    # Both as they are drawn, since at the slide's edge a patch's centre can be its neighbour's.
    here, there = (
        _nearest(part).under(centres(result)).astype(int) - 1 for part in (result, result.second)
    )
    own, finds, other, other_finds = own[here], finds[here], other[there], other_finds[there]
    kinds = np.where(finds == other_finds, OTHER_CLASS, np.where(finds, FIRST_FINDS, SECOND_FINDS))
    return np.where((here >= 0) & (there >= 0) & (own != other), kinds, 0).astype(np.uint8)


def second_opinion(result: Result) -> str:
    if result.second is None:
        return ""
    own, other = result.require_call(), result.second.require_call()
    verb = "agrees" if fold_case(own.prediction) == fold_case(other.prediction) else "disagrees"
    return (
        f"The second model, {other.method}, {verb}: {other.summary()}. "
        f"They differ on {np.mean(disagreement(result) > 0):.0%} of the tissue."
    )
