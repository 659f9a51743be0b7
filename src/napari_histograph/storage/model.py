"""A model folder: weights as safetensors, and all else as JSON. Loading runs no code from it."""

from dataclasses import fields
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from napari_histograph.errors import ModelError, OccupiedError, StorageError
from napari_histograph.files.atomic import require_writable, settle, whole_folder
from napari_histograph.methods.familiarity import Familiarity
from napari_histograph.storage.card import CARD, ModelCard
from napari_histograph.storage.manifest import verify, write_manifest

_WEIGHTS, _FAMILIARITY = "weights.safetensors", "familiarity."


def require_room(folder: Path, overwrite: bool) -> None:
    if folder.is_file():
        raise StorageError(f"{folder}: is a file. A model is a folder: choose another name.")
    require_writable(folder)
    settle(folder)
    if not overwrite and any((folder / name).exists() for name in (CARD, _WEIGHTS)):
        raise OccupiedError(folder, "already holds a model")


def save_model(
    card: ModelCard, network: nn.Module, familiarity: Familiarity, folder: Path
) -> ModelCard:
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    weights |= {_FAMILIARITY + name: value for name, value in vars(familiarity).items()}
    with whole_folder(folder) as staged:
        (staged / _WEIGHTS).write_bytes(save(weights))
        return write_manifest(card, staged / CARD, staged / _WEIGHTS)


def verify_weights(folder: Path, card: ModelCard) -> None:
    verify(card, folder / _WEIGHTS, ModelError)


def load_weights(network: nn.Module, folder: Path, card: ModelCard) -> Familiarity:
    verify_weights(folder, card)
    try:
        weights: dict[str, Tensor] = load((folder / _WEIGHTS).read_bytes())
        parts = [weights.pop(_FAMILIARITY + part.name) for part in fields(Familiarity)]
        network.load_state_dict(weights)
    except (RuntimeError, SafetensorError, KeyError) as error:
        raise ModelError(f"{folder}: its weights do not fit the settings in {CARD}.") from error
    return Familiarity(*parts)
