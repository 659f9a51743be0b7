"""A model folder: weights as safetensors, and all else as JSON. Loading runs no code from it."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load, save

from napari_histograph.errors import ModelError, OccupiedError, StorageError
from napari_histograph.files.atomic import require_writable, whole_folder
from napari_histograph.files.identity import digest
from napari_histograph.methods.pooling import make_network
from napari_histograph.nn.bag import BagNetwork
from napari_histograph.storage.card import CARD, ModelCard, read_card
from napari_histograph.storage.manifest import verify, write_manifest

_WEIGHTS = "weights.safetensors"


@dataclass(frozen=True, eq=False)
class Model:
    card: ModelCard
    network: BagNetwork

    @property
    def identity(self) -> str:
        # Only what the file holds, so that a setting added by a later release changes no identity.
        settings = self.card.settings.model_dump(exclude_unset=True)
        return digest(self.card.checksum, self.card.classes, settings)


def require_room(folder: Path, overwrite: bool) -> None:
    if folder.is_file():
        raise StorageError(f"{folder}: is a file. A model is a folder: choose another name.")
    if not overwrite and any((folder / name).exists() for name in (CARD, _WEIGHTS)):
        raise OccupiedError(folder, "already holds a model")
    require_writable(folder)


def save_model(card: ModelCard, network: BagNetwork, folder: Path) -> ModelCard:
    with whole_folder(folder) as staged:
        (staged / _WEIGHTS).write_bytes(save({k: v.cpu() for k, v in network.state_dict().items()}))
        return write_manifest(card, staged / CARD, staged / _WEIGHTS)


def load_model(folder: Path, device: torch.device) -> Model:
    card = read_card(folder)
    verify(card, folder / _WEIGHTS, ModelError)
    with torch.device("meta"):
        network = make_network(card.settings, card.feature_count, len(card.classes))
    try:
        network.load_state_dict(load((folder / _WEIGHTS).read_bytes()), assign=True)
    except RuntimeError as error:
        raise ModelError(f"{folder}: its weights do not fit the settings in {CARD}.") from error
    return Model(card, network.to(device).eval())
