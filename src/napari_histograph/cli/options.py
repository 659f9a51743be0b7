"""The options that commands share. Each defaults to None: the defaults live in `settings`."""

from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from napari_histograph.settings import (
    DEFAULT_MPP,
    EvaluateSettings,
    MethodName,
    PatientSource,
    Preset,
    Stain,
)


def _setting(name: str, text: str, panel: str, choices: Any = None) -> Any:
    default = EvaluateSettings.model_fields[name].default
    listed = f" One of {', '.join(get_args(choices))}." if choices else ""
    shown = "" if default is None else f" Default: {default}."
    return typer.Option(help=text + listed + shown, rich_help_panel=panel)


PatchCohort = Annotated[list[Path], typer.Argument(help="Slides, or folders to search for them.")]
Cohort = Annotated[Path, typer.Argument(help="A folder of class subfolders, or a label sheet.")]
SlidesFolder = Annotated[
    Path | None, typer.Option(help="Where a sheet's slides are. Default: the sheet's folder.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is in the way.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings. Options win over it.")]

Device = Annotated[
    str | None,
    _setting(
        "device", "cpu, cuda, cuda:N, mps or auto; for many slides, cuda:all or a list.", "Machine"
    ),
]
Scheduler = Annotated[
    str | None,
    _setting("scheduler", "The address of a dask cluster that shares these files.", "Machine"),
]
Precision = Annotated[
    str | None, _setting("precision", "float32, float16, bfloat16 or auto.", "Machine")
]
Weights = Annotated[
    Path | None, _setting("weights", "A file of the encoder's weights, for use offline.", "Machine")
]

Mpp = Annotated[
    float | None,
    _setting("mpp", f"Pixel size to work at, in µm. Default: {DEFAULT_MPP}.", "Patches"),
]
SlideMpp = Annotated[
    float | None, _setting("slide_mpp", "Pixel size in µm of files that give none.", "Patches")
]
ModelMpp = Annotated[
    float | None,
    _setting("model_mpp", "Pixel size in µm of the training images, if they gave none.", "Patches"),
]
PatchSize = Annotated[int | None, _setting("patch_size", "In working pixels.", "Patches")]
Overlap = Annotated[float | None, _setting("overlap", "From 0 to 0.9.", "Patches")]
StainName = Annotated[
    str | None, _setting("stain", "How to normalise the stain.", "Patches", Stain)
]
Encoder = Annotated[
    str | None,
    _setting(
        "encoder",
        "resnet18, densenet121, vgg16, efficientnet_b0, texture, a timm name, "
        "or owner/name on the model hub.",
        "Patches",
    ),
]

SlideColumn = Annotated[
    str | None, _setting("slide_column", "The sheet's column that names the slides.", "Cohort")
]
LabelColumn = Annotated[
    str | None, _setting("label_column", "The sheet's column that holds the classes.", "Cohort")
]
PatientColumn = Annotated[
    str | None, _setting("patient_column", "The sheet's column that names the patients.", "Cohort")
]
Patients = Annotated[
    str | None, _setting("patients", "Where patients come from.", "Cohort", PatientSource)
]
PatientPattern = Annotated[
    str | None,
    _setting("patient_pattern", "A regular expression for the patient in a file name.", "Cohort"),
]
Method = Annotated[str | None, _setting("method", "The classifier.", "Training", MethodName)]
Methods = Annotated[
    list[str] | None,
    _setting("method", "Give it again, or use commas, to compare several.", "Training", MethodName),
]
Folds = Annotated[int | None, _setting("folds", "Of whole patients.", "Evaluation")]
Repeats = Annotated[int | None, _setting("repeats", "Runs, each divided anew.", "Evaluation")]
SplitName = Annotated[
    str | None,
    _setting(
        "split", "Instead of folds, training:validation:test as 7:2:1 or 8:1:1.", "Evaluation"
    ),
]
PresetName = Annotated[str | None, _setting("preset", "A set of settings.", "Training", Preset)]
Epochs = Annotated[
    int | None, _setting("epochs", "At most this many; 20 where tiles vote.", "Training")
]
Level = Annotated[int | None, _setting("level", "Cut each field into 4^level tiles.", "Tiles")]
TileSize = Annotated[
    int | None, _setting("tile_size", "Pixels that a tile is resized to.", "Tiles")
]
NormalClass = Annotated[
    str | None,
    _setting(
        "normal_class",
        "The class that means nothing was found, or none. Default: worked out in training.",
        "Training",
    ),
]
Pretrained = Annotated[
    bool | None, _setting("pretrained", "Start a torchvision network from ImageNet.", "Tiles")
]
StartFrom = Annotated[
    Path | None, _setting("start_from", "An earlier model to start from.", "Tiles")
]
Seed = Annotated[int | None, _setting("seed", "The same seed repeats a run.", "Training")]
