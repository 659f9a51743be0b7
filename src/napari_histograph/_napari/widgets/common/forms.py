"""Fields for settings. A field left alone gives no value, so the defaults stay in `settings`."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from magicgui.widgets import ComboBox, Container, FileEdit, LineEdit
from pydantic import TypeAdapter
from qtpy.QtWidgets import QLabel

from napari_histograph._napari.state.state import State
from napari_histograph._napari.widgets.common.number_field import NumberField
from napari_histograph._napari.widgets.common.parts import Folding
from napari_histograph.errors import SettingsError
from napari_histograph.settings import DEFAULT_MPP, Settings

_LABELS = {
    "slide_mpp": ("Pixel size if missing", "In µm. It is used only for files that give none."),
    "model_mpp": ("Training pixel size", "In µm: of the images that this model learnt from."),
    "mpp": ("Working pixel size", "In µm. 0.5 is about 20x, and 0.25 about 40x."),
    "patch_size": ("Patch size", "In pixels at the working size."),
    "overlap": ("Overlap", "How much neighbouring patches share."),
    "min_tissue": ("Least tissue", "The share of tissue from which a patch is kept."),
    "background": ("Background", "Bright for H&E, and dark for SRS."),
    "stain": ("Stain normalisation", "For H&E from several laboratories. A model repeats it."),
    "encoder": ("Encoder", "resnet18, densenet121, vgg16, efficientnet_b0, texture, a hub model."),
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
    if name in ("weights", "start_from"):
        files = "Weights (*.safetensors *.bin)" if name == "weights" else ""
        return PathField(files=files, **common)
    if get_origin(field.annotation) is Literal:
        choices = [("default", ""), *((choice, choice) for choice in get_args(field.annotation))]
        return ComboBox(choices=choices, **common)
    schema = TypeAdapter(Annotated[field.annotation, field]).json_schema()
    schema = schema.get("anyOf", [schema])[0]
    edit = LineEdit(**common) if schema["type"] == "string" else NumberField(schema, **common)
    show_default(edit, field.default)
    return edit


class PathField(FileEdit):
    """A folder or, given a filter for `files`, a file. `hint` shows while it is empty."""

    def __init__(self, label: str, hint: str = "", files: str = "", **options: Any) -> None:
        mode = "r" if files else "d"
        super().__init__(mode=mode, filter=files, nullable=True, label=label, **options)
        self.line_edit.native.setPlaceholderText(hint)
        self.choose_btn.text = "Choose…"  # Its own words leave the path no room.
        self._suggested: Path | None = None

    @property
    def path(self) -> Path | None:
        """Empty is no path, not the current folder. Windows puts quotes round a copied one."""
        text = self.line_edit.value.strip().strip('"')
        return Path(text).expanduser() if text else None

    def require(self, request: str) -> Path:
        if self.path is None:
            raise SettingsError(request)
        return self.path

    def suggest(self, path: Path) -> None:
        """Unless the user has put in a path of their own."""
        if self.path in (None, self._suggested):
            self._suggested, self.line_edit.value = path, str(path)


class ModelField(PathField):
    """Chooses the state's model, and with `follow` displays it."""

    def __init__(self, state: State) -> None:
        super().__init__("Model", "a folder from Train")
        self._state = state
        self.changed.connect(lambda: state.choose_model(self.path))

    def follow(self) -> None:
        if self.path != self._state.model:  # Or it would tidy a path that is being typed.
            with self.changed.blocked():
                self.line_edit.value = str(self._state.model or "")


def show_default(field: Any, default: Any) -> None:
    shown = str(_SHOWN_DEFAULTS.get(field.name, default))
    if isinstance(field, NumberField):
        field.show_default(default, shown)
    elif isinstance(field, LineEdit):
        field.native.setPlaceholderText(shown)


def typed(field: Any) -> Any:
    """None for a field left alone."""
    if isinstance(field, PathField):
        return field.path
    return field.value if isinstance(field, NumberField) else field.value.strip() or None


def form(*fields: Any) -> Container:
    container = Container()
    container.extend(fields)  # magicgui lines up the labels only of fields that are added later.
    for label in container.native.findChildren(QLabel):  # It measures in a smaller font.
        label.setMinimumWidth(round(1.2 * label.minimumWidth()))
    container.margins = (0, 0, 0, 0)
    return container


class Advanced(Folding):
    """Settings that fold away."""

    def __init__(self, *names: str) -> None:
        self.fields = form(*map(setting_field, names))
        super().__init__("Advanced", self.fields.native)

    def options(self) -> dict[str, Any]:
        return {field.name: typed(field) for field in self.fields if not field.native.isHidden()}
