"""Choose a folder of results, and classify a folder of slides into it in the background."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from magicgui.widgets import FileEdit
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QPlainTextEdit, QWidget

import napari_histograph as api
from napari_histograph._napari.state.workspace import Workspace
from napari_histograph._napari.widgets.common.forms import (
    Advanced,
    Suggestion,
    folder_field,
    form,
    path_of,
)
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.parts import Folding, button, lay_out, pause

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

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.jobs = workspace, JobBar()
        self.slides = folder_field("Slides folder", hint="to classify")
        self.model = folder_field("Model", hint="a folder from Train")
        tip = "A folder of results to review, or a new one to classify into."
        self.results = folder_field("Results", tip, "new, or to go on with")
        self.sheet = FileEdit(
            label="Patients sheet",
            tooltip="With a column each for the slide and its patient, for the reviewed labels.",
            nullable=True,
        )
        self.sheet.line_edit.native.setPlaceholderText("optional")
        self._form = form(self.slides, self.sheet, self.model, self.results)
        self.advanced = Advanced("slide_mpp", "model_mpp", "device", "weights")
        self.start_button = button("Classify the folder", self._start)
        self.folding = Folding("Folders", self._form.native, self.advanced, self.start_button)
        self.folding.set_open(True)
        self.problems = QPlainTextEdit(readOnly=True)
        self.problems.setFixedHeight(60)
        self.problems.hide()
        lay_out(self, self.folding, self.jobs, self.problems)

        self._suggestion = Suggestion(self.results)
        self._failures: list[str] = []
        self._settle, self._poll = pause(self, self._chosen), QTimer(self)
        self._poll.timeout.connect(self.grown)
        self.slides.changed.connect(self._suggest)
        self.results.changed.connect(self._choose_soon)
        self.jobs.busy_changed.connect(self._lock)
        workspace.model_chosen.connect(self._take_model)
        self._take_model()

    @property
    def folder(self) -> Path | None:
        path = path_of(self.results)
        return path and path.absolute()

    def choose(self, results: Path) -> None:
        self.results.line_edit.value = str(results)
        self._settle.stop()
        self._chosen()

    def show_problems(self, problems: list[str]) -> None:
        self.problems.setPlainText("\n".join([*self._failures, *problems]))
        self.problems.setVisible(bool(self._failures or problems))

    def _choose_soon(self) -> None:
        self._settle.start(_PAUSE_MS)

    def _chosen(self) -> None:
        self._failures = []
        self.replaced.emit()

    def _take_model(self) -> None:
        if not self.jobs.busy:
            self.model.line_edit.value = str(self.workspace.model or "")

    def _suggest(self) -> None:
        if slides := path_of(self.slides):
            self._suggestion.offer(slides.parent / f"{slides.name}-results")

    def _lock(self, busy: bool) -> None:
        for part in (self._form.native, self.advanced, self.start_button):
            part.setEnabled(not busy)
        if busy:
            self._poll.start(_POLL_MS)
        elif self._poll.isActive():
            self._poll.stop()
            self.replaced.emit()

    def _start(self, overwrite: bool = False) -> None:
        model, slides, out = path_of(self.model), path_of(self.slides), self.folder
        if not (model and slides and out):
            self.jobs.say("Choose the slides, a model, and a folder for the results.", problem=True)
            return
        options, sources = self.advanced.options(), [slides, *filter(None, [path_of(self.sheet)])]
        self.workspace.choose_runtime(options)
        self._settle.stop()
        self._chosen()
        self.jobs.start(
            lambda progress: api.predict(
                model, sources, out, overwrite=overwrite, progress=progress, **options
            ),
            self._finished,
            replace=partial(self._start, overwrite=True),
        )

    def _finished(self, done: "Predicted") -> None:
        self._failures = [f"Not classified: {failure}" for failure in done.failures]
        self._failures += done.warnings
        self.show_problems([])
