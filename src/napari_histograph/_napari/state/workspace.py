"""The open slide and its layers, which the dock widgets of one viewer share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QObject, Signal

from napari_histograph._napari.io.opening import Prepared, can_read, prepare, show_scale_bar
from napari_histograph._napari.layers import data as layers
from napari_histograph._napari.layers.data import SLIDE, Document, tag_of
from napari_histograph._napari.layers.overlays import Overlays
from napari_histograph._napari.layers.placement import LayerData, at_points, placement
from napari_histograph._napari.layers.view import View
from napari_histograph._napari.state.painting import Painting
from napari_histograph._napari.state.review_store import ReviewStore
from napari_histograph._napari.widgets.common.parts import pause
from napari_histograph.rendering.names import TISSUE
from napari_histograph.results.result import Result

_WORKSPACES: "WeakValueDictionary[int, Workspace]" = WeakValueDictionary()


class Workspace(QObject):
    """One slide is open at a time: several would lie on top of each other, and mislead.

    Signals:
        invalidated: the slide, its pixel size or its mask has changed, so work in hand is stale.
        changed: there is another document, or another result in it.
        model_chosen: `model` has changed.
        superseded: a widget is starting an analysis, so any other should give way.
        leaving: the document is about to close.
    """

    invalidated = Signal()
    changed = Signal()
    model_chosen = Signal()
    superseded = Signal()
    leaving = Signal()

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
        self.runtime: dict[str, Any] = {}
        self._settle_layers = pause(self, self._sync)
        self.overlays = Overlays(self, viewer)
        self.painting = Painting(self, self.overlays)
        self.view = View(self, viewer, self.overlays)
        self.review_store = ReviewStore(self, viewer, self.overlays)
        self.painting.outdated.connect(self.invalidated)
        self.painting.followed.connect(self.changed)
        self.invalidated.connect(self.painting.patching.abandon)
        self.invalidated.connect(self.view.graphing.abandon)
        # The closure keeps this alive with no widget open, so that outlines are still saved.
        viewer.layers.events.inserted.connect(lambda event: self._inserted(event.value))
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
        jobs = self.painting.patching, self.view.graphing, self.review_store.saving
        return self.overlays.busy or any(job.busy for job in jobs)

    def layer(self, role: str) -> Any:
        return self.overlays.find(role)

    def open(self, path: str | Path) -> None:
        """A slide or a result folder. If it cannot be read, what is open stays."""
        self.review_store.wait_for_disk()
        self.enter(prepare(path))

    def enter(self, prepared: Prepared) -> None:
        """The slide and what says most about it show at once, and the hidden layers follow."""
        self._leave()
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
        if seen and (seen[-1].rgb or self.document is None) and can_read(seen[-1].source.path):
            return Path(seen[-1].source.path)
        return None

    def open_picture_in_view(self) -> None:
        """What is seen must be what is analysed. The user's layer stays, under the new one."""
        self._sync()
        if path := self.picture_in_view:
            self.open(path)

    def close_slide(self) -> None:
        self._leave()
        self._close_all_but(None)

    def choose_model(self, folder: Path) -> None:
        self.model = folder
        self.model_chosen.emit()

    def choose_runtime(self, options: Mapping[str, Any]) -> None:
        """Keep the device and the weights, if they are among these, for rescoring."""
        self.runtime |= {name: options[name] for name in ("device", "weights") if name in options}

    def request(self) -> dict[str, Any]:
        """What a workflow needs to know of the open slide, as its keyword arguments."""
        self._sync()
        self.painting.follow()
        document = self.overlays.require_document()
        info, tissue = document.info, self.painting.tissue_of(document)
        return {"slide": info.path, "slide_mpp": info.mpp, "tissue": tissue}

    def give_mpp(self, mpp: float | None) -> None:
        """The pixel size of a slide that has none. Patches laid without it no longer hold."""
        if self.document is None or self.document.info.mpp == mpp:
            return
        self.painting.follow()
        self.review_store.pin()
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
        if self.document is None or self.painting.catch_up():  # A stroke came just before it.
            return
        self.painting.patching.abandon()
        self.view.graphing.abandon()
        painting = self.painting.brush_in_hand  # Then the mask stays in view.
        self.review_store.take(result)
        self.overlays.keep_only(*overlays)
        self.overlays.show_only(TISSUE if painting else layers.first_shown(result))
        self.draw(overlays)
        self.changed.emit()

    def draw(self, overlays: dict[str, LayerData]) -> None:
        self.overlays.put(overlays)
        self.view.redraw_soon()

    def _inserted(self, layer: Any) -> None:
        if layer.source.parent:  # A copy of one of ours is the user's own.
            for key in layers.tag(self.document, ""):  # type: ignore[arg-type]
                layer.metadata.pop(key, None)
        self.review_store.watch(layer)
        self._layers_changed()

    def _layers_changed(self, _: object = None) -> None:
        self._settle_layers.start(0)

    def _sync(self) -> None:
        """Make the slide that was added last the open one."""
        tags = (tag_of(layer.metadata) for layer in reversed(self.viewer.layers))
        slides = [document for document, role in tags if role == SLIDE]
        newest = next((slide for slide in slides if slide is not self.document), None)
        if newest is None and (slides or self.document is None):
            if not slides:
                self.changed.emit()  # There may be a picture in view.
            return
        self._leave()
        self._close_all_but(newest)
        self._switch(newest, {})

    def _switch(self, document: Document | None, overlays: dict[str, LayerData]) -> None:
        """`overlays` are those that it does not have as layers yet."""
        self.invalidated.emit()
        self.overlays.switch(document)
        if document:
            self.viewer.layers.selection.active = self.layer(SLIDE)
            show_scale_bar(self.viewer, document.info)
            self.view.show_all()
            shown = self.overlays.shown
            self.draw(dict(sorted(overlays.items(), key=lambda entry: entry[0] != shown)))
            self.review_store.recall()
            self.painting.resume(document)
            model = document.result.model if document.result else None
            if model and model != self.model and model.exists():
                self.choose_model(model)
        self.changed.emit()

    def _pictures_on_top(self) -> list[Any]:
        """The user's own images that would cover the slide, bottom first."""
        stack = list(self.viewer.layers)
        ours = (n for n, layer in enumerate(stack) if tag_of(layer.metadata)[0])
        return [
            layer
            for layer in stack[next(ours, 0) :]
            if isinstance(layer, Image) and not tag_of(layer.metadata)[0]
        ]

    def _leave(self) -> None:
        """Take in whatever the user has just done to the open slide."""
        if self.layer(SLIDE):
            self.review_store.gather()
            self.leaving.emit()
        self.painting.follow()

    def _close_all_but(self, kept: Document | None) -> None:
        owners = {layer: tag_of(layer.metadata)[0] for layer in self.viewer.layers}
        unwanted = [layer for layer, owner in owners.items() if owner not in (None, kept)]
        self.overlays.remove(unwanted)
        for owner in {owners[layer] for layer in unwanted}:
            if owner:
                self.painting.set_aside(owner)
                owner.slide.close()
                owner.take(None)
