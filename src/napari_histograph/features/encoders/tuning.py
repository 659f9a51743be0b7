"""Swap torch's standard layers for quicker ones that give the same features."""

from copy import deepcopy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from napari_histograph.features.encoders import winograd

_ROUNDING, _DENSE_WEIGHTS = 1e-4, 10**7


def tune(model: nn.Module, side: int, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """`model` is in evaluation mode, and takes images of this side. Its weights keep their type.

    Args:
        dtype: the precision that it will be run in.
    """
    model.requires_grad_(False)
    if any(isinstance(part, nn.BatchNorm2d) for part in model.modules()):
        model = _folded(model, torch.linspace(-9, 9, 3 * side**2).sin().view(1, 3, side, side))
    model.to(device).to(memory_format=torch.channels_last)
    if device.type == "cpu" and dtype == torch.float32:
        for name, part in list(model.named_modules()):
            if type(part) is nn.Conv2d and winograd.suits(part):
                model.set_submodule(name, winograd.WinogradConv(part))
            elif type(part) is nn.Conv2d and part.weight.numel() > _DENSE_WEIGHTS:
                model.set_submodule(name, _DenseConv(part))
    return model


class _DenseConv(nn.Module):
    """A kernel as large as its map is a dense layer, whose weights need no reordering each time."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[1:] != self.conv.weight.shape[1:] or self.conv.padding != (0, 0):
            return self.conv(maps)
        rows, weights = (part.permute(0, 2, 3, 1).flatten(1) for part in (maps, self.conv.weight))
        return nn.functional.linear(rows, weights, self.conv.bias)[..., None, None]


def _folded(model: nn.Module, trial: Tensor) -> nn.Module:
    """A batch norm declared after a convolution is mostly fed by it. The trial tells."""
    folded = deepcopy(model)
    for parent in list(folded.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if not (type(conv) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d)):
                continue
            if conv.out_channels == norm.num_features:
                parent.set_submodule(first, fuse_conv_bn_eval(conv, norm))
                parent.set_submodule(second, nn.Sequential(*norm.children()))  # Its activation.
    expected = model(trial)
    return folded if torch.dist(folded(trial), expected) <= _ROUNDING * expected.norm() else model
