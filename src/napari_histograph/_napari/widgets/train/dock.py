"""The Train widget: choose a cohort and a classifier; train it, or evaluate it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from magicgui.widgets import ComboBox
from superqt.utils import qdebounced

import napari_histograph as api
from napari_histograph._napari.widgets.common import parts
from napari_histograph._napari.widgets.common.forms import Advanced, PathField, form, show_default
from napari_histograph._napari.widgets.common.jobs import JobBar, duration
from napari_histograph._napari.widgets.common.parts import Dock, Legend, TextLabel, column, row
from napari_histograph._napari.widgets.train.cohort_panel import CohortPanel, require_patients
from napari_histograph._napari.widgets.train.curves import LEGEND, Curves
from napari_histograph._napari.widgets.train.evaluation_form import EvaluationForm
from napari_histograph._napari.widgets.train.evaluation_view import EvaluationView
from napari_histograph._napari.workspace import Workspace
from napari_histograph.errors import SettingsError, SlideError
from napari_histograph.progress import Epoch, Progress
from napari_histograph.settings import Settings, resolve

if TYPE_CHECKING:
    from napari_histograph.evaluation.comparison import Evaluation
    from napari_histograph.workflows.train import Trained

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
_PAUSE_MS = 800


class TrainWidget(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.workspace, self.cohort = Workspace.of(napari_viewer), CohortPanel()
        self.classifier = ComboBox(
            label="Classifier", choices=list(CLASSIFIERS), tooltip="If in doubt, take DiffPool."
        )
        self.out = PathField("Save model in")
        self._form = form(self.classifier, self.out)
        self.advanced = Advanced(
            *("epochs", "learning_rate", "validation_share", "seed", "normal_class"),
            *("level", "tile_size", "start_from", "graph", "depth", "clusters", "overlap"),
            *("encoder", "mpp", "patch_size", "background", "stain", "device", "weights"),
        )
        self.options, self.evaluation = EvaluationForm(), EvaluationView()
        self.jobs, self.timing, self.duration = JobBar(), JobBar(), TextLabel()
        tip = "Make a model to classify slides with."
        self.train_button = self.jobs.button("Train", self._train, tip)
        tip = "Score it on patients that it never saw, in a report."
        self.evaluate_button = self.jobs.button("Evaluate", self._evaluate, tip)
        self.curves, self.scores, legend = Curves(), TextLabel(), Legend()
        legend.show_entries(LEGEND)
        self._plot = column(self.curves, legend)
        self._choices = column(
            *(self._form.native, self.advanced, self.options, self.duration, self.timing),
            row(self.train_button, self.evaluate_button),
        )
        self.fill(self.cohort, self._choices, self.jobs, self.scores, self._plot, self.evaluation)
        self._connect()
        self._show_defaults()

    def _connect(self) -> None:
        self._settle = qdebounced(self._estimate, _PAUSE_MS)
        self.cohort.chosen.connect(self._cohort_chosen)
        self.classifier.changed.connect(self._show_defaults)
        for field in (self.cohort, self.classifier, *self.advanced.fields):
            field.changed.connect(self._estimate_soon)
        self.jobs.busy_changed.connect(self._lock)
        self.jobs.runner.epoch_ended.connect(self._add_epoch)
        self.evaluation.chosen.connect(self._open)

    def _lock(self, busy: bool) -> None:
        self._choices.setEnabled(not busy)
        self.cohort.lock(busy)

    def _forget(self) -> None:
        """Scores that stayed under another cohort or classifier would be taken for its own."""
        self.curves.restart()
        self.scores.setText("")
        self.jobs.say("")
        self._plot.hide()
        self.evaluation.hide()

    def _show_defaults(self) -> None:
        self._forget()
        defaults = resolve(Settings, **CLASSIFIERS[self.classifier.value])
        hidden = {*defaults.unused, "weights" if defaults.votes else "start_from"}
        hidden -= {"weights"} if defaults.pretrained else set()
        for field in self.advanced.fields:
            show_default(field, getattr(defaults, field.name))
            field.visible = field.name not in hidden

    def _cohort_chosen(self) -> None:
        self._forget()
        if source := self.cohort.source:
            self.out.suggest(source.parent / f"{source.stem}-model")
            self.options.out.suggest(source.parent / f"{source.stem}-evaluation")

    def _estimate_soon(self) -> None:
        self.timing.abandon()
        self.duration.setText("")
        self._settle()

    def _estimate(self) -> None:
        classifier = CLASSIFIERS[self.classifier.value]
        if not (self.cohort.source and resolve(Settings, **classifier).votes):
            return
        if self.cohort.checking.busy:  # It would slow the trial down, and lengthen the estimate.
            self._settle()
            return
        arguments = self.advanced.options() | classifier | self.cohort.arguments()
        self.timing.start(
            lambda progress: api.estimate(progress=progress, **arguments),
            lambda seconds: self.duration.setText(f"Training will take about {duration(seconds)}."),
        )

    def _train(self, overwrite: bool = False) -> None:
        arguments = self._cohort() | self.advanced.options() | CLASSIFIERS[self.classifier.value]
        arguments["out"] = self.out.require("Choose a folder to save the model in.")
        job = self._job("train", arguments, overwrite)
        self.jobs.start(job, self._trained, replace=self._train)

    def _evaluate(self, overwrite: bool = False) -> None:
        classifier = CLASSIFIERS[self.classifier.value]
        arguments = self._cohort() | self.options.arguments(classifier, self.advanced.options())
        job = self._job("evaluate", arguments, overwrite)
        self.jobs.start(job, self._evaluated, replace=self._evaluate)

    def _cohort(self) -> dict[str, Any]:
        if self.cohort.source is None:
            raise SettingsError("Choose the slides first.")
        return self.cohort.arguments()

    def _job(self, verb: str, arguments: dict[str, Any], overwrite: bool) -> Callable[..., Any]:
        def work(progress: Progress) -> object:
            require_patients(arguments)
            return getattr(api, verb)(overwrite=overwrite, progress=progress, **arguments)

        self._settle.cancel()
        self.timing.abandon()
        self._forget()
        return work

    def _add_epoch(self, epoch: Epoch) -> None:
        self.jobs.cancel_button.setText("Stop, keep best")
        self._plot.show()
        self.curves.add_epoch(epoch)
        self.scores.setText(epoch.summary())

    def _trained(self, trained: "Trained") -> None:
        lines = [*trained.card.summary(), *trained.warnings, f"Saved in {trained.folder}"]
        self.scores.setText("\n".join(lines))
        self.jobs.say("Done. The model is now chosen in Classify and Review.")
        self._show_failures(trained.failures)
        parts.scroll_to(self._plot)
        if trained.card.at_chance:
            self.jobs.say("The model is no better than chance, so it was not chosen.", problem=True)
        else:
            self.workspace.state.choose_model(trained.folder)

    def _evaluated(self, evaluation: "Evaluation") -> None:
        self._show_failures(evaluation.failures)
        self.evaluation.show_evaluation(evaluation)

    def _show_failures(self, failures: Sequence[SlideError]) -> None:
        if failures:
            self.cohort.show_lines([f"Left out: {failure}" for failure in failures])
            self.jobs.say(f"Slides left out: {len(failures)}. See above.", problem=True)

    def _open(self, path: Path) -> None:
        self.jobs.say("")
        self.jobs.attempt(self.workspace.open, path)
