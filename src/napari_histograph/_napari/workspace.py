"""The open slide and its layers, which the dock widgets of one viewer share."""

import gc
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from napari.layers import Image, Layer, Vectors
from qtpy.QtCore import QObject, Signal

from napari_histograph._napari import layers
from napari_histograph._napari.layers import SLIDE, Document, LayerData, tag_of
from napari_histograph._napari.opening import can_read, read, show_scale_bar
from napari_histograph._napari.parts import pause
from napari_histograph.errors import HistographError, SettingsError
from napari_histograph.exports.names import EDGES, TISSUE
from napari_histograph.imaging.tissue import Tissue
from napari_histograph.result import Result
from napari_histograph.workflows.survey import repaint

_PAUSE_MS = 200
_WORKSPACES: "WeakValueDictionary[int, Workspace]" = WeakValueDictionary()


class Workspace(QObject):
    """One slide is open at a time: several would lie on top of each other, and mislead.

    Signals:
        invalidated: the slide, its pixel size or its mask has changed, so work in hand is stale.
        changed: there is another document, or another result in it.
        model_chosen: `model` has changed.
    """

    invalidated = Signal()
    changed = Signal()
    model_chosen = Signal()

    @classmethod
    def of(cls, viewer: Any) -> "Workspace":
        # napari hands each widget its own proxy of the viewer.
        viewer = getattr(viewer, "__wrapped__", viewer)
        return cls.existing(viewer) or _WORKSPACES.setdefault(id(viewer), cls(viewer))

    @classmethod
    def existing(cls, viewer: Any) -> "Workspace | None":
        return _WORKSPACES.get(id(viewer))

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer = viewer
        self.document: Document | None = None
        self.model: Path | None = None
        # By fingerprint, so that the user's painting is still there on coming back to a slide.
        self._repainted: dict[str, Tissue] = {}
        self._settle_layers, self._settle_paint = pause(self, self._sync), pause(self, self._follow)
        viewer.layers.events.inserted.connect(self._layers_changed)
        viewer.layers.events.removed.connect(self._layers_changed)
        self._sync()

    @property
    def result(self) -> Result | None:
        return self.document.result if self.document else None

    def layer(self, role: str) -> Any:
        tag = (self.document, role)
        return next((layer for layer in self.viewer.layers if tag_of(layer.metadata) == tag), None)

    def open(self, path: str | Path) -> None:
        """A slide or a result folder. If it cannot be read, what is open stays."""
        found = read(path)
        self.close_slide()
        for data in found:
            self.viewer.add_layer(Layer.create(*data))
        self._sync()

    def close_slide(self) -> None:
        self._close_all_but(None)

    def choose_model(self, folder: Path) -> None:
        self.model = folder
        self.model_chosen.emit()

    def request(self) -> dict[str, Any]:
        """What a workflow needs to know of the open slide, as its keyword arguments."""
        self._sync()
        self._follow()
        if self.document is None:
            raise SettingsError("Open a slide first: drop one on the window.")
        info = self.document.info
        tissue = self._repainted.get(info.fingerprint)
        return {"slide": info.path, "slide_mpp": info.mpp, "tissue": tissue}

    def forget_painting(self) -> None:
        if self.document:
            self._repainted.pop(self.document.info.fingerprint, None)

    def give_mpp(self, mpp: float | None) -> None:
        """The pixel size of a slide that has none. Patches laid without it no longer hold."""
        if self.document is None or self.document.info.mpp == mpp:
            return
        self._follow()
        self.invalidated.emit()
        self.document.info = self.document.info.model_copy(update={"mpp": mpp})
        self.document.result = None
        self._remove([layer for layer, _ in self._overlays()])
        for name, value in layers.placement(self.document.info).items():
            setattr(self.layer(SLIDE), name, value)
        self.viewer.reset_view()
        self.changed.emit()

    def show(self, result: Result, overlays: dict[str, LayerData]) -> None:
        """Make these the overlays of the open slide."""
        if self.document is None:
            return
        self.document.result, stack = result, self.viewer.layers
        self._remove([layer for layer, role in self._overlays() if role not in overlays])
        active, below = stack.selection.active, self.layer(SLIDE)
        for data, style, kind in layers.tagged(self.document, overlays, layers.first_shown(result)):
            if layer := self.layer(style["name"]):
                _update(layer, data, style)
            else:
                layer = Layer.create(data, style, kind)
                stack.insert(stack.index(below) + 1, layer)
            below = layer
        stack.selection.active = active if active is self.layer(TISSUE) else self.layer(SLIDE)
        self._wire_overlays()
        self.changed.emit()

    def show_only(self, role: str) -> None:
        for layer, own in self._overlays():
            layer.visible = own in layers.shown_with(role)

    def move_threshold(self, threshold: float) -> None:
        """For the view and its export. A model always builds the graph that it was trained on."""
        if self.document and (result := self.result) and result.graph:
            self.document.result = replace(result, graph=replace(result.graph, threshold=threshold))
            if layer := self.layer(EDGES):
                _update(layer, *layers.edges(self.document.result)[:2])

    def _overlays(self) -> list[tuple[Any, str]]:
        tags = ((layer, *tag_of(layer.metadata)) for layer in self.viewer.layers)
        return [(layer, role) for layer, _, role in tags if role and role != SLIDE]

    def _remove(self, unwanted: list[Any]) -> None:
        """napari collects garbage for each layer, in 0.3 s with torch loaded. Once is enough."""
        gc.freeze()
        try:
            for layer in unwanted[1:]:
                self.viewer.layers.remove(layer)
        finally:
            gc.unfreeze()
        for layer in unwanted[:1]:
            self.viewer.layers.remove(layer)

    def _wire_overlays(self) -> None:
        for layer, role in self._overlays():
            if role == TISSUE:
                # Undo and redo announce themselves only by a redraw.
                layer.events.set_data.connect(self._painted)
                layer.events.paint.connect(self._painted)
            else:
                layer.editable = False

    def _layers_changed(self, _: object) -> None:
        self._settle_layers.start(0)

    def _painted(self, _: object) -> None:
        self._settle_paint.start(_PAUSE_MS)

    def _follow(self) -> None:
        """Lay the patches again if the mask is no longer the one that they were laid on."""
        layer, result = self.layer(TISSUE), self.result
        if layer is None or result is None or np.array_equal(layer.data != 0, result.tissue.mask):
            return
        self.invalidated.emit()
        result = repaint(result, layer.data != 0)
        self._repainted[result.slide.fingerprint] = result.tissue
        self.show(result, layers.overlays(result))

    def _sync(self) -> None:
        """Make the slide that was added last the open one."""
        self._adopt()
        tags = (tag_of(layer.metadata) for layer in reversed(self.viewer.layers))
        slides = [document for document, role in tags if role == SLIDE]
        newest = next((slide for slide in slides if slide is not self.document), None)
        if newest is None and (slides or self.document is None):
            return
        self._close_all_but(newest)
        self.invalidated.emit()
        self.document = newest
        if newest:
            if newest.result and newest.result.tissue.repainted:
                self._repainted[newest.info.fingerprint] = newest.result.tissue
            self._wire_overlays()
            self.viewer.layers.selection.active = self.layer(SLIDE)
            show_scale_bar(self.viewer)
            self.viewer.reset_view()
        self.changed.emit()

    def _adopt(self) -> None:
        """Reopen a picture that another reader opened: what is seen must be what is classified."""
        for layer in list(self.viewer.layers):
            path = layer.source.path
            foreign = isinstance(layer, Image) and path and tag_of(layer.metadata)[0] is None
            if foreign and (layer.rgb or self.document is None) and can_read(path):
                try:
                    ours = Layer.create(*read(path)[0])
                except HistographError:
                    continue  # Not a slide, so it is the user's own business.
                self.viewer.layers.remove(layer)
                self.close_slide()
                self.viewer.add_layer(ours)

    def _close_all_but(self, kept: Document | None) -> None:
        self._follow()
        owners = {layer: tag_of(layer.metadata)[0] for layer in self.viewer.layers}
        self._remove([layer for layer, owner in owners.items() if owner not in (None, kept)])
        for owner in owners.values():
            if owner and owner is not kept:
                owner.slide.close()


def _update(layer: Any, data: Any, style: dict[str, Any]) -> None:
    """Far quicker than a new layer, and the user's opacity, brush and undo history stay."""
    if style.get("name") == TISSUE and np.array_equal(layer.data != 0, data):
        layer.visible = style["visible"]
        return
    if isinstance(layer, Vectors):
        layer.visible = True  # Hidden, it would colour the new vectors by the old ones' indices.
    layer.data = data
    for name, value in style.items():
        if name not in ("opacity", "name", "metadata", "units", "rgb"):
            setattr(layer, name, value)
