"""The open slide and its layers, which the dock widgets of one viewer share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QObject, Signal

from napari_histograph._napari import layers
from napari_histograph._napari.layers import SLIDE, Document, tag_of
from napari_histograph._napari.notebook import Notebook
from napari_histograph._napari.opening import Prepared, can_read, prepare, show_scale_bar
from napari_histograph._napari.overlays import Overlays
from napari_histograph._napari.parts import pause
from napari_histograph._napari.placement import LayerData, at_points, placement
from napari_histograph._napari.runner import (
    Runner,
    collect_all_garbage,
    log_failure,
    sparing_old_objects,
)
from napari_histograph._napari.view import View
from napari_histograph.errors import HistographError, SettingsError
from napari_histograph.exports.names import PATCHES, REGION, TISSUE
from napari_histograph.imaging.tissue import Mask, Tissue
from napari_histograph.result import Result
from napari_histograph.workflows.survey import repaint

_PAUSE_MS = 200
# Closed slides are freed together, since finding them takes a third of a second.
_CLOSED_AT_ONCE = 8
_WORKSPACES: "WeakValueDictionary[int, Workspace]" = WeakValueDictionary()


class Workspace(QObject):
    """One slide is open at a time: several would lie on top of each other, and mislead.

    Signals:
        invalidated: the slide, its pixel size or its mask has changed, so work in hand is stale.
        changed: there is another document, or another result in it.
        model_chosen: `model` has changed.
        superseded: a widget is starting an analysis, so any other should give way.
        leaving: the document is about to close.
        repainted: the call needs bringing up to date. It carries a list, for offers to do that.
    """

    invalidated = Signal()
    changed = Signal()
    model_chosen = Signal()
    superseded = Signal()
    leaving = Signal()
    repainted = Signal(object)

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
        self.runtime: dict[str, Any] = {}  # The device and the weights that were last chosen.
        # By fingerprint, so that the user's painting is still there on coming back to a slide.
        self._repainted: dict[str, Tissue] = {}
        # By result folder: painting that was left before its call came, and so was not saved.
        self._unsaved: dict[Path | None, Mask] = {}
        self._closed, self._tidy = 0, pause(self, collect_all_garbage)
        self._settle_layers = pause(self, self._sync)
        self._settle_paint = pause(self, self._repaint)
        self.overlays, self._patching = Overlays(self, viewer), Runner(self)
        self.view = View(self, viewer, self.overlays)
        self.notebook = Notebook(self, viewer, self.overlays)
        self.overlays.added.connect(self._wire)
        self._patching.failed.connect(log_failure)
        self.invalidated.connect(self._patching.abandon)
        self.invalidated.connect(self.view.graphing.abandon)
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
        return any(
            part.busy
            for part in (self.overlays, self._patching, self.view.graphing, self.notebook.saving)
        )

    @property
    def painting(self) -> bool:
        brush = self.layer(TISSUE) if self.overlays.shown == TISSUE else None
        return brush is not None and brush.mode != "pan_zoom"

    def layer(self, role: str) -> Any:
        return self.overlays.find(role)

    def require_document(self) -> Document:
        if self.document is None:
            raise SettingsError("Open a slide first: drop one on the window.")
        return self.document

    def open(self, path: str | Path) -> None:
        """A slide or a result folder. If it cannot be read, what is open stays."""
        self.notebook.wait_for_disk()
        self.enter(prepare(path))

    def enter(self, prepared: Prepared) -> None:
        """The slide and what says most about it show at once, and the hidden layers follow."""
        with sparing_old_objects():
            self._leave()
            self.overlays.hand_over(prepared.document, prepared.overlays)
            self._close_all_but(prepared.document)
            self.viewer.layers.insert(0, Layer.create(*prepared.slide))
            self._sync(prepared.overlays)

    def close_slide(self) -> None:
        self._close_all_but(None)

    def choose_model(self, folder: Path) -> None:
        self.model = folder
        self.model_chosen.emit()

    def request(self) -> dict[str, Any]:
        """What a workflow needs to know of the open slide, as its keyword arguments."""
        self._sync()
        self._follow()
        info = self.require_document().info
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
        self.document.take(None)
        self.overlays.keep_only()
        for name, value in placement(self.document.info).items():
            setattr(self.layer(SLIDE), name, value)
        for layer, _ in self.overlays:  # The user's own, which are in level-0 pixels.
            for name, value in at_points(self.document.info).items():
                setattr(layer, name, value)
        self.viewer.reset_view()
        self.changed.emit()

    def show(self, result: Result, overlays: dict[str, LayerData]) -> None:
        """Make these the overlays of the open slide."""
        if self.document is None or self._repaint():  # A stroke may have come just before it.
            return
        self._patching.abandon()
        self.view.graphing.abandon()
        painting = self.painting  # Someone who is goes on seeing what they paint.
        self.notebook.take(result)
        self.overlays.keep_only(*overlays)
        self.overlays.show_only(TISSUE if painting else layers.first_shown(result))
        self.draw(overlays)
        self.changed.emit()

    def draw(self, overlays: dict[str, LayerData]) -> None:
        self.overlays.put(overlays)
        self.view.redraw_soon()

    def replace_mask(self, mask: Mask) -> None:
        if layer := self.layer(TISSUE):
            layer.data = mask.astype(np.uint8)
            self._repaint()

    def show_only(self, role: str) -> None:
        self.overlays.show_only(role)

    def _wire(self, layer: Any, role: str) -> None:
        if role == TISSUE:
            # Undo and redo announce themselves only by a redraw.
            layer.events.set_data.connect(self._painted)
            layer.events.paint.connect(self._painted)
            if (mask := self._unsaved.pop(self.require_document().folder, None)) is not None:
                layer.data = mask.astype(np.uint8)
                self._painted(None)
        elif role != REGION and not role.startswith(layers.DRAWING):
            layer.editable = False

    def _layers_changed(self, _: object) -> None:
        self._settle_layers.start(0)

    def _painted(self, _: object) -> None:
        self._settle_paint.start(_PAUSE_MS)

    def _repaint(self) -> bool:
        """Follow the mask, and have the call follow it too."""
        if followed := self._follow():
            offers: list[Callable[[], None]] = []
            self.repainted.emit(offers)
            for rescore in offers[:1]:
                rescore()
        return followed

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

    def _sync(self, overlays: dict[str, LayerData] | None = None) -> None:
        """Make the slide that was added last the open one, and add any overlays that it lacks."""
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
            self.viewer.layers.selection.active = self.layer(SLIDE)
            show_scale_bar(self.viewer)
            self.view.show_all()
            shown = self.overlays.shown
            self.draw(dict(sorted((overlays or {}).items(), key=lambda entry: entry[0] != shown)))
            self.notebook.recall()
            self._resume(newest)
        self.changed.emit()

    def _resume(self, document: Document) -> None:
        """A result that was reopened brings its model, and its mask replaces one remembered."""
        if result := document.result:
            self._repainted.pop(document.info.fingerprint, None)
            if result.tissue.repainted:
                self._repainted[document.info.fingerprint] = result.tissue
            if result.model and result.model != self.model and result.model.exists():
                self.choose_model(result.model)

    def _adopt(self) -> None:
        """Reopen a picture that another reader opened: what is seen must be what is classified."""
        for layer in list(self.viewer.layers):
            path = layer.source.path
            foreign = isinstance(layer, Image) and path and tag_of(layer.metadata)[0] is None
            if foreign and (layer.rgb or self.document is None) and can_read(path):
                try:
                    ours = Layer.create(*prepare(path).slide)
                except HistographError:
                    continue  # Not a slide, so it is the user's own business.
                self.viewer.layers.remove(layer)
                self.close_slide()
                self.viewer.add_layer(ours)

    def _leave(self) -> None:
        """Take in whatever the user has just done to the open slide."""
        if self.layer(SLIDE):
            self.notebook.gather()
            self.leaving.emit()
        self._follow()

    def _close_all_but(self, kept: Document | None) -> None:
        self._leave()
        owners = {layer: tag_of(layer.metadata)[0] for layer in self.viewer.layers}
        unwanted = [layer for layer, owner in owners.items() if owner not in (None, kept)]
        with sparing_old_objects():  # napari collects garbage for each layer that goes.
            for layer in reversed(unwanted):
                self.viewer.layers.remove(layer)
        for owner in {owners[layer] for layer in unwanted}:
            if owner:
                if owner.folder and owner.called and owner.result and not owner.result.call:
                    self._unsaved[owner.folder] = owner.result.tissue.mask
                owner.slide.close()
                owner.take(None)
                self._closed += 1
        if self._closed >= _CLOSED_AT_ONCE:
            self._closed = 0
            self._tidy.start(2 * _PAUSE_MS)
