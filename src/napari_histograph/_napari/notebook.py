"""What the user adds to the open slide: annotations, drawings, names, decisions and corrections.

For a slide that was opened from a result folder, each is saved there as it is made. For any other,
it is remembered while the window is open, and saved by Export.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from uuid import uuid4

from napari.layers import Shapes
from qtpy.QtCore import QObject, Signal

from napari_histograph._napari.layers import DRAWING, Document, is_foreign_drawing, tag
from napari_histograph._napari.outline_layers import annotation_layers, drawn_on
from napari_histograph._napari.overlays import Overlays
from napari_histograph._napari.parts import pause
from napari_histograph._napari.placement import at_points
from napari_histograph._napari.runner import Runner
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.errors import HistographError, SettingsError
from napari_histograph.exports import colours, names
from napari_histograph.result import Result
from napari_histograph.review import Decision, Status
from napari_histograph.storage import reviews
from napari_histograph.workflows.review import decide, save_revision

_PAUSE_MS = 300


class Notebook(QObject):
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
        self._annotations: dict[str, tuple[Annotation, ...]] = {}  # By slide.
        self._cluster_names: dict[str, dict[tuple[int, int], str]] = {}  # By model.
        self._settle = pause(self, self.gather)
        self._disk, self.saving = ThreadPoolExecutor(1, "disk"), Runner(self)
        self.saving.failed.connect(lambda error: self.failed.emit(str(error)))
        viewer.layers.events.inserted.connect(self._inserted)

    @property
    def _document(self) -> Document:
        return self._overlays.require_document()

    def recall(self) -> None:
        """Give a slide what was added to it earlier in this window, and draw its annotations."""
        document = self._document
        if not (document.folder or document.annotations):
            earlier = self._annotations.get(document.info.fingerprint, ())
            document.review = replace(document.review, annotations=earlier)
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
            self._adopt(layer)
            self._viewer.add_layer(layer)
        layer.current_edge_width = 2 / self._viewer.scene.camera.zoom / layer.scale[0]
        return layer

    def gather(self) -> None:
        """Bring the document up to date with the layers that the user draws on."""
        self._settle.stop()
        if document := self._overlays.document:
            drawn = {
                role: drawn_on(layer, document.info)
                for layer, role in self._overlays
                if role.startswith(DRAWING)
            }
            if any(document.drawn.get(role, []) != drawn[role] for role in drawn):
                document.drawn |= drawn
                self._keep(document.review.annotations)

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
        if folder := document.folder:
            self._save(
                lambda: reviews.save_annotations(folder, document.info, document.annotations)
            )
        else:
            self._annotations[document.info.fingerprint] = document.annotations
        self.changed.emit()

    def _save(self, write: Callable[[], None]) -> None:
        try:
            write()
        except HistographError as error:
            self.failed.emit(str(error))

    def _inserted(self, event: Any) -> None:
        """A layer that the user starts while reviewing is that slide's, and is saved with it."""
        document, layer = self._overlays.document, event.value
        if is_foreign_drawing(layer) and document and document.folder:
            self._adopt(layer)
            self._touched()

    def _adopt(self, layer: Any) -> None:
        layer.metadata.update(tag(self._document, f"{DRAWING} {uuid4().hex}"))
        layer.events.data.connect(self._touched)
        layer.events.name.connect(self._touched)

    def _touched(self, _: object = None) -> None:
        self._settle.start(_PAUSE_MS)


def _identity(annotation: Annotation) -> tuple[bytes, str]:
    return annotation.shape.wkb, annotation.group
