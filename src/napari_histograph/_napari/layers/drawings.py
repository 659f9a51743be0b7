"""Shows the slide's annotations, and tells the state what the user draws."""

from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from napari.layers import Points, Shapes
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QApplication
from superqt.utils import qdebounced

from napari_histograph._napari.layers.outlines import annotation_layers, drawn_on, shape_keys
from napari_histograph._napari.layers.overlays import Overlays
from napari_histograph._napari.layers.placement import at_points
from napari_histograph._napari.layers.tags import DRAWING, SLIDE, is_foreign_drawing, tag, tag_of
from napari_histograph._napari.state.state import State
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers.layer import annotations_key

_PAUSE_MS, _USERS = 300, "users:"


class Drawings(QObject):
    def __init__(self, state: State, overlays: Overlays, viewer: Any) -> None:
        super().__init__(overlays)
        self._state, self._overlays, self._viewer = state, overlays, viewer
        self._earlier: set[bytes] = set()  # Shapes on the user's layers that are not this slide's.
        self._outlined: tuple[Annotation, ...] = ()
        self._settle = qdebounced(self.gather, _PAUSE_MS)
        state.leaving.connect(self.gather)
        state.rescaling.connect(self._pin)
        state.opened.connect(self._opened)
        state.review_changed.connect(self._outline)
        # What was drawn in the last moment before a quit.
        viewer.layers.events.removing.connect(self._finish)
        QApplication.instance().aboutToQuit.connect(self._finish)
        for layer in viewer.layers:
            self.watch(layer)

    def layer_for(self, label: str) -> Any:
        """The one to draw a class on, which is added if need be."""
        document = self._state.require_document()
        own = (layer for layer, key in self._overlays if key.startswith(DRAWING))
        layer = next((layer for layer in own if layer.name == label), None)
        if layer is None:
            palette = colours.group_colours(document.annotations)
            colour = palette.get(label) or colours.outline_colour(len(palette))
            style = {"ndim": 2, "name": label, "face_color": "transparent", "opacity": 1.0}
            layer = Shapes(**style, edge_color=colours.css(colour), **at_points(document.info))
            layer.metadata.update(tag(document, DRAWING + uuid4().hex))
            self._viewer.add_layer(layer)
        layer.current_edge_width = 2 / self._viewer.scene.camera.zoom / layer.scale[0]
        return layer

    def watch(self, layer: Any) -> None:
        """What is drawn while a slide is open is saved with it, whoever's the layer is."""
        if tag_of(layer.metadata)[1] == SLIDE:
            self._earlier = _shapes(self._users_layers)
        elif isinstance(layer, Shapes | Points):
            layer.events.data.connect(self._settle)
            layer.events.name.connect(self._settle)
            if is_foreign_drawing(layer):
                self._settle()

    def gather(self) -> None:
        """Hand in what is on the layers that the user draws on."""
        self._settle.cancel()
        if (document := self._state.document) and self._overlays.find(SLIDE):
            drawn = {
                key: drawn_on(layer, document.info)
                for layer, key in self._overlays
                if key.startswith(DRAWING)
            } | {
                f"{_USERS}{layer.unique_id}": drawn_on(layer, document.info, self._earlier)
                for layer in self._users_layers
            }
            if any(document.drawn.get(key, []) != drawn[key] for key in drawn):
                self._state.annotate(document.review.annotations, document.drawn | drawn)

    def remove(self, group: str) -> None:
        self.gather()
        document = self._state.require_document()
        emptied = [
            key for key, drawn in document.drawn.items() if drawn and drawn[0].group == group
        ]
        self._overlays.drop(annotations_key(group), *emptied)
        self._earlier |= _shapes(layer for layer in self._users_layers if layer.name == group)
        self._state.annotate(
            tuple(each for each in document.review.annotations if each.group != group),
            {key: drawn for key, drawn in document.drawn.items() if key not in emptied},
        )

    def _pin(self) -> None:
        """The user's own layers will not follow the slide to another scale."""
        self.gather()
        document = self._state.require_document()
        self._earlier = _shapes(self._users_layers)
        ours = {key: drawn for key, drawn in document.drawn.items() if key.startswith(DRAWING)}
        if own := [a for key, drawn in document.drawn.items() if key not in ours for a in drawn]:
            self._state.annotate((*document.review.annotations, *own), ours)

    def _opened(self) -> None:
        """A slide opens with the layers of its annotations."""
        self._outlined = self._state.document.review.annotations if self._state.document else ()

    def _outline(self) -> None:
        document = self._state.require_document()
        if document.review.annotations is not self._outlined:
            self._outlined = document.review.annotations
            self._overlays.put(annotation_layers(document.info, self._outlined))

    @property
    def _users_layers(self) -> list[Any]:
        """Not what a file or another plugin's widget gave, nor a copy: nobody drew those here."""
        return [
            layer
            for layer in self._viewer.layers
            if is_foreign_drawing(layer)
            and not (layer.source.path or layer.source.widget or layer.source.parent)
        ]

    def _finish(self, _: object = None) -> None:
        self._settle.flush()


def _shapes(layers: Iterable[Any]) -> set[bytes]:
    return {key for layer in layers for key in shape_keys(layer)}
