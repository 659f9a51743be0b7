"""Random numbers from generators of our own. torch's global one belongs to the host."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_DRAWS = {"uniform_", "normal_", "kaiming_uniform_", "trunc_normal_"}


class SeededInitialisation(TorchFunctionMode):
    """While it is entered, the layers that this thread makes draw their weights from the seed."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self._random = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        own = {"generator": self._random} if function.__name__ in _DRAWS else {}
        return function(*args, **(kwargs or {}) | own)


class _Dropout(nn.Module):
    def __init__(self, share: float, random: torch.Generator) -> None:
        super().__init__()
        self._share, self._random = share, random

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        kept = torch.rand(values.shape, generator=self._random) >= self._share
        return values * kept.to(values.device) / (1 - self._share)


def seed_dropout(network: nn.Module, random: torch.Generator) -> bool:
    """Make the network's dropout draw from `random`, and say whether it has any."""
    layers = {name: part for name, part in network.named_modules() if isinstance(part, nn.Dropout)}
    for name, layer in layers.items():
        network.set_submodule(name, _Dropout(layer.p, random))
    return bool(layers)
