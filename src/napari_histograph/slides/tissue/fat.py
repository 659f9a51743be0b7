"""Find fat, which is as pale as glass but for its mesh of membranes."""

import cv2
import numpy as np

from napari_histograph.slides.slide import Pixels
from napari_histograph.slides.tissue import masks

CELL_MICRONS = 130
# Grey levels: by which a membrane stands out where there is no noise, and its colour.
_MEMBRANE, _PINK, _BLUE = 2, 5, 25
_DENSE = 150  # A crumb of tissue is darker than this, and a membrane is not.
# Shares of a neighbourhood.
_MESH, _STAINED = 0.03, 0.008


def find_fat(picture: Pixels, stained: masks.Mask, cell: float) -> masks.Mask:
    """Where faint lines lie no further apart than a fat cell, which is `cell` pixels wide.

    Membranes tear and fade, so they need not join up. Dust and smears make faint lines too, but
    have none of the stain that shows where membranes meet. The picture has white glass.
    """
    if stained.all():
        return stained
    red, green, blue = cv2.split(picture)
    ridges = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, masks.square(2))
    sample = ridges[::3, ::3][~stained[::3, ::3]]
    noise = int(np.percentile(sample, 30)) if sample.size else 0
    solid = masks.grown(masks.opened(stained, 2) | (green < _DENSE), 1)
    lines = (ridges >= _MEMBRANE + 3 * noise) & ~solid
    pink, bluish = (cv2.subtract(channel, green, dtype=cv2.CV_16S) for channel in (red, blue))
    eosin = (bluish > 0) & (pink >= _PINK + noise) & (4 * pink >= 3 * bluish)
    coloured = eosin | (bluish >= _BLUE + noise)
    junctions = lines & coloured & ~masks.grown(solid, 2)
    near = masks.closed(masks.density(junctions, cell) >= _STAINED, 2 * cell)
    near &= masks.density(lines, 0.75 * cell) >= _MESH
    return masks.without_small(
        masks.opened(masks.closed((lines | stained) & near, cell / 2), cell / 3), cell**2
    )
