"""Buttons that hand the user one of napari's tools, and take it back."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtWidgets import QPushButton, QWidget

from napari_histograph._napari.layers import data
from napari_histograph._napari.layers.tags import SLIDE
from napari_histograph._napari.state.state import first_shown
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.parts import button, lay_out
from napari_histograph._napari.workspace import Workspace
from napari_histograph.errors import SettingsError
from napari_histograph.rendering.layers.layer import REGION, TISSUE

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
        painted = space.brush.in_hand
        self._selection.active.mode = "pan_zoom"
        self._selection.active = space.overlays.find(SLIDE)
        if painted and space.state.result and space.state.result.call:
            space.state.show(first_shown(space.state.result))

    def _refresh(self) -> None:
        self.setChecked(self.workspace.view.tool == self._mode)
        self.setText("Done" if self.isChecked() else self._text)


class Brushes(QWidget):
    def __init__(self, workspace: Workspace, reset: Callable[[], None]) -> None:
        super().__init__()
        self.workspace, self.state = workspace, workspace.state
        brush = partial(Tool, workspace, prepare=self._show_mask, tip="Then drag over the slide.")
        self.paint_button, self.erase_button = (
            brush("Paint in", "paint"),
            brush("Paint out", "erase"),
        )
        self.reset_button = button("Undo all painting", reset)
        lay_out(self, self.paint_button, self.erase_button, self.reset_button, across=True)
        workspace.state.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        result = self.state.result
        self.setEnabled(result is not None)
        self.reset_button.setEnabled(result is not None and result.tissue.repainted)

    def _show_mask(self) -> Any:
        if layer := self.workspace.overlays.find(TISSUE):
            self.state.show(TISSUE)
            zoom = self.workspace.viewer.scene.camera.zoom
            layer.brush_size = int(_BRUSH_PIXELS / zoom / layer.scale[0]) + 1
        return layer


class RegionButtons(QWidget):
    """A rectangle that the user draws, to classify that part of the slide alone."""

    def __init__(self, workspace: Workspace, jobs: JobBar, classify: Callable[..., None]) -> None:
        super().__init__()
        self.workspace, self.state = workspace, workspace.state
        tip = "Then drag a rectangle on the slide."
        self.draw_button = Tool(workspace, "Draw a region", "add_rectangle", self._clear, tip)
        self.classify_button = jobs.button("Classify this region", partial(self._take, classify))
        lay_out(self, self.draw_button, self.classify_button, across=True)
        self.state.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.setEnabled(self.state.document is not None)

    def _take(self, classify: Callable[..., None]) -> None:
        """The box around what was drawn last, in level-0 pixels."""
        layer = self.workspace.overlays.find(REGION)
        if layer is None or not layer.data:
            raise SettingsError('Press "Draw a region", and drag a rectangle on the slide.')
        layer.mode = "pan_zoom"
        (top, left), (bottom, right) = layer.data[-1].min(axis=0), layer.data[-1].max(axis=0)
        classify(region=(float(left), float(top), float(right - left), float(bottom - top)))

    def _clear(self) -> Any:
        overlays = self.workspace.overlays
        overlays.put({REGION: data.region(self.state.require_document().info, None)})
        return overlays.find(REGION)
