"""Every setting and its default, once."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from napari_histograph.errors import SettingsError

MIN_MPP, MAX_MPP = 0.05, 10.0
DEFAULT_MPP = 0.5

PixelSize = Annotated[float, Field(ge=MIN_MPP, le=MAX_MPP)]
Background = Literal["auto", "bright", "dark"]
GraphKind = Literal["feature", "spatial", "both"]
MethodName = Literal["diffpool", "attention"]
PatientSource = Literal["auto", "sheet", "subfolders", "pattern", "none"]
Preset = Literal["gastric-he", "gastric-srs"]


class _Validated(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Runtime(_Validated):
    """Facts about this machine and these files. A model does not record them."""

    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    precision: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    weights: Path | None = None
    slide_mpp: PixelSize | None = None
    model_mpp: PixelSize | None = None


class Extraction(_Validated):
    """From a slide to the features of its patches."""

    mpp: PixelSize | None = None
    patch_size: int = Field(224, ge=64, le=2048, multiple_of=2)
    overlap: float = Field(0.5, ge=0, le=0.9)
    min_tissue: float = Field(0.25, gt=0, le=1)
    background: Background = "auto"
    encoder: str = "resnet18"
    encoding: Literal["quarters", "whole"] = "quarters"


class GraphSettings(_Validated):
    """From features to edges."""

    graph: GraphKind = "both"
    edge_quantile: float = Field(0.1, gt=0, le=1)
    edge_distance: float | None = Field(None, gt=0)
    max_neighbours: int = Field(8, ge=1, le=256)


class NetworkSettings(_Validated):
    """The classifier."""

    method: MethodName = "diffpool"
    network: Literal["weighted", "paper"] = "weighted"
    depth: int = Field(2, ge=1, le=4)
    clusters: int = Field(8, ge=2, le=16)
    width: int = Field(128, ge=8, le=1024)
    link_loss: float = Field(0.0, ge=0)
    entropy_loss: float = Field(0.0, ge=0)


class TrainingSettings(_Validated):
    """The training loop."""

    epochs: int = Field(30, ge=1, le=10_000)
    patience: int = Field(10, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(1e-4, ge=0)
    feature_shift: float = Field(1.0, ge=0)
    averaging: bool = True
    validation_share: float = Field(0.2, ge=0, le=0.5)
    seed: int = Field(0, ge=0, lt=2**32)


class CohortSettings(_Validated):
    """Which slides belong to one patient."""

    patients: PatientSource = "auto"
    patient_pattern: str | None = None

    @field_validator("patient_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from error
        return pattern or None


class Recipe(CohortSettings, TrainingSettings, NetworkSettings, GraphSettings, Extraction):
    """All that decides what a model learns, as its folder records it."""

    preset: Preset | None = None


class Settings(Recipe, Runtime):
    """Everything that a config file may hold."""


class ExtractSettings(Extraction, Runtime):
    """What `extract` takes."""


_PAPER = {
    "method": "diffpool",
    "network": "paper",
    "graph": "feature",
    "max_neighbours": 64,
    "encoding": "whole",
    "epochs": 100,
    "patience": 100,
    "learning_rate": 1e-4,
    "feature_shift": 0.0,
    "averaging": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "gastric-he": _PAPER | {"patch_size": 224, "min_tissue": 0.299},
    "gastric-srs": _PAPER | {"patch_size": 450, "min_tissue": 0.173, "background": "dark"},
}

S = TypeVar("S", bound=_Validated)


def resolve(kind: type[S], config: str | Path | None = None, **options: Any) -> S:
    """Lay the options over the config file, that over its preset, and that over the defaults.

    An option of None counts as not given. One config file serves every command, so its keys that
    `kind` has no use for are passed over; an option that `kind` lacks is an error.
    """
    saved = _read_config(Path(config)) if config else {}
    given = {name: value for name, value in options.items() if value is not None}
    preset = PRESETS.get((saved | given).get("preset", ""), {})
    beneath = {name: value for name, value in (preset | saved).items() if name in kind.model_fields}
    return _validate(kind, beneath | given, "")


def _read_config(path: Path) -> dict[str, Any]:
    try:
        saved = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path}: cannot be read as UTF-8 TOML ({error}).") from error
    _validate(Settings, saved, f"{path}: ")
    if "weights" in saved:
        saved["weights"] = path.parent / saved["weights"]
    return saved


def _validate(kind: type[S], values: dict[str, Any], source: str) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = [
            f"{fault['loc'][0]} is not a setting here"
            if fault["type"] == "extra_forbidden"
            else f"{fault['loc'][0]} = {fault['input']!r}: {fault['msg']}"
            for fault in error.errors()
        ]
        raise SettingsError(f"{source}{'; '.join(faults)}.") from error
