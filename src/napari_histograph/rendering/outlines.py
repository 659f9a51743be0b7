"""The exact outline of a region of a raster."""

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_histograph.slides.tiling.patch_map import Raster


def outline(mask: Raster) -> shapely.MultiPolygon:
    """Valid polygons, with holes, that follow the cells' edges, in level-0 pixels."""
    if not mask.values.any():
        return shapely.MultiPolygon()
    sides = np.concatenate([_level_sides(mask.values), _level_sides(mask.values.T)[..., ::-1]])
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(sides)))
    # The holes are faces too.
    columns, rows = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
    polygons = shapely.MultiPolygon(list(faces[mask.values[rows, columns]]))
    xs, ys = (mask.borders(axis).round(2) for axis in (0, 1))
    return shapely.transform(
        polygons, lambda at: np.stack([xs[at[:, 0].astype(int)], ys[at[:, 1].astype(int)]], axis=1)
    )


def _level_sides(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """(N, 2, 2) ends, as x and y, of the outline's horizontal sides.

    A side also ends where the region changes from above it to below, so that no two cross.
    """
    steps = np.diff(np.pad(mask, 1).astype(np.int8), axis=0)
    ys, xs = np.nonzero(steps[:, 1:] != steps[:, :-1])
    corners, starts = np.stack([xs, ys], axis=1), np.flatnonzero(steps[ys, xs + 1])
    return np.stack([corners[starts], corners[starts + 1]], axis=1)
