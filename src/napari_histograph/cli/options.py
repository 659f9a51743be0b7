"""The options that commands share. Each defaults to None: the defaults live in `settings`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from napari_histograph.keywords import F, with_keywords
from napari_histograph.settings import DEFAULT_MPP, EvaluateSettings

Slides = Annotated[list[Path], typer.Argument(help="Slides, or folders to search for them.")]
Cohort = Annotated[Path, typer.Argument(help="A folder of class subfolders, or a label sheet.")]
SlidesFolder = Annotated[
    Path | None, typer.Option(help="Where a sheet's slides are. Default: the sheet's folder.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is in the way.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings. Options win over it.")]

# The settings that are options too, by the panel of the help that shows them.
_HELP = {
    "Cohort": {
        "slide_column": "The sheet's column that names the slides.",
        "label_column": "The sheet's column that holds the classes.",
        "patient_column": "The sheet's column that names the patients.",
        "patients": "Where patients come from.",
        "patient_pattern": "A regular expression for the patient in a file name.",
    },
    "Evaluation": {
        "folds": "Of whole patients.",
        "repeats": "Runs, each divided anew.",
        "split": "Instead of folds, the shares of training:validation:test.",
    },
    "Training": {
        "method": "The classifier.",
        "preset": "A set of settings.",
        "epochs": "At most this many; 20 where tiles vote.",
        "seed": "The same seed repeats a run.",
        "normal_class": "The class that means nothing was found, or none. "
        "Default: worked out in training.",
    },
    "Tiles": {
        "level": "Cut each field into 4^level tiles.",
        "tile_size": "Pixels that a tile is resized to.",
        "pretrained": "Start a torchvision network from ImageNet.",
        "start_from": "An earlier model to start from.",
    },
    "Patches": {
        "encoder": "resnet18, densenet121, vgg16, efficientnet_b0, texture, a timm name, "
        "or owner/name on the model hub.",
        "patch_size": "In working pixels.",
        "overlap": "From 0 to 0.9.",
        "mpp": f"Pixel size to work at, in µm. Default: {DEFAULT_MPP}.",
        "stain": "How to normalise the stain.",
        "slide_mpp": "Pixel size in µm of files that give none.",
        "model_mpp": "Pixel size in µm of the training images, if they gave none.",
    },
    "Machine": {
        "device": "cpu, cuda, cuda:N, mps or auto; for many slides, cuda:all or a list.",
        "scheduler": "The address of a dask cluster that shares these files.",
        "precision": "Of the arithmetic.",
        "weights": "A file of the encoder's weights, for use offline.",
    },
}
COHORT, EVALUATION = [*_HELP["Cohort"]], [*_HELP["Evaluation"]]
PATIENTS = [name for name in COHORT if name != "label_column"]
MACHINE = ["slide_mpp", "device", "precision", "weights"]
EXTRACTION = ["encoder", "patch_size", "overlap", "mpp", "stain", *MACHINE]
TRAINING = [*COHORT, *_HELP["Training"], *_HELP["Tiles"], *EXTRACTION]


def _option(name: str, text: str, panel: str, many: bool = False) -> Any:
    """Choices are taken as text, so that `resolve` alone judges them."""
    field = EvaluateSettings.model_fields[name]
    kind: Any = field.annotation
    while get_args(kind) and get_origin(kind) is not Literal:  # Look inside `... | None`.
        kind = get_args(kind)[0]
    if choices := get_args(kind):
        kind, text = str, f"{text} One of {', '.join(choices)}."
    text += "" if field.default is None else f" Default: {field.default}."
    kind = list[kind] if many else kind
    return Annotated[kind | None, typer.Option(help=text, rich_help_panel=panel)]


def settings(*names: str) -> Callable[[F], F]:
    """Give a command these options and `--config`, in its `**settings`."""
    said = {name: (text, panel) for panel, texts in _HELP.items() for name, text in texts.items()}
    return with_keywords({name: _option(name, *said[name]) for name in names} | {"config": Config})


SlideMpp = _option("slide_mpp", _HELP["Patches"]["slide_mpp"], "Patches")
Methods = _option("method", "Give it again, or use commas, to compare several.", "Training", True)
