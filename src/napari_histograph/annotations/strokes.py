"""Join the strokes of an outline that was drawn with pauses, as ImageScope saves it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import dist

import numpy as np
import shapely
from numpy.typing import NDArray

# In pixels: ends this near each other meet. ASAP reads such files by the same distance.
_REACH = 30


@dataclass(frozen=True, eq=False)
class Stroke:
    """
    Attributes:
        label: its own class, or nothing.
        pen: drawn freehand, so that another stroke may carry it on.
    """

    points: NDArray[np.float64]
    label: str
    name: str
    pen: bool
    encloses: bool

    @property
    def gap(self) -> float:
        return dist(self.points[0], self.points[-1])

    @property
    def is_polygon(self) -> bool:
        """Scripts leave out a polygon's last side, which is then no longer than its others."""
        return bool(self.gap <= np.hypot(*np.diff(self.points, axis=0).T).max())

    def reversed(self) -> "Stroke":
        return replace(self, points=self.points[::-1])

    def then(self, other: "Stroke") -> "Stroke":
        points = np.concatenate([self.points, other.points])
        label, name = self.label or other.label, self.name or other.name
        return replace(self, points=points, label=label, name=name)


def joined(strokes: Sequence[Stroke]) -> Iterator[Stroke]:
    """In the order of each outline's first stroke."""
    ends = _Ends([s for s in strokes if s.pen and len(s.points) > 1 and s.gap > _REACH])
    for stroke in strokes:
        if stroke in ends.free:
            yield from ends.follow(stroke)
        elif stroke not in ends.taken:
            yield stroke


class _Ends:
    """The two ends of each open stroke."""

    def __init__(self, strokes: list[Stroke]) -> None:
        self.free, self.taken = set(strokes), set[Stroke]()
        self._starts = [(s, turned) for s in strokes for turned in (s, s.reversed())]
        self._tree = shapely.STRtree([shapely.Point(s.points[0]) for _, s in self._starts])

    def follow(self, first: Stroke) -> list[Stroke]:
        outline, parts = first, [first]
        self.free.remove(first)
        for _ in ("forwards", "backwards"):
            while outline.gap > _REACH and (found := self._next(outline)):
                part, turned = found
                self.free.remove(part)
                outline, parts = outline.then(turned), [*parts, part]
            outline = outline.reversed()
        self.taken.update(parts)
        apart = outline.gap > _REACH and all(part.is_polygon for part in parts)
        return parts if apart else [outline]

    def _next(self, outline: Stroke) -> tuple[Stroke, Stroke] | None:
        """The nearest free stroke of the same class, and that stroke turned to start there."""
        end = outline.points[-1]
        near = (self._starts[i] for i in self._tree.query(shapely.Point(end), "dwithin", _REACH))
        fitting = (
            (stroke, turned)
            for stroke, turned in near
            if stroke in self.free and len({stroke.label, outline.label} - {""}) < 2
        )
        return min(fitting, key=lambda pair: dist(pair[1].points[0], end), default=None)
