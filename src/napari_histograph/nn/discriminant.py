"""A linear classifier of slides, solved for directly, for a network to start from.

A few dozen labels cannot teach a network, by gradient alone, which of thousands of patches matter:
it learns the slides by heart first. A shrunken linear discriminant has too little freedom for that.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

# Added to the covariance of standardised features: that of patches, and that of whole slides.
_PATCH_SHRINKAGE, _SLIDE_SHRINKAGE = 1.0, 0.1
_SAMPLED = 20_000
# The spread of attention's scores in each round. It sharpens slowly, or it would fix on noise.
_SHARPNESS = (0.5, 1, 1.5, 2, 2, 3, 3, 3, 3)
# How far a typical training slide's own logit starts above the mean logit.
_MARGIN = 2.0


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

    def attention(self, salience: Tensor, features: Tensor) -> Tensor:
        """(N,) a softmax of the salience of one slide's patches."""
        return (features @ (salience / self.deviation).to(features.device)).softmax(dim=0)

    def pooled(self, salience: Tensor) -> Tensor:
        """(S, D) each slide's mean under that attention."""
        means = [(self.attention(salience, rows) @ rows).cpu() for rows in self.read()]
        return (torch.stack(means) - self.mean) / self.deviation

    @cached_property
    def plain(self) -> Tensor:
        return self.pooled(torch.zeros_like(self.mean))

    @cached_property
    def sample(self) -> tuple[Tensor, Tensor]:
        """(P, D) patches, as many of each slide as it allows, and (P,) their slides."""
        random, count = torch.Generator().manual_seed(0), _SAMPLED // len(self.plain) + 1
        some = [r[torch.randperm(len(r), generator=random)[:count]].cpu() for r in self.read()]
        owners = torch.repeat_interleave(torch.tensor(list(map(len, some))))
        return (torch.cat(some) - self.mean) / self.deviation, owners


@dataclass(frozen=True)
class Discriminant:
    """logits = `weight` (the slide's mean under a softmax of `salience` . x) + `bias`."""

    salience: Tensor
    weight: Tensor
    bias: Tensor

    def logits(self, slides: Slides) -> Tensor:
        return slides.pooled(self.salience) @ self.weight.T + self.bias


def discriminants(
    slides: Slides, labels: Tensor, weights: Tensor, normals: Iterable[int]
) -> list[Discriminant]:
    """One for a finding that fills the slide, and one for a focus that each of `normals` lacks."""
    members = _members(labels, weights)

    def solved(salience: Tensor, pooled: Tensor) -> Discriminant:
        means = members @ pooled
        whiten = _whitening(pooled - means[labels], members.mean(dim=0), _SLIDE_SHRINKAGE)
        weight = whiten(means - means.mean(dim=0))
        bias = -(weight * (means + means.mean(dim=0))).sum(dim=1) / 2
        logits = means @ weight.T + bias
        scale = _MARGIN / (logits.diagonal().mean() - logits.mean()).clamp(min=1e-3)
        return Discriminant(salience, weight * scale, bias * scale)

    saliences = [find_salience(slides, labels, weights, normal) for normal in normals]
    focal = [solved(salience, slides.pooled(salience)) for salience in saliences]
    return [solved(torch.zeros_like(slides.mean), slides.plain), *focal]


def find_salience(
    slides: Slides,
    labels: Tensor,
    weights: Tensor,
    normal: int,
    shrinkage: float = _PATCH_SHRINKAGE,
) -> Tensor:
    """(D,) the direction in which a few patches set the other slides apart from the normal ones.

    Each round pools the slides by the last round's salience, and takes as the next the direction
    from normal tissue to what stood out.
    """
    members = _members(labels, weights)
    means = plain = members @ slides.plain
    patches, owners = slides.sample
    shares = (members.mean(dim=0) / owners.bincount())[owners]
    whiten = _whitening(patches - plain[labels[owners]], shares, shrinkage)
    for sharpness in _SHARPNESS:
        found = means[torch.arange(len(means)) != normal].mean(dim=0, keepdim=True)
        lead = whiten(found - (means[normal] + plain[normal]) / 2)[0]
        salience = lead * sharpness / (patches @ lead).std().clamp(min=1e-6)
        means = members @ slides.pooled(salience)
    return salience


def _members(labels: Tensor, weights: Tensor) -> Tensor:
    """(classes, S), whose rows give each class's weighted mean of the slides."""
    members = one_hot(labels) * weights[:, None]
    return (members / members.sum(dim=0)).T


def _whitening(offsets: Tensor, shares: Tensor, shrinkage: float) -> Callable[[Tensor], Tensor]:
    """Divides rows by the shrunken covariance of (N, D) offsets, whose (N,) shares sum to one."""
    covariance = (offsets.T * shares) @ offsets
    factor = torch.linalg.cholesky(covariance + shrinkage * torch.eye(len(covariance)))
    return lambda rows: torch.cholesky_solve(rows.T, factor).T
