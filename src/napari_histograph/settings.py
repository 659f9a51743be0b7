"""Every setting and its default, once, in groups by what uses them."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from napari_histograph.errors import SettingsError
from napari_histograph.registry import POOLING, TILES

MIN_MPP, MAX_MPP = 0.05, 10.0
DEFAULT_MPP = 0.5

PixelSize = Annotated[float, Field(ge=MIN_MPP, le=MAX_MPP)]
Background = Literal["auto", "bright", "dark"]
GlassHandling = Literal["covered", "kept"]
Stain = Literal["none", "macenko", "reinhard"]
GraphKind = Literal["feature", "spatial", "both"]
MethodName = Literal[*POOLING, *TILES]  # type: ignore[valid-type]
Block = Literal["plain", "residual", "forget", "full"]
PatientSource = Literal["auto", "sheet", "subfolders", "pattern", "none"]
Preset = Literal["gastric-he", "gastric-srs", "breast", "compact"]
_Growth = Annotated[int, Field(ge=4, le=256, multiple_of=4)]
_DEVICE = r"(cpu|cuda(:\d+)?)"


class _Validated(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Runtime(_Validated):
    """Facts about this machine and these files. A model does not record them."""

    device: str = Field("auto", pattern=rf"^(auto|mps|cuda:all|{_DEVICE}(,{_DEVICE})*)$")
    scheduler: str | None = None
    precision: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    weights: Path | None = None
    slide_mpp: PixelSize | None = None
    model_mpp: PixelSize | None = None
    start_from: Path | None = None

    @field_validator("weights")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        """A worker on another machine has another current folder."""
        return path and path.absolute()


class PatchSettings(_Validated):
    """From a slide to the pixels of its patches or tiles."""

    mpp: PixelSize | None = None
    patch_size: int = Field(224, ge=64, le=2048, multiple_of=2)
    overlap: float = Field(0.5, ge=0, le=0.9)
    min_tissue: float = Field(0.25, gt=0, le=1)
    background: Background = "auto"
    glass: GlassHandling = "covered"
    stain: Stain = "none"


class Extraction(PatchSettings):
    """And on to the patches' features."""

    encoder: str = "resnet18"
    encoding: Literal["quarters", "whole"] = "quarters"


class GraphSettings(_Validated):
    """From features to edges."""

    graph: GraphKind = "both"
    edge_quantile: float = Field(0.1, gt=0, le=1)
    edge_distance: float | None = Field(None, gt=0)
    max_neighbours: int = Field(8, ge=1, le=256)
    shuffle_edges: bool = False


class DiffPoolSettings(_Validated):
    network: Literal["weighted", "paper"] = "weighted"
    depth: int = Field(2, ge=1, le=4)
    clusters: int = Field(8, ge=2, le=16)
    linear_start: bool = True
    link_loss: float = Field(0.0, ge=0)
    entropy_loss: float = Field(0.0, ge=0)


class NetworkSettings(DiffPoolSettings):
    """The choice of method, and what the methods that pool patch features share."""

    method: MethodName = "diffpool"
    width: int = Field(128, ge=8, le=1024)
    root_features: bool = True
    feature_shift: float = Field(1.0, ge=0)
    slides_per_step: int = Field(16, ge=1, le=256)
    ensemble: bool = True


class HCGCNSettings(_Validated):
    blocks: int = Field(8, ge=1, le=32)
    growth: tuple[_Growth, ...] = Field((24, 36, 64), min_length=1, max_length=4)
    block: Block = "full"


class TileSettings(HCGCNSettings):
    """What the methods whose tiles vote share."""

    level: int = Field(1, ge=0, le=3)
    tile_size: int = Field(64, ge=32, le=512)
    pretrained: bool = False
    top_fields: int = Field(2, ge=1)
    fields_per_slide: int = Field(512, ge=1)
    batch_size: int = Field(32, ge=4, le=4096)
    optimiser: Literal["adamw", "sgd"] = "adamw"
    stain_jitter: float = Field(0.15, ge=0, le=0.5)


