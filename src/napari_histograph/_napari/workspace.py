"""Ties one viewer's state to its layers, for the dock widgets to share."""

from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QObject
from superqt.utils import qdebounced

from napari_histograph._napari.io.opening import Prepared, can_read, prepare, show_scale_bar
from napari_histograph._napari.layers.brush import Brush
from napari_histograph._napari.layers.drawings import Drawings
from napari_histograph._napari.layers.overlays import Overlays
from napari_histograph._napari.layers.placement import LayerData, at_points, placement
from napari_histograph._napari.layers.tags import SLIDE, TAG, tag_of
from napari_histograph._napari.layers.view import View
from napari_histograph._napari.state.document import Document
from napari_histograph._napari.state.state import State
from napari_histograph.rendering.layers.layer import TISSUE
from napari_histograph.results.result import Result

_WORKSPACES: "WeakValueDictionary[int, Workspace]" = WeakValueDictionary()


class Workspace(QObject):
    """One slide is open at a time: several would lie on top of each other, and mislead."""

    @classmethod
    def of(cls, viewer: Any) -> "Workspace":
        # napari hands each widget its own proxy of the viewer.
        viewer = getattr(viewer, "__wrapped__", viewer)
        return _WORKSPACES.get(id(viewer)) or _WORKSPACES.setdefault(id(viewer), cls(viewer))

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer, self.state = viewer, State(self)
        self.overlays = Overlays(self, self.state, viewer)
        self.drawings = Drawings(self.state, self.overlays, viewer)
        self.brush = Brush(self.state, self.overlays)
        self.view = View(self.state, self.overlays, viewer)
        self._settle_layers = qdebounced(self._sync, 0)
        self.state.rescaled.connect(self._place_layers)
        # The closure keeps this alive with no widget open, so that outlines are still saved.
        viewer.layers.events.inserted.connect(lambda event: self._inserted(event.value))
        viewer.layers.events.removed.connect(self._settle_layers)
        Labels(np.zeros((2, 2), np.uint8))  # The first imports for 0.2 s: now, not in mid-job.
        self._sync()

    @property
    def busy(self) -> bool:
        """Whether the layers have yet to catch up."""
        return self.overlays.busy or self.view.graphing.busy or self.state.saving.busy

    def open(self, path: str | Path) -> None:
        """A slide or a result folder. If it cannot be read, what is open stays."""
        self.state.wait_for_disk()
        self.enter(prepare(path))

    def enter(self, prepared: Prepared) -> None:
        """The slide and what says most about it show at once, and the hidden layers follow."""
        self.state.leaving.emit()
        if not self._pictures_on_top():
            self.overlays.hand_over(prepared.document, prepared.overlays)
        self._close_all_but(prepared.document)
        stack = self.viewer.layers
        place = max((stack.index(layer) + 1 for layer in self._pictures_on_top()), default=0)
        stack.insert(place, Layer.create(*prepared.slide))
        self._switch(prepared.document, prepared.overlays)

    @property
    def picture_in_view(self) -> Path | None:
        """The file of one that another reader opened, if it covers any slide."""
        seen = [layer for layer in self._pictures_on_top() if layer.visible and layer.source.path]
        covers = seen and (seen[-1].rgb or self.state.document is None)
        return Path(seen[-1].source.path) if covers and can_read(seen[-1].source.path) else None

    def open_picture_in_view(self) -> None:
        """What is seen must be what is analysed. The user's layer stays, under the new one."""
        self._sync()
        if path := self.picture_in_view:
            self.open(path)

    def close_slide(self) -> None:
        self.state.leaving.emit()
        self._close_all_but(None)

    def request(self) -> dict[str, Any]:
        """The state's, with whatever the user has just opened or painted."""
        self._sync()
        self.brush.gather()
        return self.state.request()

    def take(self, result: Result) -> None:
        """Unless a stroke came just before it. While the user paints, the mask stays in view."""
        if self.state.document and not self.brush.gather(rescore=True):
            self.state.take(result, TISSUE if self.brush.in_hand else "")

    def _place_layers(self) -> None:
        info = self.state.require_document().info
        places = [(self.overlays.find(SLIDE), placement(info))]
        for layer, place in places + [(drawing, at_points(info)) for drawing, _ in self.overlays]:
            for name, value in place.items():
                setattr(layer, name, value)
        self.viewer.reset_view()

    def _inserted(self, layer: Any) -> None:
        if layer.source.parent:  # A copy of one of ours is the user's own.
            layer.metadata.pop(TAG, None)
        self.drawings.watch(layer)
        self._settle_layers()

    def _sync(self) -> None:
        """Make the slide that was added last the open one."""
        tags = (tag_of(layer.metadata) for layer in reversed(self.viewer.layers))
        slides = [document for document, key in tags if key == SLIDE]
        newest = next((slide for slide in slides if slide is not self.state.document), None)
        if newest is None and (slides or self.state.document is None):
            if not slides:
                self.state.changed.emit()  # There may be a picture in view.
            return
        self.state.leaving.emit()
        self._close_all_but(newest)
        self._switch(newest, {})

    def _switch(self, document: Document | None, overlays: dict[str, LayerData]) -> None:
        """`overlays` are those that it does not have as layers yet."""
        self.state.open(document)
        if document:
            self.viewer.layers.selection.active = self.overlays.find(SLIDE)
            show_scale_bar(self.viewer, document.info)
            self.view.show_all()
            shown = self.state.shown
            self.overlays.put(dict(sorted(overlays.items(), key=lambda entry: entry[0] != shown)))

    def _pictures_on_top(self) -> list[Any]:
        """The user's own images that would cover the slide, bottom first."""
        stack = list(self.viewer.layers)
        ours = (n for n, layer in enumerate(stack) if tag_of(layer.metadata)[0])
        return [
            layer
            for layer in stack[next(ours, 0) :]
            if isinstance(layer, Image) and not tag_of(layer.metadata)[0]
        ]

    def _close_all_but(self, kept: Document | None) -> None:
        owners = {layer: tag_of(layer.metadata)[0] for layer in self.viewer.layers}
        unwanted = [layer for layer, owner in owners.items() if owner not in (None, kept)]
        self.overlays.remove(unwanted)
        for owner in filter(None, {owners[layer] for layer in unwanted}):
            self.state.close(owner)
