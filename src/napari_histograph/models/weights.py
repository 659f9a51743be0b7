"""A model folder: weights as safetensors, and all else as JSON. Loading runs no code from it."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from napari_histograph.errors import ModelError, OccupiedError, StorageError
from napari_histograph.files.atomic import require_writable, settle, whole_folder
from napari_histograph.files.manifest import verify, write_manifest
from napari_histograph.models.card import CARD, ModelCard
from napari_histograph.models.outliers import OutlierDetector

_WEIGHTS, _FAMILIARITY = "weights.safetensors", "familiarity"


def require_room(folder: Path, overwrite: bool) -> None:
    if folder.is_file():
        raise StorageError(f"{folder}: is a file. A model is a folder: choose another name.")
    require_writable(folder)
    settle(folder)
    if not overwrite and any((folder / name).exists() for name in (CARD, _WEIGHTS)):
        raise OccupiedError(folder, "already holds a model")


def save_model(
    card: ModelCard, network: nn.Module, detectors: dict[str, OutlierDetector], folder: Path
) -> ModelCard:
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    for kind, each in detectors.items():
        weights |= {f"{_FAMILIARITY}.{kind}.{name}": value for name, value in vars(each).items()}
    with whole_folder(folder) as staged:
        (staged / _WEIGHTS).write_bytes(save(weights))
        return write_manifest(card, staged / CARD, staged / _WEIGHTS)


def verify_weights(folder: Path, card: ModelCard) -> None:
    verify(card, folder / _WEIGHTS, ModelError)


def load_weights(network: nn.Module, folder: Path, card: ModelCard) -> dict[str, OutlierDetector]:
    verify_weights(folder, card)
    parts: dict[str, dict[str, Tensor]] = {}
    try:
        weights = load((folder / _WEIGHTS).read_bytes())
        for key in [key for key in weights if key.startswith(_FAMILIARITY)]:
            _, kind, name = key.split(".")
            parts.setdefault(kind, {})[name] = weights.pop(key)
        network.load_state_dict(weights)
        return {kind: OutlierDetector(**values) for kind, values in parts.items()}
    except (RuntimeError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{folder}: its weights do not fit the settings in {CARD}.") from error