class TrainingSettings(_Validated):
    """What every method's training uses."""

    epochs: int = Field(30, ge=1, le=10_000)
    patience: int = Field(10, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(1e-4, ge=0)
    balance_patients: bool = True
    averaging: bool = True
    normal_class: str | None = None
    validation_share: float = Field(0.2, ge=0, le=0.5)
    seed: int = Field(0, ge=0, lt=2**32)


class CohortSettings(_Validated):
    """Which of a sheet's columns is which, and which slides belong to one patient."""

    slide_column: str | None = None
    label_column: str | None = None
    patient_column: str | None = None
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


class TrainConfig(
    CohortSettings, TrainingSettings, TileSettings, NetworkSettings, GraphSettings, Extraction
):
    """All that decides what a model learns, as its folder records it."""

    preset: Preset | None = None

    @property
    def votes(self) -> bool:
        """Whether the method learns from the pixels of tiles, not from the features of patches."""
        return self.method in TILES

    @property
    def unused(self) -> set[str]:
        """The settings that make no difference to what this method learns."""
        graph, pooling = set(GraphSettings.model_fields), POOLING.get(self.method)
        if pooling is None:
            others = {*NetworkSettings.model_fields, *graph, "encoder", "encoding", "overlap"}
            others.update(HCGCNSettings.model_fields if TILES[self.method] else ())
            return others - {"method"}
        return set(TileSettings.model_fields).union(
            () if pooling.graph else graph,
            () if pooling.clusters else DiffPoolSettings.model_fields,
        )


class Settings(TrainConfig, Runtime):
    """What `train` takes."""

    def config(self, **changes: Any) -> TrainConfig:
        return TrainConfig(**self.model_dump(include=set(TrainConfig.model_fields)) | changes)

    def warnings(self, besides: Collection[str] = ()) -> list[str]:
        """Of unused settings that were given. Config files share them, so none is refused."""
        preset = PRESETS.get(self.preset or "", {})
        given = {name for name in self.model_fields_set if getattr(self, name) != preset.get(name)}
        names = ", ".join(sorted(given.intersection(self.unused).difference(besides)))
        return [f"Settings that {self.method} ignores: {names}."] if names else []


class Design(_Validated):
    """How an evaluation divides the cohort, and what it compares."""

    folds: int = Field(5, ge=2, le=100)
    repeats: int = Field(1, ge=1, le=100)
    split: Literal["7:2:1", "8:1:1"] | None = None
    compare: dict[str, dict[str, Any]] = {}
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}

    @property
    def shares(self) -> tuple[int, ...] | None:
        """For training, validation and the test."""
        return tuple(map(int, self.split.split(":"))) if self.split else None


class EvaluateSettings(Settings, Design):
    """Everything that a config file may hold."""


class ExtractSettings(Extraction, Runtime):
    """What `extract` takes."""


class PredictSettings(CohortSettings, Runtime):
    """What `predict` takes. The model has the rest."""


COMPARABLE = set(TrainConfig.model_fields) - set(CohortSettings.model_fields)
_PAPER = {
    "method": "diffpool",
    "network": "paper",
    "graph": "feature",
    "max_neighbours": 64,
    "encoding": "whole",
    "glass": "kept",
    "epochs": 100,
    "patience": 100,
    "learning_rate": 1e-4,
    "feature_shift": 0.0,
    "root_features": False,
    "slides_per_step": 1,
    "balance_patients": False,
    "ensemble": False,
    "averaging": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "gastric-he": _PAPER | {"patch_size": 224, "min_tissue": 0.299},
    "gastric-srs": _PAPER | {"patch_size": 450, "min_tissue": 0.173, "background": "dark"},
    "breast": {
        "method": "hcgcn",
        "tile_size": 128,
        "glass": "kept",
        "batch_size": 16,
        "optimiser": "sgd",
        "learning_rate": 0.1,
        "weight_decay": 1e-4,
        "epochs": 100,
        "averaging": False,
        "validation_share": 1 / 9,
    },
    "compact": {"method": "hcgcn", "blocks": 3, "growth": (12, 24, 36)},
}
# Their rate falls to nothing by the last epoch, so they gain nothing by ending early.
_TILE_DEFAULTS = {"epochs": 20, "patience": 10_000, "learning_rate": 2e-3, "weight_decay": 0.02}
# With no batch norm, it learns nothing at the others' rate.
_OWN_DEFAULTS: dict[Any, dict[str, Any]] = {"alexnet": {"learning_rate": 1e-4}}

S = TypeVar("S", bound=_Validated)


def resolve(kind: type[S], config: str | Path | None = None, **options: Any) -> S:
    """Lay the options over the config file, that over its preset, and that over the defaults.

    An option of None counts as not given. One config file serves every command, so its keys that
    `kind` has no use for are passed over; an option that `kind` lacks is an error.
    """
    saved = _read_config(Path(config)) if config else {}
    given = _in_lower_case({name: value for name, value in options.items() if value is not None})
    layered = PRESETS.get(str((saved | given).get("preset")), {}) | saved
    if (method := str((layered | given).get("method"))) in TILES:
        layered = _TILE_DEFAULTS | _OWN_DEFAULTS.get(method, {}) | layered
    beneath = {name: value for name, value in layered.items() if name in kind.model_fields}
    return _validate(kind, beneath | given, "")


def _in_lower_case(values: dict[str, Any]) -> dict[str, Any]:
    """People write `DiffPool` and `Macenko` as the papers do. Their own text stays as it is."""
    fields = EvaluateSettings.model_fields
    keywords = {name for name in fields if get_origin(fields[name].annotation) is Literal}
    return {
        name: value.lower() if name in {*keywords, "preset"} and isinstance(value, str) else value
        for name, value in values.items()
    }


def _read_config(path: Path) -> dict[str, Any]:
    try:
        saved = _in_lower_case(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path}: cannot be read as UTF-8 TOML ({error}).") from error
    _validate(EvaluateSettings, saved, f"{path}: ")
    return saved | {
        name: path.parent / saved[name] for name in {"weights", "start_from"} & set(saved)
    }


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
