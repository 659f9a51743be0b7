"""The Classify widget: choose a model, read the call, see why, and export."""

from typing import Any

import napari_histograph as api
from napari_histograph._napari.widgets.common.evidence_panel import EvidencePanel
from napari_histograph._napari.widgets.common.export_panel import ExportPanel
from napari_histograph._napari.widgets.common.forms import Advanced, ModelField, form, setting_field
from napari_histograph._napari.widgets.common.parts import Folding, TextLabel, button, column
from napari_histograph._napari.widgets.common.slide_dock import SlideDock
from napari_histograph._napari.widgets.common.tools import RegionButtons
from napari_histograph.errors import HistographError
from napari_histograph.models.card import ModelCard, read_card
from napari_histograph.rendering.figure import NOTICE
from napari_histograph.results.result import Region, Result, require_same_classes


class ClassifyWidget(SlideDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.model = ModelField(self.state)
        self.model_mpp = setting_field("model_mpp")
        self._forms = form(self.model), form(self.slide_mpp, self.model_mpp)
        self.about, self.stale = TextLabel(), TextLabel()
        self._about = Folding("About this model", self.about)
        self._about.set_open(True)
        self.stale.set_problem(True)
        self.classify_button = button("Classify", self._classify)
        self.compare_button = self.jobs.button("Compare the two", self._compare)
        self.region = RegionButtons(self.workspace, self.jobs, self._classify)
        self.evidence = EvidencePanel(self.workspace, self)
        self.export = ExportPanel(self.workspace)
        self.advanced = Advanced("device", "weights")
        self._outcome = column(self.stale, self.compare_button, self.evidence, self.export)
        self.fill(
            *(self._forms[0].native, self._about, self.open_button, self.header),
            *(self._forms[1].native, self.classify_button, self.region, self.jobs),
            *(self._outcome, self.advanced, TextLabel(NOTICE)),
        )
        self._card: ModelCard | None = None
        self.state.model_chosen.connect(self._take_model)
        self._take_model()
        self.refresh()

    def refresh(self) -> None:
        super().refresh()
        result = self.state.result
        called = bool(result and result.call)
        if called and self._outcome.isHidden():
            self._about.set_open(False)  # The evidence needs the room.
        self._outcome.setVisible(called)
        self._ask_for_sizes()
        self._warn_if_stale()

    def run_demo(self, method: str) -> None:
        """Train on the synthetic cohort, then classify the open slide with that model."""

        def trained(demos: list[Any]) -> None:
            self.state.choose_model(demos[0].model)
            self._classify()

        self.workspace.request()  # Noticed later, the new slide would cancel the job.
        self.jobs.start(lambda progress: api.demo(methods=[method], progress=progress), trained)

    def _take_model(self) -> None:
        self.model.follow()
        self.jobs.abandon()
        self.model_mpp.value = None  # It was a fact about the last model.
        try:
            card = read_card(folder) if (folder := self.state.model) else None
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
        document, card = self.state.document, self._card
        given = bool(document and document.info.mpp)
        lacking = document is not None and document.slide.mpp is None
        self.slide_mpp.visible = lacking and (given or bool(card and card.settings.mpp))
        self.model_mpp.visible = given and card is not None and card.settings.mpp is None

    def _warn_if_stale(self) -> None:
        result, chosen = self.state.result, self._card and self._card.identity
        seen = [
            part.call.model for part in (result, result and result.second) if part and part.call
        ]
        stale = bool(seen and chosen and chosen not in seen)
        self.stale.setText("This call is another model's. Classify to replace it." * stale)
        self.compare_button.setVisible(stale)

    def _options(self, region: Region | None) -> dict[str, Any]:
        mpp = None if self.model_mpp.native.isHidden() else self.model_mpp.value
        chosen = {"model": self.state.model, "model_mpp": mpp, "region": region}
        return self.advanced.options() | chosen

    def _classify(self, region: Region | None = None) -> None:
        if self.state.model:
            options = self._options(region)
            self.analyse(lambda **given: api.classify(**given), follows=bool(region), **options)
        else:
            self.jobs.say("Choose a model first.", problem=True)

    def _compare(self) -> None:
        if (first := self.state.result) and first.call and self._card:
            require_same_classes(first.call.classes, self._card.classes)

            def both(**arguments: Any) -> Result:
                return api.compare(first, api.classify(**arguments))

            self.analyse(both, follows=True, **self._options(first.region))
