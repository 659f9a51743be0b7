"""Where a result's evidence lies: its strongest places, its clusters, and a second opinion."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_histograph.files.discovery import fold_case
from napari_histograph.results.result import Call, Result

_MOST_REGIONS, _MOST_PARTS, _REGION_REACH = 20, 5000, 2.5
_COLLAPSED = 0.95


def headline(call: Call) -> str:
    """For where its flags are set out apart."""
    return f"{call.prediction} ({call.confidence})"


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


def clusters(result: Result, level: int) -> list[Cluster]:
    """Those that occur. Where patches overlap, each place counts for the nearest one."""
    assert result.explanation is not None
    members, mpp = result.explanation.clusters[:, level - 1], result.slide.mpp
    counts = np.bincount(members)
    areas = np.bincount(members, result.parts.pixels) * np.prod(result.tissue_raster.cell)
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


def second_opinion(result: Result) -> str:
    if result.second is None:
        return ""
    own, other = result.require_call(), result.second.require_call()
    verb = "agrees" if fold_case(own.prediction) == fold_case(other.prediction) else "disagrees"
    return (
        f"The second model, {other.method}, {verb}: {other.summary()}. "
        f"They differ on {np.mean(result.disagreement > 0):.0%} of the tissue."
    )
