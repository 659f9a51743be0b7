"""Where layers lie in napari's world, which is in micrometres if the pixel size is known."""

from typing import Any

import numpy as np

from napari_histograph.results.result import Region
from napari_histograph.slides.slide import SlideInfo
from napari_histograph.slides.tiling.patch_map import Raster

LayerData = tuple[Any, dict[str, Any], str]
_FINE_CELLS = 400


def placement(info: SlideInfo, cell: tuple[float, float] = (1, 1)) -> dict[str, Any]:
    """Where a raster lies whose cells are `cell` (width, height) level-0 pixels.

    napari puts pixel centres at integers. Half a cell puts the slide's corner at the origin.
    """
    scale = np.array(cell[::-1]) * (info.mpp or 1)
    return {"scale": scale, "translate": scale / 2, "units": ("µm" if info.mpp else "pixel",) * 2}


def raster_layer(info: SlideInfo, raster: Raster, style: dict[str, Any], kind: str) -> LayerData:
    """A few large cells are cut into small ones, so that the last end at the slide's edge."""
    values, cuts = raster.values, max(_FINE_CELLS // max(raster.values.shape[:2]), 1)
    cell = raster.cell[0] / cuts, raster.cell[1] / cuts
    if cuts > 1:
        columns, rows = (
            np.minimum(np.arange(round(side / size)) // cuts, count - 1)
            for side, size, count in zip(raster.extent, cell, values.shape[1::-1], strict=True)
        )
        values = values[np.ix_(rows, columns)]
    return values, style | placement(info, cell), kind


def at_points(info: SlideInfo) -> dict[str, Any]:
    """For data that is in level-0 pixels."""
    return placement(info) | {"translate": (0, 0)}


def in_view(viewer: Any, info: SlideInfo) -> Region:
    camera, unit = viewer.scene.camera, info.mpp or 1
    height, width = np.array(viewer.canvas.size) / camera.zoom / unit
    y, x = np.array(camera.center[-2:]) / unit
    return x - width / 2, y - height / 2, width, height
