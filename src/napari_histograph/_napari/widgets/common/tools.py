"""Buttons that hand the user one of napari's tools, and take it back."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtWidgets import QPushButton, QWidget

from napari_histograph._napari.layers import data as layers
from napari_histograph._napari.state.workspace import Workspace
from napari_histograph._napari.widgets.common.parts import button, lay_out
from napari_histograph.rendering.names import TISSUE

_BRUSH_PIXELS = 40  # On the screen.


class Tool(QPushButton):
    """It reads "Done" while its tool is in hand, however the user came by that.

    Args:
        mode: napari's name for the tool.
        prepare: gives the layer to use it on, if there is one.
    """

    def __init__(
        self, workspace: Workspace, text: str, mode: str, prepare: Callable[[], Any], tip: str
    ) -> None:
        super().__init__(text, checkable=True, toolTip=tip)
        self.workspace, self._text, self._mode, self._prepare = workspace, text, mode, prepare
        self._selection = workspace.viewer.layers.selection
        self.clicked.connect(self._toggle)
        workspace.view.tool_changed.connect(self._refresh)

    def _toggle(self, taken: bool) -> None:
        if not taken:
            self._put_down()
        elif (layer := self._prepare()) is not None:
            self._selection.active = layer
            layer.mode = self._mode
        self._refresh()

    def _put_down(self) -> None:
        space = self.workspace
        painted = space.painting.brush_in_hand
        self._selection.active.mode = "pan_zoom"
        self._selection.active = space.layer(layers.SLIDE)
        if painted and space.result and space.result.call:
            space.overlays.show_only(layers.first_shown(space.result))

    def _refresh(self) -> None:
        self.setChecked(self.workspace.view.tool == self._mode)
        self.setText("Done" if self.isChecked() else self._text)


class Brushes(QWidget):
    def __init__(self, workspace: Workspace, reset: Callable[[], None]) -> None:
        super().__init__()
        self.workspace = workspace
        brush = partial(Tool, workspace, prepare=self._show_mask, tip="Then drag over the slide.")
        self.paint_button, self.erase_button = (
            brush("Paint in", "paint"),
            brush("Paint out", "erase"),
        )
        self.reset_button = button("Undo all painting", reset)
        lay_out(self, self.paint_button, self.erase_button, self.reset_button, across=True)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        result = self.workspace.result
        self.setEnabled(result is not None)
        self.reset_button.setEnabled(result is not None and result.tissue.repainted)

    def _show_mask(self) -> Any:
        if layer := self.workspace.layer(TISSUE):
            self.workspace.overlays.show_only(TISSUE)
            zoom = self.workspace.viewer.scene.camera.zoom
            layer.brush_size = int(_BRUSH_PIXELS / zoom / layer.scale[0]) + 1
        return layer
