"""The exact outline of a region of a raster."""

import numpy as np
import shapely

from napari_histograph.imaging.patch_map import Raster


def outline(mask: Raster) -> shapely.MultiPolygon:
    """Valid polygons, with holes, that follow the cells' edges, in level-0 pixels."""
    padded = np.pad(mask.values, ((0, 0), (1, 1)))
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
    xs, ys = (mask.borders(axis).round(2) for axis in (0, 1))
    return shapely.transform(
        polygons, lambda at: np.stack([xs[at[:, 0].astype(int)], ys[at[:, 1].astype(int)]], axis=1)
    )
