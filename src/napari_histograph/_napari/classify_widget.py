"""The Classify widget: choose a model, read the call, see why, and export."""

from functools import partial
from typing import TYPE_CHECKING, Any

from magicgui.widgets import FileEdit
from qtpy.QtWidgets import QComboBox

import napari_histograph as api
from napari_histograph._napari import layers
from napari_histograph._napari.forms import Advanced, form, path_of, setting_field, typed
from napari_histograph._napari.gallery import ClusterGallery
from napari_histograph._napari.jobs import JobBar
from napari_histograph._napari.parts import Legend, TextLabel, button, column
from napari_histograph._napari.region import RegionButtons
from napari_histograph._napari.slide_dock import SlideDock
from napari_histograph._napari.tally import Tally
from napari_histograph._napari.verdict import Verdict
from napari_histograph.errors import HistographError
from napari_histograph.exports import names
from napari_histograph.exports.legends import legend
from napari_histograph.result import Region
from napari_histograph.storage.card import read_card
from napari_histograph.workflows.export import export_all

if TYPE_CHECKING:
    import napari

_SLIDE_ALONE = "The slide alone"


class ClassifyWidget(SlideDock):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        self.model = FileEdit(mode="d", label="Model", nullable=True)
        self.model_mpp = setting_field("model_mpp")
        self.folder = FileEdit(mode="d", label="Export to", nullable=True)
        self._forms = form(self.model, self.slide_mpp, self.model_mpp), form(self.folder)
        self.about, self.verdict, self.legend = TextLabel(), Verdict(), Legend()
        self.classify_button = button("Classify", self._classify)
        self.region = RegionButtons(
            self.workspace, lambda: self.attempt(lambda: self._classify(self.region.take()))
        )
        self.export_button, self.exporting = button("Export", self._export), JobBar()
        self.shown, self.gallery = QComboBox(), ClusterGallery(self.workspace)
        self.tally, self.stale = Tally(self.workspace), TextLabel()
        self.stale.set_problem(True)
        self.advanced = Advanced("device", "weights")
        self._outcome = column(
            *(self.stale, self.verdict, self.shown, self.legend, self.gallery, self.tally),
            *(self._forms[1].native, self.export_button, self.exporting),
        )
        self.fill(
            *(self._forms[0].native, self.about, self.classify_button, self.region, self.jobs),
            *(self._outcome, self.advanced, TextLabel(names.NOTICE)),
        )
        self.model.changed.connect(self._describe_model)
        self.shown.currentTextChanged.connect(self._show)
        self.workspace.model_chosen.connect(self._take_model)
        self.exporting.busy_changed.connect(self.export_button.setDisabled)
        self._take_model()
        self.refresh()

    def refresh(self) -> None:
        super().refresh()
        result = self.workspace.result
        call = result.call if result else None
        self.region.setEnabled(self.workspace.document is not None)
        self._outcome.setVisible(call is not None)
        self.verdict.show_call(call)
        self.tally.refresh()
        self._warn_if_stale()
        if not self.exporting.busy:
            self.exporting.say("")
        self.shown.blockSignals(True)
        self.shown.clear()
        self.shown.addItem(_SLIDE_ALONE)
        if result and call and result.explanation:
            for label in call.classes:
                self.shown.addItem(names.evidence_name(label))
            for level in range(1, result.explanation.clusters.shape[1] + 1):
                self.shown.addItem(names.clusters_name(level), level)
            self.shown.addItems([names.EDGES, names.PATCHES])
        if result and call:
            self.shown.addItems([names.votes_name(level) for level in range(len(result.ballots))])
            self.shown.setCurrentText(layers.first_shown(result))
        elif result and result.tissue.repainted and not self.jobs.busy:
            self.jobs.say("The tissue was repainted. Classify to get the call for it.")
        self.shown.blockSignals(False)
        self._explain()

    def run_demo(self, method: str) -> None:
        """Train on the synthetic cohort, then classify the open slide with that model."""

        def trained(demos: list[Any]) -> None:
            self.workspace.choose_model(demos[0].model)
            self._classify()

        self.workspace.request()  # Noticed later, the new slide would cancel the job.
        self.jobs.start(lambda progress: api.demo(methods=[method], progress=progress), trained)

    def _take_model(self) -> None:
        self.model.line_edit.value = str(self.workspace.model or "")
        self._describe_model()

    def _describe_model(self) -> None:
        self.jobs.abandon()
        self.model_mpp.value = ""  # It was a fact about the last model.
        try:
            card = read_card(folder) if (folder := path_of(self.model)) else None
            self.about.setText("\n".join(card.summary()) if card else "Choose a folder from Train.")
        except HistographError as error:
            card = None
            self.about.setText(str(error))
        self.model_mpp.visible = card is not None and card.settings.mpp is None
        self._chosen = card.identity if card else None
        self._warn_if_stale()

    def _warn_if_stale(self) -> None:
        call = self.workspace.result.call if self.workspace.result else None
        stale = call and self._chosen and call.model != self._chosen
        self.stale.setText("This call is another model's. Classify to replace it." if stale else "")

    def _classify(self, region: Region | None = None) -> None:
        if folder := path_of(self.model):
            options = self.advanced.options() | {"model_mpp": typed(self.model_mpp)}
            self.analyse("classify", model=folder, region=region, **options)
        else:
            self.jobs.say("Choose a model first.", problem=True)

    def _show(self, role: str) -> None:
        self.workspace.show_only(role)
        self._explain()

    def _explain(self) -> None:
        result = self.workspace.result
        level = self.shown.currentData()  # Clusters have a legend of their own, to click on.
        self.legend.show_entries(
            legend(result, self.shown.currentText()) if result and not level else []
        )
        self.gallery.show_level(level)

    def _export(self, overwrite: bool = False) -> None:
        result, folder = self.workspace.result, path_of(self.folder)
        if result is None or folder is None:
            self.exporting.say("Choose a folder to export to.", problem=True)
            return
        view = self.workspace.viewer.screenshot(flash=False)
        self.exporting.start(
            lambda _: export_all(result, folder, view, overwrite),
            lambda place: self.exporting.say(f"Saved in {place}"),
            replace=partial(self._export, overwrite=True),
        )
