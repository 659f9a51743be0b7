"""A cohort's patches, as the linear start reads them."""

from collections.abc import Callable, Iterable
from functools import cached_property

import torch
from torch import Tensor

from napari_histograph.features.scaling import deviations

_SAMPLED = 20_000


def attention(saliences: Tensor, features: Tensor) -> Tensor:
    """(K, N) for each of (K, D) saliences, a softmax over one slide's (N, D) patches."""
    return (saliences.to(features.device) @ features.T).softmax(dim=1)


def pool(saliences: Tensor, slides: Iterable[Tensor]) -> Tensor:
    """(K, S, D) each slide's mean under that attention."""
    return torch.stack([(attention(saliences, rows) @ rows).cpu() for rows in slides], dim=1)


class PatchCohort:
    """Every patch of S slides, read anew for each pooling because they may not fit in memory.

    A sample would not do: it leaves out a focus of a few patches in a thousand.

    Attributes:
        read: gives each slide's (N, D) features, which `mean` and `deviation` standardise.
        sample, owners: (P, D) standardised patches, as many of each slide, and (P,) their slides.
    """

    def __init__(self, read: Callable[[], Iterable[Tensor]], count: int) -> None:
        random, each = torch.Generator().manual_seed(0), _SAMPLED // count + 1
        some = [rows[torch.randperm(len(rows), generator=random)[:each]].cpu() for rows in read()]
        sample = torch.cat(some)
        self.read, self.mean, self.deviation = read, sample.mean(dim=0), deviations(sample)
        self.sample = self.standardise(sample)
        self.owners = torch.repeat_interleave(torch.tensor(list(map(len, some))))

    def standardise(self, features: Tensor) -> Tensor:
        return (features.cpu() - self.mean) / self.deviation

    def pooled(self, saliences: Tensor) -> Tensor:
        """As `pool`, in standardised units."""
        return self.standardise(pool(saliences / self.deviation, self.read()))

    @cached_property
    def plain(self) -> Tensor:
        """(S, D) each slide's mean."""
        return self.pooled(torch.zeros_like(self.mean)[None])[0]
