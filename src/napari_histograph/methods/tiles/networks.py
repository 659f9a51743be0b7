"""The networks that classify a tile from its pixels: HC-GCN, and the paper's comparisons."""

from pathlib import Path
from pkgutil import resolve_name

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from napari_histograph.errors import ModelError, SettingsError
from napari_histograph.features.encoders.weights import find_weights
from napari_histograph.methods.tiles.hcgcn import HCGCN
from napari_histograph.registry import TILES
from napari_histograph.settings import TrainConfig
from napari_histograph.training.module import last_linear
from napari_histograph.training.randomness import SeededInitialisation

# torchvision's own weights, where the model hub has them as safetensors.
_ON_THE_HUB = {"densenet121": "timm/densenet121.tv_in1k"}
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LEAST_ALEXNET_TILE = 63
_TORCHVISION = "torchvision.models"  # Over a second to import, which HC-GCN never needs.


class TileNetwork(nn.Module):
    """From (B, 3, S, S) values of 0 to 255 to (B, classes) logits."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: TrainConfig, classes: int, seed: int = 0) -> None:
        super().__init__()
        if config.method == "alexnet" and config.tile_size < _LEAST_ALEXNET_TILE:
            raise SettingsError(f"alexnet needs a tile size of {_LEAST_ALEXNET_TILE} or more.")
        self.register_buffer("mean", 255 * torch.tensor(_IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(_IMAGENET_DEVIATION).view(3, 1, 1))
        with SeededInitialisation(seed):
            self.model: nn.Module = (
                HCGCN(classes, config)
                if config.method == "hcgcn"
                else resolve_name(_TORCHVISION).get_model(TILES[config.method], num_classes=classes)
            )
        for part in self.model.modules():
            if isinstance(part, nn.BatchNorm2d):
                part.momentum = 0.1  # MobileNetV3's own takes thousands of steps to settle.

    def forward(self, tiles: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        images = (tiles - self.mean) / self.deviation
        return self.model(images.to(dtype).contiguous(memory_format=torch.channels_last))

    def take_weights(
        self, weights: dict[str, Tensor], source: object, rows: list[int] | None
    ) -> None:
        """All of `self.model`'s. Its last layer takes those `rows`, or else stays as it is."""
        last = last_linear(self.model)
        head = next(name for name, part in self.model.named_modules() if part is last)
        own = {k: v for k, v in self.model.state_dict().items() if k.startswith(f"{head}.")}
        if rows:
            own = {name: weights[name][rows] for name in own}
        try:
            self.model.load_state_dict(weights | own)
        except RuntimeError as error:
            raise ModelError(f"{source}: does not hold the weights of this network.") from error


def imagenet_weights(method: str, local: Path | None) -> dict[str, Tensor]:
    if not TILES[method]:
        raise SettingsError(
            f"{method} has no ImageNet weights. Start from an earlier model instead (--start-from)."
        )
    if local or method in _ON_THE_HUB:
        path = find_weights(_ON_THE_HUB.get(method, ""), local)
        try:
            return load_file(path)
        except SafetensorError as error:
            raise ModelError(f"{path}: is damaged ({error}).") from error
    try:
        weights = resolve_name(_TORCHVISION).get_model_weights(TILES[method]).DEFAULT
        return dict(weights.get_state_dict(progress=False, check_hash=True, weights_only=True))
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"The download of {method}'s ImageNet weights failed ({error}). Check the connection, "
            "give them as a .safetensors file (--weights), or train without them."
        ) from error
