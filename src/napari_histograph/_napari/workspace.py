"""The open slide and its layers, which the dock widgets of one viewer share."""

import gc
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QObject, Signal

from napari_histograph._napari import layers
from napari_histograph._napari.graph_layers import graph_layers, is_thinned
from napari_histograph._napari.layers import SLIDE, Document, tag_of
from napari_histograph._napari.opening import can_read, read, show_scale_bar
from napari_histograph._napari.overlays import Overlays
from napari_histograph._napari.parts import pause
from napari_histograph._napari.placement import LayerData, in_view, placement
from napari_histograph._napari.runner import Runner, sparing_old_objects
from napari_histograph.errors import HistographError, SettingsError
from napari_histograph.exports.names import EDGES, PATCHES, REGION, SO_FAR, TISSUE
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
        self.model: Path | None = None
        # By fingerprint, so that the user's painting is still there on coming back to a slide.
        self._repainted: dict[str, Tissue] = {}
        self._shown_before = ""
        self._settle_layers, self._settle_paint = pause(self, self._sync), pause(self, self._follow)
        self._settle_view = pause(self, self._follow_view)
        self.overlays = Overlays(self, viewer, self._wire)
        self._patching, self._graphing = Runner(self), Runner(self)
        for runner in (self._patching, self._graphing):
            self.invalidated.connect(runner.abandon)
            runner.failed.connect(_log)
        viewer.scene.camera.events.zoom.connect(self._view_moved)
        viewer.scene.camera.events.center.connect(self._view_moved)
        viewer.layers.events.inserted.connect(self._layers_changed)
        viewer.layers.events.removed.connect(self._layers_changed)
        Labels(np.zeros((2, 2), np.uint8))  # The first imports for 0.2 s: now, not in mid-job.
        self._sync()

    @property
    def document(self) -> Document | None:
        return self.overlays.document

    @property
    def result(self) -> Result | None:
        return self.document.result if self.document else None

    @property
    def busy(self) -> bool:
        """Whether the layers have yet to catch up."""
        return self.overlays.busy or self._patching.busy or self._graphing.busy

    def layer(self, role: str) -> Any:
        return self.overlays.find(role)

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
        self.overlays.keep_only()
        for name, value in placement(self.document.info).items():
            setattr(self.layer(SLIDE), name, value)
        self.viewer.reset_view()
        self.changed.emit()

    def show(self, result: Result, overlays: dict[str, LayerData]) -> None:
        """Make these the overlays of the open slide."""
        if self.document is None or self._follow():  # A stroke may have come just before it.
            return
        self._patching.abandon()
        self._graphing.abandon()
        self.document.result = result
        self.overlays.keep_only(*overlays)
        self.overlays.show_only(layers.first_shown(result))
        self.overlays.put(overlays)
        self._view_moved()
        self.changed.emit()

    def show_so_far(self, layer: LayerData | None) -> None:
        """An unfinished result hides the other overlays, until None takes it away."""
        if layer:
            if self.overlays.shown != SO_FAR:
                self._shown_before = self.overlays.shown
                self.overlays.show_only(SO_FAR)
            self.overlays.put({SO_FAR: layer})
            return
        self.overlays.drop(SO_FAR)
        if self.overlays.shown == SO_FAR:
            self.overlays.show_only(self._shown_before)

    def show_only(self, role: str) -> None:
        self.overlays.show_only(role)

    def move_threshold(self, threshold: float) -> None:
        """For the view and its export. A model always builds the graph that it was trained on."""
        if self.document and (result := self.result) and result.graph:
            self.document.result = replace(result, graph=replace(result.graph, threshold=threshold))
            self._draw_graph(self.document.result)

    def _view_moved(self, _: object = None) -> None:
        self._settle_view.start(_PAUSE_MS)

    def _follow_view(self) -> None:
        edges = self.layer(EDGES)
        if self.result and is_thinned(self.result) and edges is not None and edges.visible:
            self._draw_graph(self.result)

    def _draw_graph(self, result: Result) -> None:
        view = in_view(self.viewer, result.slide)

        def redraw(found: dict[str, LayerData]) -> None:
            self.overlays.put({role: found[role] for role in found if self.layer(role)})

        self._graphing.start(lambda _: graph_layers(result, view), redraw)

    def _wire(self, layer: Any, role: str) -> None:
        if role == TISSUE:
            # Undo and redo announce themselves only by a redraw.
            layer.events.set_data.connect(self._painted)
            layer.events.paint.connect(self._painted)
        elif role != REGION:
            layer.editable = False
        if role == EDGES:
            layer.events.visible.connect(self._view_moved)

    def _layers_changed(self, _: object) -> None:
        self._settle_layers.start(0)

    def _painted(self, _: object) -> None:
        self._settle_paint.start(_PAUSE_MS)

    def _follow(self) -> bool:
        """Lay the patches again, and say so, if the mask is not the one that they were laid on."""
        layer, result = self.layer(TISSUE), self.result
        if not (self.document and layer and result):
            return False
        if np.array_equal(mask := layer.data != 0, result.tissue.mask):
            return False
        self.invalidated.emit()
        self.document.result = result = repaint(result, mask)
        self._repainted[result.slide.fingerprint] = result.tissue
        self.overlays.show_only(TISSUE)

        def redraw(patches: LayerData) -> None:
            self.overlays.keep_only(TISSUE, PATCHES, REGION)
            self.overlays.put({PATCHES: patches})

        self._patching.start(lambda _: layers.patches(result), redraw)
        self.changed.emit()
        return True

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
        self.overlays.switch(newest)
        if newest:
            if newest.result and newest.result.tissue.repainted:
                self._repainted[newest.info.fingerprint] = newest.result.tissue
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
        unwanted = [layer for layer, owner in owners.items() if owner not in (None, kept)]
        with sparing_old_objects():  # napari collects garbage for each layer. Once is enough.
            for layer in unwanted:
                self.viewer.layers.remove(layer)
        if unwanted:
            gc.collect()
        for owner in owners.values():
            if owner and owner is not kept:
                owner.slide.close()


def _log(error: Exception) -> None:
    logging.getLogger(__name__).error("A layer could not be drawn", exc_info=error)
