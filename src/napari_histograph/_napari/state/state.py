"""The one owner of what a window holds. It knows no viewer, layer or widget."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_histograph._napari.state.document import Document
from napari_histograph._napari.state.runner import Runner
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.errors import HistographError, SettingsError
from napari_histograph.features.preprocessing import repaint
from napari_histograph.rendering.layers import main_layer
from napari_histograph.rendering.layers.layer import DISAGREEMENT, EDGES, TISSUE
from napari_histograph.results.result import Result
from napari_histograph.results.review import Status
from napari_histograph.results.storage import reviews
from napari_histograph.results.storage.worklist import save_revision
from napari_histograph.slides.tissue.detection import Mask, Tissue
from napari_histograph.workflows.review import decide


class State(QObject):
    """The open slide, its result and review, the chosen model, and the key of the layer shown.

    Widgets and layers call its methods and display what it signals. Each change to a review is
    saved as it is made: in the slide's result folder or, for outlines, the user's data folder.
    """

    leaving = Signal()  # The slide is about to close, so hand in any edits.
    rescaling = Signal()  # It is about to get another pixel size, so do the same.
    invalidated = Signal()  # The slide, its pixel size or its mask has changed: jobs are stale.
    superseded = Signal()  # An analysis is starting, so any other should give way.
    opened = Signal()
    rescaled = Signal()
    result_changed = Signal()
    changed = Signal()  # With `opened` and with `result_changed`.
    threshold_moved = Signal()
    call_outdated = Signal(object)  # By painting. It carries a list, for offers to rescore.
    review_changed = Signal()
    not_saved = Signal(object)
    shown_changed = Signal()
    model_chosen = Signal()

    def __init__(self, owner: QObject | None = None) -> None:
        super().__init__(owner)
        self.document: Document | None = None
        self.shown = ""
        self.model: Path | None = None
        self.runtime: dict[str, Any] = {}
        self._last_results_model: Path | None = None
        # What outlives a slide's closing: painting by fingerprint; by result folder, painting that
        # was left before its call came, and so was not saved; and clusters' names by model.
        self._painted: dict[str, Tissue] = {}
        self._unsaved: dict[Path | None, Mask] = {}
        self._cluster_names: dict[str, dict[tuple[int, int], str]] = {}
        self._disk, self.saving = ThreadPoolExecutor(1, "disk"), Runner(self, self.not_saved)
        self.opened.connect(self.changed)
        self.result_changed.connect(self.changed)

    @property
    def result(self) -> Result | None:
        return self.document.result if self.document else None

    def require_document(self) -> Document:
        if self.document is None:
            raise SettingsError("Open a slide first: drop one on the window.")
        return self.document

    def open(self, document: Document | None) -> None:
        self.invalidated.emit()
        self.document = document
        result = self.result
        self.shown = first_shown(result)
        if result:
            self.forget_painting()  # The mask that was saved replaces one remembered.
            if result.tissue.repainted:
                self._painted[result.slide.fingerprint] = result.tissue
            self._recall_cluster_names()  # It may have been read ahead, before one was named.
            if result.model and result.model != self._last_results_model and result.model.exists():
                self._last_results_model = result.model
                self.choose_model(result.model)
        self.opened.emit()

    def close(self, document: Document) -> None:
        if document.folder and document.awaits_call and document.result:
            self._unsaved[document.folder] = document.result.tissue.mask
        document.slide.close()
        document.take(None)

    def give_mpp(self, mpp: float | None) -> None:
        """The pixel size of a slide that has none. Patches laid without it no longer hold."""
        if (document := self.document) and document.info.mpp != mpp:
            self.rescaling.emit()
            self.invalidated.emit()
            document.info = document.info.model_copy(update={"mpp": mpp})
            self.take(None)
            self.rescaled.emit()

    def choose_model(self, folder: Path | None) -> None:
        """Choosing it again is news too: it may have been trained again."""
        self.model = folder
        self.model_chosen.emit()

    def choose_runtime(self, options: Mapping[str, Any]) -> None:
        """Keep the device and the weights, if they are among these, for rescoring."""
        self.runtime |= {name: options[name] for name in ("device", "weights") if name in options}

    def show(self, key: str) -> None:
        """An empty key is the slide alone."""
        self.shown = key
        self.shown_changed.emit()

    def request(self) -> dict[str, Any]:
        """What a workflow needs to know of the open slide, as its keyword arguments."""
        info = self.require_document().info
        tissue = self._painted.get(info.fingerprint)
        return {"slide": info.path, "slide_mpp": info.mpp, "tissue": tissue}

    def take(self, result: Result | None, shown: str = "") -> None:
        """A new result for the open slide. By default, what says most about it is shown."""
        document, earlier_model = self.require_document(), self._call_model
        document.take(result)
        if result and result.call:
            if result.call.model != earlier_model:
                document.review = replace(document.review, cluster_names={})
                self._recall_cluster_names()
            if document.folder:
                saved = self._disk.submit(save_revision, result, document.folder)
                self.saving.start(lambda _: saved.result(), lambda _: None)
        self.shown = shown or first_shown(result)
        self.result_changed.emit()

    def keep_features(self, result: Result, described: Result) -> None:
        """Those that were read for a result, unless it has been replaced meanwhile."""
        if self.document and self.result is result:
            self.document.result = described

    def move_threshold(self, threshold: float) -> None:
        """For the view and its export. A model always builds the graph that it was trained on."""
        if self.document and (result := self.result) and result.graph:
            self.document.result = replace(result, graph=replace(result.graph, threshold=threshold))
            self.threshold_moved.emit()
            self.show(EDGES)

    def paint(self, mask: Mask, rescore: bool = True) -> None:
        """Lay the patches on another mask. The call goes, until it has been rescored."""
        if self.document and (result := self.result):
            self.invalidated.emit()
            self.document.result = result = repaint(result, mask)
            self._painted[result.slide.fingerprint], self.shown = result.tissue, TISSUE
            self.result_changed.emit()
            offers: list[Callable[[], None]] = []
            self.call_outdated.emit(offers)
            if rescore and offers:
                offers[0]()

    def forget_painting(self) -> None:
        self._painted.pop(self.require_document().info.fingerprint, None)

    def resume_painting(self) -> Mask | None:
        """Any that was left unsaved when this slide was last open."""
        return self._unsaved.pop(self.require_document().folder, None)

    def add_annotations(self, annotations: Sequence[Annotation]) -> None:
        """Those that are already there are not added again."""
        document = self.require_document()
        known = {(each.shape.wkb, each.group) for each in document.annotations}
        new = [each for each in annotations if (each.shape.wkb, each.group) not in known]
        self.annotate((*document.review.annotations, *new), document.drawn)

    def annotate(self, fixed: tuple[Annotation, ...], drawn: dict[str, list[Annotation]]) -> None:
        """Replace the outlines: those that cannot be edited, and those on the user's layers."""
        document = self.require_document()
        document.review, document.drawn = replace(document.review, annotations=fixed), drawn
        folder = document.folder or reviews.outlines_folder(document.info)
        self._save(reviews.save_annotations, folder, document.info, document.annotations)
        self.review_changed.emit()

    def name_cluster(self, level: int, cluster: int, name: str) -> None:
        named, model = {(level, cluster): name}, self._call_model
        self._cluster_names.setdefault(model, {}).update(named)
        self._recall_cluster_names()
        if folder := self.require_document().folder:
            self._save(reviews.name_clusters, folder.parent, model, named)

    def decide(self, status: Status, label: str | None, note: str) -> None:
        """It is on disk on return."""
        document, call = self.require_document(), self.result.call if self.result else None
        if document.folder is None:
            raise SettingsError("Open a slide from the list first.")
        if call is None and status not in ("noted", "deferred"):
            raise SettingsError("The call is being brought up to date. Decide when it shows.")
        decision = decide(document.folder, status, label, note=note, call=call)
        document.review = replace(document.review, decisions=(*document.review.decisions, decision))
        self.review_changed.emit()

    def wait_for_disk(self) -> None:
        """Until the corrections so far are saved. Safe on any thread."""
        self._disk.submit(int).result()

    @property
    def _call_model(self) -> str:
        called = self.require_document().called
        return called.require_call().model if called else ""

    def _recall_cluster_names(self) -> None:
        document, known = self.require_document(), self._cluster_names.get(self._call_model, {})
        names = {**document.review.cluster_names, **known}
        document.review = replace(document.review, cluster_names=names)

    def _save(self, write: Callable[..., None], *arguments: object) -> None:
        try:
            write(*arguments)
        except HistographError as error:
            self.not_saved.emit(error)


def first_shown(result: Result | None) -> str:
    if result is None:
        return ""
    if result.second:
        return DISAGREEMENT
    return EDGES if result.graph and not result.call else main_layer(result).key
