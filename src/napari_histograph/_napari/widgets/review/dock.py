"""The Review widget: work through a folder's results, and accept, override or defer each call."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QLineEdit

from napari_histograph._napari.io.opening import ask_for_slide
from napari_histograph._napari.widgets.common.annotations_panel import AnnotationsPanel
from napari_histograph._napari.widgets.common.evidence_panel import EvidencePanel
from napari_histograph._napari.widgets.common.export_panel import FolderExportPanel
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.keys import Keys
from napari_histograph._napari.widgets.common.parts import Folding, TextLabel, button, column, row
from napari_histograph._napari.widgets.common.slide_dock import AnalysingDock
from napari_histograph._napari.widgets.common.tools import Brushes, RegionButtons
from napari_histograph._napari.widgets.review.batch_panel import BatchPanel
from napari_histograph._napari.widgets.review.override import KEYS, OverrideButton
from napari_histograph._napari.widgets.review.slide_queue import SlideQueue
from napari_histograph._napari.widgets.review.worklist import WorklistTable
from napari_histograph.errors import MovedError, SettingsError
from napari_histograph.rendering.figure import NOTICE
from napari_histograph.results.review import Status
from napari_histograph.results.storage.worklist import Item, Worklist, worklist


class ReviewWidget(AnalysingDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        space = self.workspace
        self.batch, self.listing = BatchPanel(self.state), JobBar(quiet=True)
        self.worklist, self.count_label = WorklistTable(), TextLabel()
        self.queue = SlideQueue(self, space, self._not_opened)
        self.accept_button = button("Accept (A)", lambda: self._decide("accepted"))
        self.defer_button = button("Defer (D)", lambda: self._decide("deferred"))
        self.override_button, self.note = OverrideButton(), QLineEdit(placeholderText="Note (N)")
        self.locate_button = button("Locate the slide…", self._locate)
        self.evidence, self.annotations = EvidencePanel(space, self), AnnotationsPanel(space)
        self.brushes = Brushes(space, self.reset_painting)
        self.region = RegionButtons(space, self.jobs, self.rescore)
        self.whole_button = button("Classify the whole slide", lambda: self.rescore(region=None))
        self.export = FolderExportPanel(space, self._results)
        decisions = row(self.accept_button, self.override_button, self.defer_button)
        self._deciding = column(decisions, self.note)
        self._list = column(self.count_label, self.worklist, self.locate_button, self._deciding)
        correct = Folding("Correct", self.brushes, self.region, self.whole_button)
        # Above the evidence, which comes and goes with each stroke.
        self._slide = column(correct, self.evidence, self.annotations)
        self.exporting = Folding("Export", self.export)
        self.fill(
            *(self.batch, self.listing, self._list, self.jobs),
            *(self._slide, self.exporting, TextLabel(NOTICE)),
        )
        self.locate_button.hide()
        self._open: Path | None = None
        self._begun: Path | None = None
        self._connect()
        self.refresh()

    def _connect(self) -> None:
        self.batch.replaced.connect(lambda: self._list_results([]))
        self.batch.grown.connect(self._list_more)
        self.worklist.chosen.connect(self._go)
        self.note.editingFinished.connect(self._keep_note)
        self.note.returnPressed.connect(self.worklist.setFocus)
        self.override_button.chosen.connect(partial(self._decide, "overridden"))
        self.state.leaving.connect(self._keep_note)
        self.state.saving.busy_changed.connect(self._update_row)
        self.state.review_changed.connect(self._update_row)
        keys = {key: partial(self.override_button.choose, n) for n, key in enumerate(KEYS)}
        Keys.of(self.workspace).bind(
            self,
            {
                **keys,
                "A": self.accept_button.click,
                "D": self.defer_button.click,
                "N": self.note.setFocus,
                "PgDown": lambda: self._go(self.worklist.beside(1)),
                "PgUp": lambda: self._go(self.worklist.beside(-1)),
            },
        )

    def refresh(self) -> None:
        document = self.state.document
        folder = document.folder if document else None
        self._deciding.setEnabled(folder is not None)
        self._slide.setVisible(folder is not None)
        for part in (self._list, self.exporting):
            part.setVisible(bool(folder or self.worklist.items))
        self.whole_button.setVisible(bool(document and document.called and document.called.region))
        if document and folder and document.called and folder != self._open:
            call, decision = document.called.require_call(), document.review.decision
            self.note.setText(decision.note if decision else "")
            self.override_button.offer(call.classes)
            self.locate_button.hide()
        if folder != self._open:
            self._open = folder
            self.verticalScrollBar().setValue(0)
            self.worklist.point_at(folder)
            self._look_ahead()

    def _list_more(self) -> None:
        if not self.listing.busy:
            self._list_results(self.worklist.items)

    def _list_results(self, known: list[Item]) -> None:
        folder, skip = self.batch.folder, {item.folder for item in known}
        if folder is None or not folder.is_dir():
            self.listing.abandon()
            self._listed([], Worklist([], []))
        else:
            self.listing.start(lambda _: worklist(folder, skip=skip), partial(self._listed, known))

    def _listed(self, known: list[Item], found: Worklist) -> None:
        if found.items or not known:
            # Not `known`: a decision may have been made since.
            self.worklist.show_items([*(self.worklist.items if known else ()), *found.items])
            self.queue.expect([])
            self._update_row()
        if found.problems or not known:
            self.batch.show_problems(found.problems)
        self.worklist.point_at(self.worklist.current() or self._open)
        self.refresh()
        if self.worklist.items and self._begun != self.batch.folder:  # Once, and never again.
            self._begun = self.batch.folder
            self.batch.folding.set_open(False)
            first = self.worklist.current() or self.worklist.next_undecided()
            self._go(first or self.worklist.items[0].folder)
            self.worklist.setFocus()
        self._look_ahead()

    def _look_ahead(self) -> None:
        wanted = self.worklist.next_undecided(), self.worklist.beside(1)
        self.queue.expect(folder for folder in wanted if folder != self._open)

    def _go(self, folder: Path | None, moved: Path | None = None) -> None:
        if folder is None:
            return
        if not self.jobs.busy:
            self.jobs.say("")
        if folder != self._open or self.queue.busy:
            self.worklist.point_at(folder)
            self.queue.open(folder, moved)
        else:
            self.locate_button.hide()

    def _not_opened(self, error: Exception) -> None:
        """The list stays on the slide that failed, so no key decides on the one still in view."""
        self.jobs.show_error(error)
        if isinstance(error, MovedError):
            self.locate_button.show()

    def _locate(self) -> None:
        if moved := ask_for_slide(self, "Where is this slide now?"):
            self._go(self.worklist.current(), moved)

    def _decide(self, status: Status, label: str | None = None) -> None:
        def decide() -> None:
            if self.queue.busy or self.worklist.current() not in (None, self._open):
                raise SettingsError("That slide is not the one in view, so nothing was decided.")
            document = self.state.require_document()
            if document.awaits_call and status != "deferred" and not self.jobs.busy:
                self.rescore()  # The last try failed or was stopped. If this fails, it says why.
            self.state.decide(status, label, self.note.text().strip())
            self.worklist.setFocus()
            self._go(self.worklist.next_undecided() if self.worklist.current() else None)

        self.jobs.attempt(decide)

    def _keep_note(self) -> None:
        document = self.state.document
        if document and document.folder and document.folder == self._open:
            said = document.review.decision
            if (note := self.note.text().strip()) != (said.note if said else ""):
                self.jobs.attempt(self.state.decide, "noted", None, note)

    def _update_row(self) -> None:
        document = self.state.document
        if document and document.folder and document.called:
            call, decision = document.called.require_call(), document.review.decision
            self.worklist.update_item(Item(document.folder, document.info, call, decision))
        items = self.worklist.items
        done = sum(bool(item.decided and item.decision and item.decision.label) for item in items)
        deferred = sum(item.decided for item in items) - done
        self.count_label.setText(
            f"{done} of {len(items)} reviewed" + f", {deferred} deferred" * bool(deferred)
        )

    def _results(self) -> Path:
        if results := self.batch.folder or (self._open and self._open.parent):
            return results
        raise SettingsError("Choose a folder of results first.")
