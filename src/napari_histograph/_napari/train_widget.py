"""The Train widget: choose a cohort, read its check, train, watch and stop."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from magicgui.widgets import ComboBox, FileEdit, LineEdit
from qtpy.QtWidgets import QPlainTextEdit

import napari_histograph as api
from napari_histograph._napari.curves import LEGEND, Curves
from napari_histograph._napari.forms import (
    Advanced,
    form,
    path_of,
    setting_field,
    show_default,
    typed,
)
from napari_histograph._napari.jobs import JobBar, duration
from napari_histograph._napari.parts import Dock, Legend, TextLabel, button, column, pause
from napari_histograph._napari.workspace import Workspace
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.errors import CohortError
from napari_histograph.progress import Epoch, Progress
from napari_histograph.settings import Settings, resolve

if TYPE_CHECKING:
    import napari

    from napari_histograph.workflows.check import Check
    from napari_histograph.workflows.train import Trained

UNANSWERED, OWN_PATTERN = "Choose…", "File name, by my own pattern"
FROM_SHEET, FROM_SUBFOLDERS = "The sheet's patient column", "Subfolders: class/patient/slide"
PATIENTS: dict[str, dict[str, Any]] = {
    UNANSWERED: {},
    FROM_SHEET: {"patients": "sheet"},
    FROM_SUBFOLDERS: {"patients": "subfolders"},
    "File name, up to the first _": {"patient_pattern": "^[^_]+"},
    "File name, up to the first -": {"patient_pattern": "^[^-]+"},
    "TCGA barcode": {"patient_pattern": r"(?i)TCGA-\w\w-\w{4}"},
    OWN_PATTERN: {"patients": "pattern"},
    "Not known, or one slide each": {"patients": "none"},
}
CLASSIFIERS: dict[str, dict[str, Any]] = {
    "DiffPool": {},
    "HC-GCN, compact (for a laptop)": {"preset": "compact"},
    "HC-GCN": {"method": "hcgcn"},
    "Attention pooling (no graph)": {"method": "attention"},
    "The paper's DiffPool, H&E": {"preset": "gastric-he"},
    "The paper's DiffPool, SRS": {"preset": "gastric-srs"},
    "The paper's HC-GCN": {"preset": "breast"},
    "DenseNet-121, from ImageNet": {"method": "densenet121", "pretrained": True},
    "DenseNet-121": {"method": "densenet121"},
    "ShuffleNetV2": {"method": "shufflenetv2"},
    "AlexNet": {"method": "alexnet"},
    "MobileNetV2": {"method": "mobilenetv2"},
    "MobileNetV3": {"method": "mobilenetv3"},
}
_FOR_TILES = ("level", "tile_size", "normal_class", "start_from")
_FOR_GRAPHS = ("graph", "depth", "clusters", "overlap", "encoder")
_PAUSE_MS = 400


class TrainWidget(Dock):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.workspace, self.jobs, self.checking = Workspace.of(napari_viewer), JobBar(), JobBar()
        self.folder = FileEdit(
            mode="d",
            label="Slides folder",
            tooltip="With a subfolder for each class, unless you also give a label sheet.",
            nullable=True,
        )
        self.sheet = FileEdit(
            label="Label sheet",
            tooltip="With the columns slide, label, patient and, if needed, mpp.",
            filter="Sheets (*.csv *.tsv *.txt *.xlsx)",
            nullable=True,
        )
        self.sheet.line_edit.native.setPlaceholderText("optional")
        self.patients = ComboBox(
            label="Patients from",
            choices=list(PATIENTS),
            tooltip="A patient's slides are kept together, or the scores would be too high.",
        )
        self.pattern = LineEdit(
            label="Pattern", tooltip="A regular expression, such as ^S\\d+-\\d+"
        )
        self.slide_mpp = setting_field("slide_mpp")
        self.classifier = ComboBox(label="Classifier", choices=list(CLASSIFIERS))
        self.out = FileEdit(mode="d", label="Save model in", nullable=True)
        self._form = form(
            *(self.folder, self.sheet, self.patients, self.pattern),
            *(self.slide_mpp, self.classifier, self.out),
        )
        self.advanced = Advanced(
            *("epochs", "learning_rate", "validation_share", "seed", *_FOR_TILES, *_FOR_GRAPHS),
            *("mpp", "patch_size", "background", "stain", "device", "weights"),
        )
        self.report = QPlainTextEdit(readOnly=True, placeholderText="The cohort's check.")
        self.report.setFixedHeight(120)
        self.duration, self.timing = TextLabel(), JobBar()
        self.train_button = button("Train", self._train)
        self.curves, self.scores, legend = Curves(), TextLabel(), Legend()
        legend.show_entries(LEGEND)
        self._plot = column(self.curves, legend)
        self.fill(
            *(
                self._form.native,
                self.report,
                self.checking,
                self.duration,
                self.timing,
                self.train_button,
            ),
            *(self.jobs, self._plot, self.scores, self.advanced),
        )
        self._plot.hide()
        self.pattern.hide()
        self._suggested_out: Path | None = None
        self._connect()
        self._show_defaults()

    def _connect(self) -> None:
        self._settle, self._settle_timing = pause(self, self._check), pause(self, self._estimate)
        for field in (self.folder, self.sheet):
            field.changed.connect(self._cohort_changed)
        for field in (self.patients, self.pattern, self.slide_mpp):
            field.changed.connect(self._check_soon)
        self.classifier.changed.connect(self._show_defaults)
        for field in (self.classifier, *self.advanced.fields):
            field.changed.connect(self._estimate_soon)
        self.jobs.busy_changed.connect(self._lock)
        self.jobs.runner.epoch_ended.connect(self._add_epoch)

    def _lock(self, busy: bool) -> None:
        for part in (self.train_button, self._form.native, self.advanced):
            part.setEnabled(not busy)

    def _show_defaults(self) -> None:
        defaults = resolve(Settings, **CLASSIFIERS[self.classifier.value])
        for field in self.advanced.fields:
            show_default(field, getattr(defaults, field.name))
            field.visible = field.name not in (_FOR_GRAPHS if defaults.votes else _FOR_TILES)

    def _cohort_changed(self) -> None:
        source = path_of(self.sheet) or path_of(self.folder)
        if source and path_of(self.out) == self._suggested_out:
            self._suggested_out = source.parent / f"{source.stem}-model"
            self.out.line_edit.value = str(self._suggested_out)
        self._check_soon()

    def _check_soon(self) -> None:
        self.pattern.visible = self.patients.value == OWN_PATTERN
        self._settle.start(_PAUSE_MS)
        self._estimate_soon()

    def _estimate_soon(self) -> None:
        self.timing.abandon()
        self.duration.setText("")
        self._settle_timing.start(2 * _PAUSE_MS)

    def _estimate(self) -> None:
        arguments = self._arguments()
        if not (arguments and resolve(Settings, **CLASSIFIERS[self.classifier.value]).votes):
            return
        if self.checking.busy:  # It would slow the trial down, and lengthen the estimate.
            self._settle_timing.start(_PAUSE_MS)
            return
        self.timing.start(
            lambda progress: api.estimate(progress=progress, **arguments),
            lambda seconds: self.duration.setText(f"Training will take about {duration(seconds)}."),
        )

    def _arguments(self) -> dict[str, Any] | None:
        sheet, folder = path_of(self.sheet), path_of(self.folder)
        if not (sheet or folder):
            return None
        own = {"patient_pattern": self.pattern.value} if self.patients.value == OWN_PATTERN else {}
        return {
            "cohort": sheet or folder,
            "slides": folder if sheet else None,
            "slide_mpp": typed(self.slide_mpp),
            **self.advanced.options(),
            **CLASSIFIERS[self.classifier.value],
            **PATIENTS[self.patients.value],
            **own,
        }

    def _check(self) -> None:
        self.report.clear()
        if arguments := self._arguments():
            self.checking.start(lambda p: api.check(progress=p, **arguments), self._checked)

    def _checked(self, check: "Check") -> None:
        self.report.setPlainText("\n".join(check.summary()))
        if check.problems:
            self.checking.say(f"Problems: {len(check.problems)}. Read them above.", problem=True)
        if check.patients and self.patients.value == UNANSWERED:
            with self.patients.changed.blocked():
                self.patients.value = FROM_SHEET if path_of(self.sheet) else FROM_SUBFOLDERS

    def _train(self, overwrite: bool = False) -> None:
        arguments, out = self._arguments(), path_of(self.out)
        if arguments is None or out is None:
            self.jobs.say("Choose the slides, and a folder to save the model in.", problem=True)
            return
        unanswered = self.patients.value == UNANSWERED

        def work(progress: Progress) -> "Trained":
            if unanswered:
                _require_patients(arguments["cohort"], arguments["slides"])
            return api.train(out=out, overwrite=overwrite, progress=progress, **arguments)

        for timer, bar in (self._settle, self.checking), (self._settle_timing, self.timing):
            timer.stop()
            bar.abandon()
        self.curves.restart()
        self.scores.setText("")
        self.jobs.start(work, self._trained, replace=partial(self._train, overwrite=True))

    def _add_epoch(self, epoch: Epoch) -> None:
        self.jobs.cancel_button.setText("Stop, keep best")
        self._plot.show()
        self.curves.add_epoch(epoch)
        self.scores.setText(epoch.summary())

    def _trained(self, trained: "Trained") -> None:
        self.scores.setText("\n".join([*trained.card.summary(), f"Saved in {trained.folder}"]))
        if trained.failures:
            self.report.setPlainText("\n".join(f"Left out: {fault}" for fault in trained.failures))
            self.jobs.say(f"Slides left out: {len(trained.failures)}. See above.", problem=True)
        self.workspace.choose_model(trained.folder)


def _require_patients(cohort: Path, slides: Path | None) -> None:
    if not read_cohort(cohort, slides, Settings()).patients_known:
        raise CohortError(
            'Answer "Patients from" first. If one patient\'s slides are used both to train and '
            "to validate, the scores will be too high."
        )
