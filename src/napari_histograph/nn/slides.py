"""A cohort's patches, as the linear start reads them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

_SAMPLED = 20_000


@dataclass(frozen=True)
class Slides:
    """Every patch of S slides, read anew for each pooling because they may not fit in memory.

    A sample would not do: it leaves out a focus of a few patches in a thousand.

    Attributes:
        read: gives each slide's (N, D) features, which `mean` and `deviation` standardise.
    """

    read: Callable[[], Iterable[Tensor]]
    mean: Tensor
    deviation: Tensor

    def standardise(self, features: Tensor) -> Tensor:
        return (features.cpu() - self.mean) / self.deviation

    def attention(self, salience: Tensor, features: Tensor) -> Tensor:
        """(N,) a softmax of the salience of one slide's patches."""
        return (features @ (salience / self.deviation).to(features.device)).softmax(dim=0)

    def pooled(self, salience: Tensor) -> Tensor:
        """(S, D) each slide's mean under that attention."""
        return self._pool(salience) if salience.any() else self.plain

    def _pool(self, salience: Tensor) -> Tensor:
        means = [(self.attention(salience, rows) @ rows).cpu() for rows in self.read()]
        return self.standardise(torch.stack(means))

    @cached_property
    def plain(self) -> Tensor:
        return self._pool(torch.zeros_like(self.mean))

    @cached_property
    def sample(self) -> tuple[Tensor, Tensor]:
        """(P, D) patches, as many of each slide as it allows, and (P,) their slides."""
        random, count = torch.Generator().manual_seed(0), _SAMPLED // len(self.plain) + 1
        some = [r[torch.randperm(len(r), generator=random)[:count]].cpu() for r in self.read()]
        owners = torch.repeat_interleave(torch.tensor(list(map(len, some))))
        return self.standardise(torch.cat(some)), owners
