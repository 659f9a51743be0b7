"""What the user adds to the open slide: annotations, drawings, names, decisions and corrections.

For a slide that was opened from a result folder, each is saved there as it is made. Any other's
outlines are saved in the user's data folder.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from uuid import uuid4

from napari.layers import Points, Shapes
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QApplication

from napari_histograph._napari.layers.data import (
    DRAWING,
    SLIDE,
    Document,
    is_foreign_drawing,
    tag,
    tag_of,
)
from napari_histograph._napari.layers.outlines import annotation_layers, drawn_on, shape_keys
from napari_histograph._napari.layers.overlays import Overlays
from napari_histograph._napari.layers.placement import at_points
from napari_histograph._napari.state.runner import Runner
from napari_histograph._napari.widgets.common.parts import pause
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.errors import HistographError, SettingsError
from napari_histograph.rendering import colours, names
from napari_histograph.results.result import Result
from napari_histograph.results.review import Decision, Status
from napari_histograph.results.storage import reviews
from napari_histograph.results.storage.worklist import save_revision
from napari_histograph.workflows.review import decide

_PAUSE_MS, _USERS = 300, "user's"


class ReviewStore(QObject):
    """
    Signals:
        changed: the document's review has.
        failed: a change could not be saved, and why.
    """

    changed = Signal()
    failed = Signal(str)

    def __init__(self, owner: QObject, viewer: Any, overlays: Overlays) -> None:
        super().__init__(owner)
        self._viewer, self._overlays = viewer, overlays
        self._earlier: set[bytes] = set()  # Shapes on the user's layers that are not this slide's.
        self._cluster_names: dict[str, dict[tuple[int, int], str]] = {}  # By model.
        self._settle = pause(self, self.gather)
        self._disk, self.saving = ThreadPoolExecutor(1, "disk"), Runner(self)
        self.saving.failed.connect(lambda error: self.failed.emit(str(error)))
        # What was drawn in the last moment before a quit.
        viewer.layers.events.removing.connect(self._finish)
        QApplication.instance().aboutToQuit.connect(self._finish)
        for layer in viewer.layers:
            self.watch(layer)

    @property
    def _document(self) -> Document:
        return self._overlays.require_document()

    def recall(self) -> None:
        """Give a slide what was added to it earlier, and draw its annotations."""
        document = self._document
        if document.called:  # It may have been read ahead, before a cluster was named.
            self._name(self._cluster_names.get(document.called.require_call().model, {}))
        self._draw_annotations(skip=self._overlays)

    def take(self, result: Result) -> None:
        """A new result for the open slide."""
        document = self._document
        if result.call:
            known = self._cluster_names.get(result.call.model, {})
            same = document.called and document.called.require_call().model == result.call.model
            if not same:
                document.review = replace(document.review, cluster_names=dict(known))
        document.take(result)
        if document.folder and result.call:
            saved = self._disk.submit(save_revision, result, document.folder)
            self.saving.start(lambda _: saved.result(), lambda _: None)

    def wait_for_disk(self) -> None:
        """Until the corrections so far are saved. Safe on any thread."""
        self._disk.submit(int).result()

    def add(self, annotations: Sequence[Annotation]) -> None:
        """Those that are already there are not added again."""
        known = set(map(_identity, self._document.annotations))
        new = [annotation for annotation in annotations if _identity(annotation) not in known]
        self._keep((*self._document.review.annotations, *new))
        self._draw_annotations()

    def remove(self, group: str) -> None:
        self.gather()
        document = self._document
        emptied = [
            role for role, drawn in document.drawn.items() if drawn and drawn[0].group == group
        ]
        self._overlays.drop(names.annotations_name(group), *emptied)
        self._earlier |= self._shapes(layer for layer in self._users_layers if layer.name == group)
        for role in emptied:
            del document.drawn[role]
        self._keep(tuple(a for a in document.review.annotations if a.group != group))

    def drawing_layer(self, label: str) -> Any:
        """The one for a class, which is added if need be."""
        document = self._document
        own = (layer for layer, role in self._overlays if role.startswith(DRAWING))
        layer = next((layer for layer in own if layer.name == label), None)
        if layer is None:
            palette = colours.group_colours(document.annotations)
            colour = palette.get(label) or colours.outline_colour(len(palette))
            style = {"ndim": 2, "name": label, "face_color": "transparent", "opacity": 1.0}
            layer = Shapes(**style, edge_color=colours.css(colour), **at_points(document.info))
            layer.metadata.update(tag(document, f"{DRAWING} {uuid4().hex}"))
            self._viewer.add_layer(layer)
        layer.current_edge_width = 2 / self._viewer.scene.camera.zoom / layer.scale[0]
        return layer

    def gather(self) -> None:
        """Bring the document up to date with the layers that the user draws on."""
        self._settle.stop()
        if (document := self._overlays.document) and self._overlays.find(SLIDE):
            drawn = {
                role: drawn_on(layer, document.info)
                for layer, role in self._overlays
                if role.startswith(DRAWING)
            } | {
                f"{_USERS} {layer.unique_id}": drawn_on(layer, document.info, self._earlier)
                for layer in self._users_layers
            }
            if any(document.drawn.get(role, []) != drawn[role] for role in drawn):
                document.drawn |= drawn
                self._keep(document.review.annotations)

    def pin(self) -> None:
        """Before the slide changes its scale, which the user's own layers will not follow."""
        self.gather()
        document = self._document
        own = [document.drawn.pop(role) for role in list(document.drawn) if _USERS in role]
        self._disown()
        if any(own):
            self.add([annotation for drawn in own for annotation in drawn])

    def watch(self, layer: Any) -> None:
        """What is drawn while a slide is open is saved with it, whoever's the layer is."""
        if tag_of(layer.metadata)[1] == SLIDE:
            self._disown()
        elif isinstance(layer, Shapes | Points):
            layer.events.data.connect(self._touched)
            layer.events.name.connect(self._touched)
            if is_foreign_drawing(layer):
                self._touched()

    def name_cluster(self, level: int, cluster: int, name: str) -> None:
        document = self._document
        model = document.called.require_call().model if document.called else ""
        self._cluster_names.setdefault(model, {})[level, cluster] = name
        self._name({(level, cluster): name})
        if folder := document.folder:
            self._save(
                lambda: reviews.name_clusters(folder.parent, model, {(level, cluster): name})
            )

    def decide(self, status: Status, label: str | None, note: str) -> Decision:
        """It is on disk on return."""
        document = self._document
        if document.folder is None:
            raise SettingsError("Open a slide from the list first.")
        call = document.result.call if document.result else None
        if call is None and status not in ("noted", "deferred"):
            raise SettingsError("The call is being brought up to date. Decide when it shows.")
        decision = decide(document.folder, status, label, note=note, call=call)
        document.review = replace(document.review, decisions=(*document.review.decisions, decision))
        self.changed.emit()
        return decision

    def _draw_annotations(self, skip: Container[str] = ()) -> None:
        document = self._document
        self._overlays.put(annotation_layers(document.info, document.review.annotations, skip))

    def _name(self, clusters: Mapping[tuple[int, int], str]) -> None:
        review = self._document.review
        self._document.review = replace(review, cluster_names={**review.cluster_names, **clusters})

    def _keep(self, annotations: tuple[Annotation, ...]) -> None:
        document = self._document
        document.review = replace(document.review, annotations=annotations)
        folder = document.folder or reviews.outlines_folder(document.info)
        self._save(lambda: reviews.save_annotations(folder, document.info, document.annotations))
        self.changed.emit()

    def _save(self, write: Callable[[], None]) -> None:
        try:
            write()
        except HistographError as error:
            self.failed.emit(str(error))

    @property
    def _users_layers(self) -> list[Any]:
        """Not what a file or another plugin's widget gave, nor a copy: nobody drew those here."""
        return [
            layer
            for layer in self._viewer.layers
            if is_foreign_drawing(layer)
            and not (layer.source.path or layer.source.widget or layer.source.parent)
        ]

    def _shapes(self, layers: Iterable[Any]) -> set[bytes]:
        return {key for layer in layers for key in shape_keys(layer)}

    def _disown(self) -> None:
        self._earlier = self._shapes(self._users_layers)

    def _finish(self, _: object = None) -> None:
        if self._settle.isActive():
            self.gather()

    def _touched(self, _: object = None) -> None:
        self._settle.start(_PAUSE_MS)


def _identity(annotation: Annotation) -> tuple[bytes, str]:
    return annotation.shape.wkb, annotation.group
