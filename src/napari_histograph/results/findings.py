"""Where a result's evidence lies: its strongest places, its clusters, and a second opinion."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from napari_histograph.files.discovery import fold_case
from napari_histograph.results.parts import EVIDENCE_SHARE as EVIDENCE_SHARE
from napari_histograph.results.result import Call, Result
from napari_histograph.slides.tiling.grid import Floats, Integers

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
    return result.parts.boxes


def centres(result: Result) -> Floats:
    return result.parts.centres


def strengths(result: Result) -> NDArray[Any]:
    return result.parts.strengths


def strongest(result: Result, label: str, count: int) -> NDArray[np.intp]:
    """The parts that speak most for a class, strongest first."""
    against = -result.parts.strengths[:, result.require_call().classes.index(label)]
    top = np.sort(np.argpartition(against, min(count, len(against)) - 1)[:count])
    return top[np.argsort(against[top], stable=True)]


def strongest_regions(result: Result, label: str) -> list[int]:
    """The peak of each region that speaks for a class. There is always one, however weak."""
    strength = result.parts.strengths[:, result.require_call().classes.index(label)]
    left = strongest(result, label, min(int((strength > 0).sum()) or 1, _MOST_PARTS))
    places, reach = result.parts.centres, _REGION_REACH * result.grid.size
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
    owned = np.bincount(result.parts.owners[result.tissue.mask], minlength=len(members) + 1)[1:]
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
    quiet, strength = np.array(call.classes) == call.normal, result.parts.strengths.copy()
    if least := result.parts.least_finding:
        strength[:, quiet] = least
    winners = strength.argmax(axis=1)
    return classes[winners], ~quiet[winners]


@_remembered
def disagreement(result: Result) -> NDArray[np.uint8]:
    """For each part, how `result.second` differs there; 0 where it agrees or did not look."""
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


def second_opinion(result: Result) -> str:
    if result.second is None:
        return ""
    own, other = result.require_call(), result.second.require_call()
    verb = "agrees" if fold_case(own.prediction) == fold_case(other.prediction) else "disagrees"
    return (
        f"The second model, {other.method}, {verb}: {other.summary()}. "
        f"They differ on {np.mean(disagreement(result) > 0):.0%} of the tissue."
    )
