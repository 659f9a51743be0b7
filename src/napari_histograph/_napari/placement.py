"""Where layers lie in napari's world, which is in micrometres if the pixel size is known."""

from typing import Any

import numpy as np

from napari_histograph.imaging.slide import SlideInfo
from napari_histograph.result import Region

LayerData = tuple[Any, dict[str, Any], str]


def placement(info: SlideInfo, cell: tuple[float, float] = (1, 1)) -> dict[str, Any]:
    """Where a raster lies whose cells are `cell` (width, height) level-0 pixels.

    napari puts pixel centres at integers. Half a cell puts the slide's corner at the origin.
    """
    scale = np.array(cell[::-1]) * (info.mpp or 1)
    return {"scale": scale, "translate": scale / 2, "units": ("µm" if info.mpp else "pixel",) * 2}


def at_points(info: SlideInfo) -> dict[str, Any]:
    """For data that is in level-0 pixels."""
    return placement(info) | {"translate": (0, 0)}


def in_view(viewer: Any, info: SlideInfo) -> Region:
    camera, unit = viewer.scene.camera, info.mpp or 1
    height, width = np.array(viewer.canvas.size) / camera.zoom / unit
    y, x = np.array(camera.center[-2:]) / unit
    return x - width / 2, y - height / 2, width, height
