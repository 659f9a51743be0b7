"""Rewrite a timm model so that it gives the same features sooner."""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, linear
from torch.nn.utils import fuse_conv_bn_eval

from napari_histograph.features import winograd

_PART_PIXELS = 4 * 112**2
_VGG_WIDE_LAYERS = 10


def tune(model: Any, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """The model is changed in place, and must be in evaluation mode."""
    families = timm.models.ResNet, timm.models.DenseNet, timm.models.EfficientNet
    if isinstance(model, families):
        _fold_batch_norm(model)
    model.to(device, dtype, memory_format=torch.channels_last).requires_grad_(False)
    if device.type == "cpu":
        _cut_wide_layers(model)
    if device.type == "cpu" and dtype == torch.float32:
        _use_winograd(model)
    return model


def _fold_batch_norm(model: nn.Module) -> None:
    """In these families, a batch norm declared straight after a convolution is fed by it."""
    for parent in list(model.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, getattr(norm, "act", nn.Identity()))


class _InParts(nn.Sequential):
    """Takes a few images at a time."""

    def forward(self, images: Tensor) -> Tensor:
        length = max(_PART_PIXELS // images[0, 0].numel(), 1)
        return torch.cat(list(map(super().forward, images.split(length))))


def _cut_wide_layers(model: Any) -> None:
    """Early layers need small batches, to stay in the cache; late ones large, to share weights."""
    if isinstance(model, timm.models.ResNet):
        names = "conv1", "bn1", "act1", "maxpool", "layer1"
        early = _InParts(*(getattr(model, name) for name in names))
        for name in names:
            setattr(model, name, early if name == names[0] else nn.Identity())
    elif isinstance(model, timm.models.VGG):
        layers = list(model.features)
        early = _InParts(*layers[:_VGG_WIDE_LAYERS])
        model.features = nn.Sequential(early, *layers[_VGG_WIDE_LAYERS:])
        model.pre_logits = _VggTop(model.pre_logits)


class _VggTop(nn.Module):
    """VGG's two dense layers, which timm runs as convolutions over a map stretched to 7 x 7.

    Stretching is linear, so it goes into the weights: for a quarter, that leaves a fifth of them.
    """

    def __init__(self, top: Any) -> None:
        super().__init__()
        self.first, self.second = top.fc1, top.fc2
        self._weights: dict[int, Tensor] = {}

    def forward(self, maps: Tensor) -> Tensor:
        side, kernel = maps.shape[-1], self.first.kernel_size[0]
        if side >= kernel:
            return self.second(self.first(maps).relu_()).relu_()
        if side not in self._weights:
            stretch = adaptive_avg_pool2d(torch.eye(side**2).view(-1, side, side), kernel).flatten(
                1
            )
            self._weights[side] = torch.cat(
                [
                    (stretch @ part.permute(0, 2, 3, 1).flatten(1, 2).float()).flatten(1)
                    for part in self.first.weight.split(256)
                ]
            ).to(maps.dtype)
        hidden = linear(maps.permute(0, 2, 3, 1).flatten(1), self._weights[side], self.first.bias)
        hidden = linear(hidden.relu_(), self.second.weight.flatten(1), self.second.bias)
        return hidden.relu_()[..., None, None]


def _use_winograd(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, part in list(parent.named_children()):
            if type(part) is nn.Conv2d and winograd.suits(part):
                setattr(parent, name, winograd.WinogradConv(part))
