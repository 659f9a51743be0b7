"""The Classify widget: choose a model, read the call, see why, and export."""

from typing import TYPE_CHECKING, Any

import napari_histograph as api
from napari_histograph._napari.layers.region import RegionButtons
from napari_histograph._napari.widgets.common.evidence_panel import EvidencePanel
from napari_histograph._napari.widgets.common.export_panel import ExportPanel
from napari_histograph._napari.widgets.common.forms import (
    Advanced,
    folder_field,
    form,
    path_of,
    setting_field,
    typed,
)
from napari_histograph._napari.widgets.common.parts import Folding, TextLabel, button, column
from napari_histograph._napari.widgets.common.slide_dock import SlideDock, imported_late
from napari_histograph.errors import HistographError
from napari_histograph.models.card import ModelCard, read_card
from napari_histograph.rendering.names import NOTICE
from napari_histograph.results.result import Region, Result, require_same_classes

if TYPE_CHECKING:
    import napari


class ClassifyWidget(SlideDock):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        self.model = folder_field("Model", hint="a folder from Train")
        self.model_mpp = setting_field("model_mpp")
        self._forms = form(self.model), form(self.slide_mpp, self.model_mpp)
        self.about, self.stale = TextLabel(), TextLabel()
        self._about = Folding("About this model", self.about)
        self._about.set_open(True)
        self.stale.set_problem(True)
        self.classify_button = button("Classify", self._classify)
        self.compare_button = button("Compare the two", lambda: self.jobs.attempt(self._compare))
        self.region = RegionButtons(
            self.workspace, lambda: self.jobs.attempt(lambda: self._classify(self.region.take()))
        )
        self.evidence, self.export = (
            EvidencePanel(self.workspace, self),
            ExportPanel(self.workspace),
        )
        self.advanced = Advanced("device", "weights")
        self._outcome = column(self.stale, self.compare_button, self.evidence, self.export)
        self.fill(
            *(self._forms[0].native, self._about, self.open_button, self.header),
            *(self._forms[1].native, self.classify_button, self.region, self.jobs),
            *(self._outcome, self.advanced, TextLabel(NOTICE)),
        )
        self._card: ModelCard | None = None
        self.model.changed.connect(self._describe_model)
        self.workspace.model_chosen.connect(self._take_model)
        self._take_model()
        self.refresh()

    def refresh(self) -> None:
        super().refresh()
        result = self.workspace.result
        called = bool(result and result.call)
        if called and self._outcome.isHidden():
            self._about.set_open(False)  # The evidence needs the room.
        self._outcome.setVisible(called)
        self._ask_for_sizes()
        self._warn_if_stale()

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
            self.about.setText("\n".join(card.summary()) if card else "Train one, or choose one.")
        except HistographError as error:
            card = None
            self.about.setText(str(error))
        self._card = card
        self._about.set_open(card is None or self._outcome.isHidden())
        self._ask_for_sizes()
        self._warn_if_stale()

    def _ask_for_sizes(self) -> None:
        """A pixel size is needed only if just one of the model and the slide has one."""
        document, card = self.workspace.document, self._card
        given = bool(document and document.info.mpp)
        lacking = document is not None and document.slide.mpp is None
        self.slide_mpp.visible = lacking and (given or bool(card and card.settings.mpp))
        self.model_mpp.visible = given and card is not None and card.settings.mpp is None

    def _warn_if_stale(self) -> None:
        result, chosen = self.workspace.result, self._card and self._card.identity
        seen = [
            part.call.model for part in (result, result and result.second) if part and part.call
        ]
        stale = bool(seen and chosen and chosen not in seen)
        self.stale.setText("This call is another model's. Classify to replace it." * stale)
        self.compare_button.setVisible(stale)

    def _options(self, region: Region | None) -> dict[str, Any]:
        chosen = {
            "model": path_of(self.model),
            "model_mpp": None if self.model_mpp.native.isHidden() else typed(self.model_mpp),
            "region": region,
        }
        return self.advanced.options() | chosen

    def _classify(self, region: Region | None = None) -> None:
        if path_of(self.model):
            self.analyse(imported_late("classify"), follows=bool(region), **self._options(region))
        else:
            self.jobs.say("Choose a model first.", problem=True)

    def _compare(self) -> None:
        if (first := self.workspace.result) and first.call and self._card:
            require_same_classes(first.call.classes, self._card.classes)

            def both(**arguments: Any) -> Result:
                return api.compare(first, api.classify(**arguments))

            self.analyse(both, follows=True, **self._options(first.region))
