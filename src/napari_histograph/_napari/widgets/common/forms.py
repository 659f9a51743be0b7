"""Fields for settings. A field left alone gives no value, so the defaults stay in `settings`."""

import re
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import ComboBox, Container, FileEdit, LineEdit
from qtpy.QtWidgets import QLabel

from napari_histograph._napari.widgets.common.parts import Folding
from napari_histograph.settings import DEFAULT_MPP, Settings

_LABELS = {
    "slide_mpp": ("Pixel size if missing", "In µm. It is used only for files that give none."),
    "model_mpp": ("Training pixel size", "In µm: of the images that this model learnt from."),
    "mpp": ("Working pixel size", "In µm. 0.5 is about 20x, and 0.25 about 40x."),
    "patch_size": ("Patch size", "In pixels at the working size."),
    "overlap": ("Overlap", "How much neighbouring patches share, from 0 to 0.9."),
    "min_tissue": ("Least tissue", "The share of tissue from which a patch is kept."),
    "background": ("Background", "Bright for H&E, and dark for SRS."),
    "stain": (
        "Stain normalisation",
        "For H&E from several laboratories. A model applies it itself.",
    ),
    "encoder": (
        "Encoder",
        "resnet18, densenet121, vgg16, efficientnet_b0, texture, or a hub model.",
    ),
    "graph": ("Edges", "Join patches that look alike (feature), that touch (spatial), or both."),
    "depth": ("Cluster levels", "How many times DiffPool pools."),
    "clusters": ("Clusters at the top", "Each level below has four times as many."),
    "level": ("Quad-tree level", "Each field is cut into 1, 4, 16 or 64 tiles at level 0 to 3."),
    "tile_size": ("Tile size", "In pixels. Twice the size takes four times as long."),
    "normal_class": ("Normal class", "The class that means nothing was found, or none."),
    "start_from": ("Start from model", "The folder of an earlier model of the same kind."),
    "epochs": ("Epochs", "DiffPool ends sooner once validation stops improving."),
    "learning_rate": ("Learning rate", ""),
    "validation_share": ("Share held out", "Of each class, in whole patients."),
    "seed": ("Seed", "The same seed repeats a run."),
    "device": ("Device", "auto, cpu, cuda, cuda:N or mps."),
    "weights": ("Encoder weights", "A file, for a machine with no internet."),
}
_SHOWN_DEFAULTS = {
    "mpp": f"{DEFAULT_MPP}, if the slides have one",
    "slide_mpp": "µm",
    "model_mpp": "µm",
    "normal_class": "by its name, or from the slides",
}


def setting_field(name: str) -> Any:
    field, (label, tooltip) = Settings.model_fields[name], _LABELS[name]
    common = {"name": name, "label": label, "tooltip": tooltip}
    if name == "weights":
        return FileEdit(mode="r", filter="Weights (*.safetensors *.bin)", nullable=True, **common)
    if name == "start_from":
        return folder_field(**common)
    if get_origin(field.annotation) is Literal:
        choices = [("default", ""), *((choice, choice) for choice in get_args(field.annotation))]
        return ComboBox(choices=choices, **common)
    edit = LineEdit(**common)
    show_default(edit, field.default)
    return edit


def folder_field(label: str, tooltip: str = "", hint: str = "", name: str = "") -> FileEdit:
    """`hint` shows while it is empty."""
    field = FileEdit(mode="d", nullable=True, label=label, tooltip=tooltip, name=name)
    field.line_edit.native.setPlaceholderText(hint)
    return field


class Suggestion:
    """Fills a field, until the user puts a path of their own in it."""

    def __init__(self, field: FileEdit) -> None:
        self._field = field
        self._offered: Path | None = None

    def offer(self, path: Path) -> None:
        if path_of(self._field) in (None, self._offered):
            self._offered = path
            self._field.line_edit.value = str(path)


def show_default(field: Any, default: object) -> None:
    if isinstance(field, LineEdit):
        field.native.setPlaceholderText(str(_SHOWN_DEFAULTS.get(field.name, default)))


def path_of(field: FileEdit) -> Path | None:
    """An empty field is no path, not the current folder. Windows puts quotes round a copied one."""
    text = field.line_edit.value.strip().strip('"')
    return Path(text).expanduser() if text else None


def typed(field: Any) -> Any:
    """None for a field left alone. A number may have a decimal comma."""
    if isinstance(field, FileEdit):
        return path_of(field)
    return re.sub(r"^(\d*),(\d+)$", r"\1.\2", field.value.strip()) or None


def form(*fields: Any) -> Container:
    container = Container()
    container.extend(fields)  # magicgui lines up the labels only of fields that are added later.
    for label in container.native.findChildren(QLabel):  # It measures in a smaller font.
        label.setMinimumWidth(round(1.2 * label.minimumWidth()))
    for field in fields:
        if isinstance(field, FileEdit):
            field.choose_btn.text = "Choose…"  # Its own words leave the path no room.
    container.margins = (0, 0, 0, 0)
    return container


class Advanced(Folding):
    """Settings that fold away."""

    def __init__(self, *names: str) -> None:
        self.fields = form(*map(setting_field, names))
        super().__init__("Advanced", self.fields.native)

    def options(self) -> dict[str, Any]:
        return {field.name: typed(field) for field in self.fields if not field.native.isHidden()}
