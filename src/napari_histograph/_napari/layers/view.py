"""Where the user is looking and clicking, and the layers that are redrawn to suit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Vectors
from qtpy.QtCore import QObject, Signal
from superqt.utils import qdebounced

from napari_histograph._napari.layers.graph import graph_layers, is_thinned
from napari_histograph._napari.layers.overlays import Overlays
from napari_histograph._napari.layers.placement import LayerData, in_view
from napari_histograph._napari.layers.tags import NEIGHBOURS, is_users
from napari_histograph._napari.state.runner import Runner
from napari_histograph._napari.state.state import State
from napari_histograph.rendering.layers.layer import EDGES

_PAUSE_MS, _CLICK_SLOP, _LINE_PIXELS = 200, 4, 2
_FILL = 0.95


class View(QObject):
    """`hovered` and `clicked` give level-0 positions. A click with a tool in hand is not one."""

    moved = Signal()
    tool_changed = Signal()
    hovered = Signal(float, float)
    clicked = Signal(float, float)

    def __init__(self, state: State, overlays: Overlays, viewer: Any) -> None:
        super().__init__(overlays)
        self._state, self._overlays, self._viewer = state, overlays, viewer
        self._camera = viewer.scene.camera
        self.redraw_soon, self.graphing = qdebounced(self._redraw, _PAUSE_MS), Runner(self)
        self._camera.events.zoom.connect(self._moved)
        self._camera.events.center.connect(self._moved)
        viewer.layers.events.connect(self._layers_changed)
        viewer.layers.selection.events.active.connect(self._layers_changed)
        overlays.added.connect(self._added)
        for redrawn in (overlays.drawing.busy_changed, state.opened, state.review_changed):
            redrawn.connect(self.redraw_soon)
        state.changed.connect(self.graphing.abandon)
        state.invalidated.connect(self.graphing.abandon)
        state.threshold_moved.connect(self._draw_graph)
        viewer.mouse_drag_callbacks.append(self._pressed)
        viewer.mouse_move_callbacks.append(self._pointed)

    @property
    def _unit(self) -> float:
        """A level-0 pixel in napari's world."""
        document = self._state.document
        return (document and document.info.mpp) or 1

    @property
    def tool(self) -> str:
        """napari's name for the one in hand."""
        return getattr(self._viewer.layers.selection.active, "mode", "pan_zoom")

    def centre_on(self, x: float, y: float) -> None:
        self._camera.center = y * self._unit, x * self._unit

    def show_all(self) -> None:
        """By the slide's own size: napari would also count layers that the last slide has left."""
        if document := self._state.document:
            height, width = document.info.height, document.info.width
            self.centre_on(width / 2, height / 2)
            fit = np.min(np.array(self._viewer.canvas.size) / (height, width))
            self._camera.zoom = _FILL * fit / self._unit

    def go_to(self, part: int) -> None:
        """Show a patch or a tile at the size that the model saw it."""
        if result := self._state.result:
            self.centre_on(*result.parts.centres[part])
            self._camera.zoom = 1 / (result.grid.scale * self._unit)

    def _moved(self, _: object) -> None:
        self.redraw_soon()
        self.moved.emit()

    def _layers_changed(self, event: Any) -> None:
        """The list passes on the events of each layer in it."""
        if event.type in ("mode", "active"):
            self.tool_changed.emit()

    def _added(self, layer: Any, key: str) -> None:
        if key == EDGES:
            layer.events.visible.connect(self.redraw_soon)
        self.redraw_soon()

    def _redraw(self) -> None:
        for layer, key in self._overlays:  # Outlines keep their width on the screen.
            if isinstance(layer, Vectors) and (key == NEIGHBOURS or is_users(key)):
                layer.edge_width = _LINE_PIXELS / self._camera.zoom / self._unit
        edges, result = self._overlays.find(EDGES), self._state.result
        if result and is_thinned(result) and edges is not None and edges.visible:
            self._draw_graph()

    def _draw_graph(self) -> None:
        result = self._state.result
        assert result is not None
        view, overlays = in_view(self._viewer, result.slide), self._overlays

        def redraw(found: dict[str, LayerData]) -> None:
            overlays.put({key: data for key, data in found.items() if key in overlays})

        self.graphing.start(lambda _: graph_layers(result, view), redraw)

    def _pointed(self, _: Any, event: Any) -> None:
        y, x = event.position[-2:]
        self.hovered.emit(x / self._unit, y / self._unit)

    def _pressed(self, _: Any, event: Any) -> Iterator[None]:
        """A press and a release in one place. A drag is the user panning."""
        pressed, (y, x) = np.array(event.pos), event.position[-2:]
        yield
        while event.type == "mouse_move":
            yield
        if self.tool == "pan_zoom" and np.abs(event.pos - pressed).max() <= _CLICK_SLOP:
            self.clicked.emit(x / self._unit, y / self._unit)
