"""The exact outline of a region of a raster."""

import numpy as np
import shapely
from numpy.typing import NDArray


def outline(mask: NDArray[np.bool_], cell: tuple[float, float]) -> shapely.MultiPolygon:
    """Valid polygons, with holes, that follow the cells' edges. `cell` is a width and a height."""
    padded = np.pad(mask, ((0, 0), (1, 1)))
    rows, edges = np.nonzero(padded[:, 1:] != padded[:, :-1])
    rows, lefts, rights = rows[::2], edges[::2], edges[1::2]
    # Equal runs in consecutive rows are one box, which leaves far fewer to unite.
    order = np.lexsort((rows, rights, lefts))
    rows, lefts, rights = rows[order], lefts[order], rights[order]
    apart = (np.diff(rows) != 1) | (np.diff(lefts) != 0) | (np.diff(rights) != 0)
    first, last = np.append(True, apart)[: len(rows)], np.append(apart, True)[: len(rows)]
    boxes = shapely.box(lefts[first], rows[first], rights[first], rows[last] + 1)
    merged = shapely.simplify(shapely.disjoint_subset_union_all(boxes), 0)
    polygons = shapely.MultiPolygon(list(shapely.get_parts(merged)))
    return shapely.transform(polygons, lambda points: (points * cell).round(2))
