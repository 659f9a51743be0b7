"""The layers over the open slide, changed one at a time so that the window never stands still."""

import gc
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
from napari.layers import Layer, Points, Shapes, Vectors
from qtpy.QtCore import QObject, Signal
from superqt.utils import qdebounced

from napari_histograph._napari.layers import data, tags
from napari_histograph._napari.layers.placement import LayerData
from napari_histograph._napari.layers.tags import SLIDE, SO_FAR, is_users, tag_of
from napari_histograph._napari.state.document import Document
from napari_histograph._napari.state.runner import Runner
from napari_histograph._napari.state.state import State
from napari_histograph.rendering.layers import layers_of
from napari_histograph.rendering.layers.layer import REGION, TISSUE

_BREATH_MS, _FULL_COLLECTION_EVERY = 15, 8
_FROZEN_BY_PYTHON = 1000  # Python 3.12 keeps a few hundred immortal objects there.
_KEPT = ("opacity", "name", "metadata", "units", "rgb", "visible", "vector_style")


class Overlays(QObject):
    """Displays the state's result. `added` gives each new layer and its key."""

    added = Signal(object, str)

    def __init__(self, owner: QObject, state: State, viewer: Any) -> None:
        super().__init__(owner)
        self._state, self._stack, self._camera = state, viewer.layers, viewer.scene.camera
        self._outdated: set[str] = set()  # Layers that still hold another result's data.
        self._waiting: dict[str, LayerData] = {}
        self._next, self._removals = qdebounced(self._put_next, _BREATH_MS), count(1)
        self._shown_before = ""
        self.drawing = Runner(self)
        state.invalidated.connect(self.drawing.abandon)
        state.opened.connect(self._opened)
        state.result_changed.connect(self._draw_result)
        state.shown_changed.connect(self._show_chosen)

    @property
    def busy(self) -> bool:
        return bool(self._waiting) or self.drawing.busy

    def __iter__(self) -> Iterator[tuple[Any, str]]:
        for layer in list(self._stack):
            document, key = tag_of(layer.metadata)
            if document is self._state.document and key and key != SLIDE:
                yield layer, key

    def __contains__(self, key: str) -> bool:
        return key in self._waiting or self.find(key) is not None

    def find(self, key: str) -> Any:
        tag = (self._state.document, key)
        return next((layer for layer in self._stack if tag_of(layer.metadata) == tag), None)

    def hand_over(self, document: Document, keys: Container[str]) -> None:
        """Hide the layers that the next slide can use, and make them its own.

        Filling a layer again takes a fraction of the time that removing and adding one does. The
        tissue is never handed over: its undo history would paint on the wrong slide.
        """
        if (last := self._state.document) and bool(last.info.mpp) == bool(document.info.mpp):
            for layer, key in self:
                if key in keys and key not in (TISSUE, REGION) and not is_users(key):
                    if layer.visible:
                        layer.visible = False
                    layer.metadata.update(tags.tag(document, key))
                    self._outdated.add(key)

    def _opened(self) -> None:
        self._waiting = {}
        for layer, key in self:
            self._announce(layer, key)

    def _draw_result(self) -> None:
        """The mask follows at once, so that no stroke is lost. The rest is drawn on a thread."""
        result = self._state.result
        kept = layers_of(result) if result else {}
        painted = result and result.tissue.repainted and not result.call
        unwanted = {key for _, key in self} - {*kept, REGION if painted else ""}
        self._waiting = {key: layer for key, layer in self._waiting.items() if is_users(key)}
        self.drop(*(key for key in unwanted if not is_users(key)))
        self._outdated |= {key for _, key in self if not tags.is_shown(key, TISSUE)}
        self._show_chosen()
        if result:
            self.put({TISSUE: data.layer_data(kept[TISSUE])})
            self.drawing.start(lambda _: data.overlays(result, skip=TISSUE), self.put)

    def put(self, found: dict[str, LayerData]) -> None:
        """Add these layers or update them. The first is there on return."""
        if not found:
            return
        self._waiting = found | self._waiting | found
        self._put_next()

    def drop(self, *keys: str) -> None:
        self._waiting = {key: layer for key, layer in self._waiting.items() if key not in keys}
        self.remove([layer for layer, key in self if key in keys])

    def remove(self, unwanted: list[Any]) -> None:
        """Together, because napari collects garbage after each batch."""
        if unwanted:
            with _quick_collection(next(self._removals)), self._stack.batched_update():
                for layer in reversed(unwanted):
                    self._stack.remove(layer)

    def _show_chosen(self) -> None:
        for layer, key in self:
            visible = tags.is_shown(key, self._state.shown) and key not in self._outdated
            if layer.visible != visible and not is_users(key):
                layer.visible = visible

    def show_so_far(self, layer: LayerData | None) -> None:
        """An unfinished result hides the other overlays, until None takes it away."""
        state = self._state
        if layer:
            if state.shown != SO_FAR:
                self._shown_before = state.shown
                state.show(SO_FAR)
            self.put({SO_FAR: layer})
        elif SO_FAR in self or state.shown == SO_FAR:
            self.drop(SO_FAR)
            state.show(self._shown_before if state.shown == SO_FAR else state.shown)

    def _put_next(self) -> None:
        if self._waiting and (document := self._state.document) and self.find(SLIDE):
            key = next(iter(self._waiting))
            values, style, kind = tags.tagged(
                document, key, self._waiting.pop(key), self._state.shown
            )
            if layer := self.find(key):
                if key != TISSUE or not np.array_equal(layer.data != 0, values):
                    _update(layer, values, style)
                if key in self._outdated and style["visible"]:
                    layer.visible = True
            else:
                self._add(Layer.create(values, style, kind), key)
            self._outdated.discard(key)
            if self._waiting:
                self._next()
                return
        self._waiting = {}

    def _add(self, layer: Any, key: str) -> None:
        active = self._stack.selection.active
        # Or points would learn of a new zoom in mid-insertion, and report rows that Qt lacks yet.
        for points in (other for other in self._stack if isinstance(other, Points)):
            points.scale_factor = 1 / self._camera.zoom
        lower = [other for other, own in self if tags.height(own) <= tags.height(key)]
        self._stack.insert(self._stack.index(lower[-1] if lower else self.find(SLIDE)) + 1, layer)
        self._stack.selection.active = active if tags.has_tools(active) else self.find(SLIDE)
        self._announce(layer, key)

    def _announce(self, layer: Any, key: str) -> None:
        if key not in (TISSUE, REGION) and not key.startswith(tags.DRAWING):
            layer.editable = False
        self.added.emit(layer, key)


