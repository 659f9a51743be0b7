"""Choose a folder of results, and classify a folder of slides into it in the background."""

from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QPlainTextEdit, QWidget
from superqt.utils import qdebounced

import napari_histograph as api
from napari_histograph._napari.state.state import State
from napari_histograph._napari.widgets.common.forms import Advanced, ModelField, PathField, form
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.parts import Folding, button, lay_out

if TYPE_CHECKING:
    from napari_histograph.workflows.predict import Predicted

_PAUSE_MS, _POLL_MS = 300, 1000


class BatchPanel(QWidget):
    """
    Signals:
        replaced: the folder, or anything in it, may be another.
        grown: it may hold more results.
    """

    replaced = Signal()
    grown = Signal()

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state, self.jobs = state, JobBar()
        self.slides = PathField("Slides folder", hint="to classify")
        self.model = ModelField(state)
        tip = "A folder of results to review, or a new one to classify into."
        self.results = PathField("Results", "new, or to go on with", tooltip=tip)
        tip = "With a column each for the slide and its patient, for the reviewed labels."
        self.sheet = PathField("Patients sheet", "optional", "All (*)", tooltip=tip)
        self._form = form(self.slides, self.sheet, self.model, self.results)
        self.advanced = Advanced("slide_mpp", "model_mpp", "device", "weights")
        self.start_button = button("Classify the folder", self._start)
        self.folding = Folding("Folders", self._form.native, self.advanced, self.start_button)
        self.folding.set_open(True)
        self.problems = QPlainTextEdit(readOnly=True)
        self.problems.setFixedHeight(60)
        self.problems.hide()
        lay_out(self, self.folding, self.jobs, self.problems)

        self._failures: list[str] = []
        self._settle, self._poll = qdebounced(self._chosen, _PAUSE_MS), QTimer(self)
        self._poll.timeout.connect(self.grown)
        self.slides.changed.connect(self._suggest)
        self.results.changed.connect(self._settle)
        self.jobs.busy_changed.connect(self._lock)
        state.model_chosen.connect(self._take_model)
        self._take_model()

    @property
    def folder(self) -> Path | None:
        return self.results.path and self.results.path.absolute()

    def choose(self, results: Path) -> None:
        self.results.line_edit.value = str(results)
        self._chosen()

    def show_problems(self, problems: list[str]) -> None:
        self.problems.setPlainText("\n".join([*self._failures, *problems]))
        self.problems.setVisible(bool(self._failures or problems))

    def _chosen(self) -> None:
        self._settle.cancel()
        self._failures = []
        self.replaced.emit()

    def _take_model(self) -> None:
        if not self.jobs.busy:
            self.model.follow()

    def _suggest(self) -> None:
        if slides := self.slides.path:
            self.results.suggest(slides.parent / f"{slides.name}-results")

    def _lock(self, busy: bool) -> None:
        for part in (self._form.native, self.advanced, self.start_button):
            part.setEnabled(not busy)
        if busy:
            self._poll.start(_POLL_MS)
        elif self._poll.isActive():
            self._poll.stop()
            self.replaced.emit()

    def _start(self, overwrite: bool = False) -> None:
        model, slides, out = self.model.path, self.slides.path, self.folder
        if not (model and slides and out):
            self.jobs.say("Choose the slides, a model, and a folder for the results.", problem=True)
            return
        options, sources = self.advanced.options(), [slides, *filter(None, [self.sheet.path])]
        self.state.choose_runtime(options)
        self._chosen()
        self.jobs.start(
            lambda progress: api.predict(
                model, sources, out, overwrite=overwrite, progress=progress, **options
            ),
            self._finished,
            replace=self._start,
        )

    def _finished(self, done: "Predicted") -> None:
        self._failures = [f"Not classified: {failure}" for failure in done.failures]
        self._failures += done.warnings
        self.show_problems([])
