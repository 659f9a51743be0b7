"""How to evaluate: what to test on, and what to compare with."""

from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox

from napari_histograph._napari.widgets.common.forms import PathField, form, setting_field
from napari_histograph._napari.widgets.common.parts import Folding
from napari_histograph.registry import POOLING, TILES
from napari_histograph.settings import Settings, resolve

SAVED_MODEL = "All slides, with a saved model"
PROTOCOLS: dict[str, dict[str, Any]] = {
    "Five folds": {},
    "Five runs of five folds": {"repeats": 5},
    "A 7:2:1 split": {"split": "7:2:1"},
    "An 8:1:1 split": {"split": "8:1:1"},
    SAVED_MODEL: {},
}
ATTENTION, NOTHING = "Attention pooling (no graph)", "Nothing"
ALL, FROM_FILE = "All of the paper's methods", "Those in a config file"


class EvaluationForm(Folding):
    def __init__(self) -> None:
        self.protocol = ComboBox(
            label="Test on",
            choices=list(PROTOCOLS),
            tooltip="With folds, every patient is tested by a model that never saw them.",
        )
        self.rivals = ComboBox(label="Compare with", choices=[ATTENTION, NOTHING, ALL, FROM_FILE])
        self.config = PathField("Config file", files="*.toml")
        self.model = PathField("Model", tooltip="One that was trained on other patients.")
        self.model_mpp, self.out = setting_field("model_mpp"), PathField("Save report in")
        self._form = form(
            self.protocol, self.rivals, self.config, self.model, self.model_mpp, self.out
        )
        super().__init__("Evaluation options", self._form.native)
        for field in (self.protocol, self.rivals):
            field.changed.connect(self._show_fields)
        self._show_fields()

    def _show_fields(self) -> None:
        self.model.visible = self.model_mpp.visible = saved = self.protocol.value == SAVED_MODEL
        self.rivals.visible = not saved
        self.config.visible = not saved and self.rivals.value == FROM_FILE

    def arguments(self, classifier: dict[str, Any], advanced: dict[str, Any]) -> dict[str, Any]:
        """For `evaluate`, besides the cohort's."""
        out = {"out": _chosen(self.out, "a folder for the report")}
        if self.protocol.value == SAVED_MODEL:
            machine = {name: advanced.get(name) for name in ("device", "weights")}
            model = {"model": _chosen(self.model, "the model"), "model_mpp": self.model_mpp.value}
            return out | machine | model
        arguments = out | advanced | PROTOCOLS[self.protocol.value]
        if self.rivals.value == FROM_FILE:
            return arguments | classifier | {"config": _chosen(self.config, "the config file")}
        own = resolve(Settings, **classifier)
        kin = tuple(TILES if own.votes else POOLING)
        rivals = {ATTENTION: ("attention",), NOTHING: (), ALL: kin}[self.rivals.value]
        # A rival of the same family is trained in the same way, so that only the network differs.
        compare = {own.method: classifier} | {
            name: {"method": name, "preset": own.preset if name in kin else None}
            for name in rivals
            if name != own.method
        }
        return arguments | {"compare": compare}


def _chosen(field: PathField, what: str) -> Path:
    return field.require(f'Choose {what} under "Evaluation options".')