@contextmanager
def _quick_collection(number: int) -> Iterator[None]:
    """Pass over old objects for the moment that layers go: with torch loaded they take 0.4 s.

    Not if the host has frozen its own, which this would thaw; not on Windows, where some drivers
    crash unless textures are collected; and not every time, or closed slides would never be freed.
    """
    quick = sys.platform != "win32" and number % _FULL_COLLECTION_EVERY
    if quick := quick and gc.get_freeze_count() < _FROZEN_BY_PYTHON:
        gc.freeze()
    try:
        yield
    finally:
        if quick:
            gc.unfreeze()


def _update(layer: Any, values: Any, style: dict[str, Any]) -> None:
    """Far quicker than a new layer, and the user's opacity, brush and undo history stay."""
    if isinstance(layer, Shapes):
        layer.data = values
        return
    # Hidden, it would colour the new vectors by the old ones' indices.
    wake = isinstance(layer, Vectors) and not layer.visible
    with layer.events.visible.blocker():
        if wake:
            layer.visible = True
        layer.data = values
        for name, value in style.items():
            placed = name in ("scale", "translate") and np.array_equal(getattr(layer, name), value)
            if not placed and name not in _KEPT:  # Each change draws the layer again.
                setattr(layer, name, value)
        if wake:
            layer.visible = False
