"""A linear classifier of slides, solved for directly, for a network to start from.

A few dozen labels cannot teach a network, by gradient alone, which of thousands of patches matter:
it learns the slides by heart first. A shrunken linear discriminant has too little freedom for that.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence

# Added to the covariance of standardised features: that of patches, and that of whole slides.
_PATCH_SHRINKAGE, _SLIDE_SHRINKAGE = 1.0, 0.1
_PATCHES_FOR_COVARIANCE = 20_000
# The spread of attention's scores in each round. It sharpens slowly, or it would fix on noise.
_SHARPNESS = (0.5, 1, 1.5, 2, 2, 3, 3, 3, 3)
# How far a typical training slide's own logit starts above the mean logit.
_MARGIN = 2.0


@dataclass(frozen=True)
class Sample:
    """(S, N, D) patches of S slides, and (S, N) which of the rows are patches and not padding."""

    features: Tensor
    present: Tensor

    @classmethod
    def of(cls, slides: list[Tensor]) -> "Sample":
        present = [torch.ones(len(rows), dtype=torch.bool) for rows in slides]
        return cls(pad_sequence(slides, True), pad_sequence(present, True))

    def pooled(self, salience: Tensor) -> Tensor:
        """(S, D) each slide's mean under a softmax of its patches' salience."""
        scores = (self.features @ salience).masked_fill(~self.present, -torch.inf)
        return (scores.softmax(dim=1)[:, None] @ self.features)[:, 0]

    def some(self, count: int) -> tuple[Tensor, Tensor]:
        """About `count` patches, as many of each slide as it allows, and (count,) their slides."""
        kept = self.present[:, : count // len(self.present) + 1]
        return self.features[:, : kept.shape[1]][kept], kept.nonzero()[:, 0]


@dataclass(frozen=True)
class Discriminant:
    """logits = `weight` (the slide's mean under a softmax of `salience` . x) + `bias`."""

    salience: Tensor
    weight: Tensor
    bias: Tensor

    def logits(self, slides: Sample) -> Tensor:
        return slides.pooled(self.salience) @ self.weight.T + self.bias


def discriminants(
    slides: Sample, labels: Tensor, weights: Tensor, normal: int | None
) -> list[Discriminant]:
    """One for a finding that fills the slide and, if there is a `normal` class, one for a focus."""
    members = _members(labels, weights)

    def solved(salience: Tensor) -> Discriminant:
        pooled = slides.pooled(salience)
        means = members @ pooled
        whiten = _whitening(pooled - means[labels], members.mean(dim=0), _SLIDE_SHRINKAGE)
        weight = whiten(means - means.mean(dim=0))
        bias = -(weight * (means + means.mean(dim=0))).sum(dim=1) / 2
        logits = means @ weight.T + bias
        scale = _MARGIN / (logits.diagonal().mean() - logits.mean()).clamp(min=1e-3)
        return Discriminant(salience, weight * scale, bias * scale)

    plain = solved(torch.zeros_like(slides.features[0, 0]))
    if normal is None:
        return [plain]
    return [plain, solved(find_salience(slides, labels, weights, normal))]


def find_salience(
    slides: Sample,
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
    means = plain = members @ slides.pooled(torch.zeros_like(slides.features[0, 0]))
    patches, owners = slides.some(_PATCHES_FOR_COVARIANCE)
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
