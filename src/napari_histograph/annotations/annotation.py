"""An outline on a slide, with what is said of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from numpy.typing import NDArray

Colour = tuple[int, int, int]
UNCLASSIFIED = "Unclassified"
# Far past any slide, and small enough that areas can be computed.
_FURTHEST = 1e9


@dataclass(frozen=True)
class Annotation:
    """
    Attributes:
        shape: in level-0 pixels.
        label: its class, if it has one.
        repaired: the outline crossed itself, and was mended.
    """

    shape: shapely.Geometry
    label: str | None = None
    name: str | None = None
    colour: Colour | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)
    repaired: bool = field(default=False, compare=False)

    @property
    def group(self) -> str:
        """What it is listed under."""
        return self.label or self.name or UNCLASSIFIED

    def moved(self, x: float, y: float) -> "Annotation":
        return replace(self, shape=shapely.transform(self.shape, lambda at: at + np.array([x, y])))


def valid(annotations: Iterable[Annotation]) -> Iterator[Annotation]:
    """Mended where they cross themselves, each of one kind of shape, and none empty."""
    for annotation in annotations:
        shape = shapely.force_2d(annotation.shape)
        if not (np.abs(shapely.get_coordinates(shape)) < _FURTHEST).all():
            raise ValueError("a coordinate is not a place on a slide")
        if shape.geom_type == "GeometryCollection":
            yield from valid(replace(annotation, shape=part) for part in shape.geoms)
        elif not (mended := mend(shape)).is_empty:
            repaired = annotation.repaired or not shape.is_valid
            yield replace(annotation, shape=mended, repaired=repaired)


def mend(shape: shapely.Geometry) -> shapely.Geometry:
    """All that an outline goes round is inside it, even where it goes round twice."""
    if shape.is_valid:
        return shape
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def through(points: NDArray[np.float64], closed: bool = True) -> shapely.Geometry:
    """The polygon, line or point that these (N, 2) points make."""
    if len(points) < 2:
        return shapely.MultiPoint(points) if not len(points) else shapely.Point(points[0])
    return shapely.Polygon(points) if closed and len(points) > 2 else shapely.LineString(points)


def ellipse(centre: NDArray[np.float64], axes: NDArray[np.float64]) -> shapely.Polygon:
    """`axes` are the (2, 2) vectors from the centre to the ends of its two half axes."""
    turns = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    return shapely.Polygon(centre + np.stack([np.cos(turns), np.sin(turns)], axis=1) @ axes)


def lines(shape: shapely.Geometry, dot: float) -> list[NDArray[np.float64]]:
    """What to draw for a shape. A point is a ring of radius `dot`."""
    found = []
    for part in shapely.get_parts(shape):
        area = part.buffer(dot, quad_segs=3) if part.geom_type == "Point" else part
        found += list(shapely.get_rings(area)) or [area]
    return [shapely.get_coordinates(line) for line in found]


def cover(
    annotations: Iterable[Annotation], shape: tuple[int, ...], width: int, height: int
) -> NDArray[np.bool_]:
    """The cells of a raster over the whole slide whose centres lie inside any annotation."""
    mask = np.zeros(shape, bool)
    ys, xs = (
        (np.arange(n) + 0.5) * side / n for n, side in zip(shape, (height, width), strict=True)
    )
    for annotation in annotations:
        left, top, right, bottom = annotation.shape.bounds
        rows, columns = (
            slice(*ys.searchsorted((top, bottom))),
            slice(*xs.searchsorted((left, right))),
        )
        shapely.prepare(annotation.shape)
        mask[rows, columns] |= shapely.contains_xy(annotation.shape, xs[columns], ys[rows, None])
    return mask
