"""A rectangle that the user draws, to classify that part of the slide alone."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_histograph._napari.layers import data as layers
from napari_histograph._napari.state.workspace import Workspace
from napari_histograph._napari.widgets.common.parts import button, lay_out
from napari_histograph._napari.widgets.common.tools import Tool
from napari_histograph.errors import SettingsError
from napari_histograph.rendering.names import REGION
from napari_histograph.results.result import Region


class RegionButtons(QWidget):
    def __init__(self, workspace: Workspace, classify: Callable[[], None]) -> None:
        super().__init__()
        self.workspace = workspace
        tip = "Then drag a rectangle on the slide."
        self.draw_button = Tool(workspace, "Draw a region", "add_rectangle", self._clear, tip)
        self.classify_button = button("Classify this region", classify)
        lay_out(self, self.draw_button, self.classify_button, across=True)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.setEnabled(self.workspace.document is not None)

    def take(self) -> Region:
        """The box around what was drawn last, in level-0 pixels."""
        layer = self.workspace.layer(REGION)
        if layer is None or not layer.data:
            raise SettingsError('Press "Draw a region", and drag a rectangle on the slide.')
        layer.mode = "pan_zoom"
        (top, left), (bottom, right) = layer.data[-1].min(axis=0), layer.data[-1].max(axis=0)
        return float(left), float(top), float(right - left), float(bottom - top)

    def _clear(self) -> Any:
        overlays = self.workspace.overlays
        overlays.put({REGION: layers.region(overlays.require_document().info, None)})
        return overlays.find(REGION)
