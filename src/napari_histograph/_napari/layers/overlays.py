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

from napari_histograph._napari.layers import data as layers
from napari_histograph._napari.layers.data import SLIDE, Document, tag_of
from napari_histograph._napari.layers.placement import LayerData
from napari_histograph._napari.widgets.common.parts import pause
from napari_histograph.errors import SettingsError
from napari_histograph.rendering.names import REGION, SO_FAR, TISSUE

_BREATH_MS, _FULL_COLLECTION_EVERY = 15, 8
_FROZEN_BY_PYTHON = 1000  # Python 3.12 keeps a few hundred immortal objects there.
_KEPT = ("opacity", "name", "metadata", "units", "rgb", "visible", "vector_style")


class Overlays(QObject):
    """The layers of `document`, by role. `shown` is the role that was chosen to be seen.

    `added` gives each new layer and its role.
    """

    added = Signal(object, str)
    shown_changed = Signal()

    def __init__(self, owner: QObject, viewer: Any) -> None:
        super().__init__(owner)
        self._stack, self._camera = viewer.layers, viewer.scene.camera
        self._outdated: set[str] = set()  # Layers that still hold the last slide's data.
        self._waiting: dict[str, LayerData] = {}
        self._next, self._removals = pause(self, self._put_next), count(1)
        self.document: Document | None = None
        self.shown = self._shown_before = ""

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def __iter__(self) -> Iterator[tuple[Any, str]]:
        for layer in list(self._stack):
            document, role = tag_of(layer.metadata)
            if document is self.document and role and role != SLIDE:
                yield layer, role

    def __contains__(self, role: str) -> bool:
        return role in self._waiting or self.find(role) is not None

    def require_document(self) -> Document:
        if self.document is None:
            raise SettingsError("Open a slide first: drop one on the window.")
        return self.document

    def find(self, role: str) -> Any:
        tag = (self.document, role)
        return next((layer for layer in self._stack if tag_of(layer.metadata) == tag), None)

    def hand_over(self, document: Document, roles: Container[str]) -> None:
        """Hide the layers that the next slide can use, and make them its own.

        Filling a layer again takes a fraction of the time that removing and adding one does. The
        tissue is never handed over: its undo history would paint on the wrong slide.
        """
        if self.document and bool(self.document.info.mpp) == bool(document.info.mpp):
            for layer, role in self:
                if role in roles and role not in (TISSUE, REGION) and not layers.is_users(role):
                    if layer.visible:
                        layer.visible = False
                    layer.metadata.update(layers.tag(document, role))
                    self._outdated.add(role)

    def switch(self, document: Document | None) -> None:
        self.document, self._waiting = document, {}
        self.shown = layers.first_shown(document.result) if document and document.result else ""
        for layer, role in self:
            self._announce(layer, role)

    def put(self, found: dict[str, LayerData]) -> None:
        """Add these layers or update them. The first is there on return."""
        if not found:
            return
        self._waiting = found | self._waiting | found
        self._put_next()

    def keep_only(self, *roles: str) -> None:
        present = {role for _, role in self} | set(self._waiting)
        self.drop(*(role for role in present - set(roles) if not layers.is_users(role)))

    def drop(self, *roles: str) -> None:
        self._waiting = {role: data for role, data in self._waiting.items() if role not in roles}
        self.remove([layer for layer, role in self if role in roles])

    def remove(self, unwanted: list[Any]) -> None:
        """Together, because napari collects garbage after each batch."""
        if unwanted:
            with _quick_collection(next(self._removals)), self._stack.batched_update():
                for layer in reversed(unwanted):
                    self._stack.remove(layer)

    def show_only(self, shown: str) -> None:
        self.shown = shown
        for layer, role in self:
            visible = layers.is_shown(role, shown) and role not in self._outdated
            if layer.visible != visible and not layers.is_users(role):
                layer.visible = visible
        self.shown_changed.emit()

    def show_so_far(self, layer: LayerData | None) -> None:
        """An unfinished result hides the other overlays, until None takes it away."""
        if layer:
            if self.shown != SO_FAR:
                self._shown_before = self.shown
                self.show_only(SO_FAR)
            self.put({SO_FAR: layer})
        elif SO_FAR in self or self.shown == SO_FAR:
            self.drop(SO_FAR)
            self.show_only(self._shown_before if self.shown == SO_FAR else self.shown)

    def _put_next(self) -> None:
        if self._waiting and self.document and self.find(SLIDE):
            role = next(iter(self._waiting))
            ((data, style, kind),) = layers.tagged(
                self.document, {role: self._waiting.pop(role)}, self.shown
            )
            if layer := self.find(role):
                _update(layer, data, style)
                if role in self._outdated and style["visible"]:
                    layer.visible = True
            else:
                self._add(Layer.create(data, style, kind), role)
            self._outdated.discard(role)
            if self._waiting:
                self._next.start(_BREATH_MS)
                return
        self._waiting = {}

    def _add(self, layer: Any, role: str) -> None:
        active = self._stack.selection.active
        # Or points would learn of a new zoom in mid-insertion, and report rows that Qt lacks yet.
        for points in (other for other in self._stack if isinstance(other, Points)):
            points.scale_factor = 1 / self._camera.zoom
        lower = [other for other, own in self if layers.height(own) <= layers.height(role)]
        self._stack.insert(self._stack.index(lower[-1] if lower else self.find(SLIDE)) + 1, layer)
        self._stack.selection.active = active if layers.has_tools(active) else self.find(SLIDE)
        self._announce(layer, role)

    def _announce(self, layer: Any, role: str) -> None:
        if role not in (TISSUE, REGION) and not role.startswith(layers.DRAWING):
            layer.editable = False
        self.added.emit(layer, role)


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


def _update(layer: Any, data: Any, style: dict[str, Any]) -> None:
    """Far quicker than a new layer, and the user's opacity, brush and undo history stay."""
    if style["name"] == TISSUE and np.array_equal(layer.data != 0, data):
        return
    if isinstance(layer, Shapes):
        layer.data = data
        return
    # Hidden, it would colour the new vectors by the old ones' indices.
    wake = isinstance(layer, Vectors) and not layer.visible
    with layer.events.visible.blocker():
        if wake:
            layer.visible = True
        layer.data = data
        for name, value in style.items():
            placed = name in ("scale", "translate") and np.array_equal(getattr(layer, name), value)
            if not placed and name not in _KEPT:  # Each change draws the layer again.
                setattr(layer, name, value)
        if wake:
            layer.visible = False
