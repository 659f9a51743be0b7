"""A linear classifier of slides, solved for directly, for a network to start from.

A few dozen labels cannot teach a network, by gradient alone, which of thousands of patches matter:
it learns the slides by heart first. A shrunken linear discriminant has too little freedom for that.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from napari_histograph.nn.slides import Slides

# Added to the covariance of standardised features: that of patches, and that of whole slides.
_PATCH_SHRINKAGE, _SLIDE_SHRINKAGE = 1.0, 0.1
# The spread of attention's scores in each round. It sharpens slowly, or it would fix on noise.
_BLUNT, _SHARP = (0.5, 1, 1.5, 2, 2, 3), (3, 3, 3)
# How far a typical training slide's own logit starts above the mean logit.
_MARGIN = 2.0


@dataclass(frozen=True)
class Discriminant:
    """logits = `weight` (the slide's mean under a softmax of `salience` . x) + `bias`."""

    salience: Tensor
    weight: Tensor
    bias: Tensor

    def logits(self, slides: Slides) -> Tensor:
        return slides.pooled(self.salience) @ self.weight.T + self.bias


def discriminant(slides: Slides, labels: Tensor, weights: Tensor, salience: Tensor) -> Discriminant:
    """With a salience of zero, it is for a finding that fills the slide."""
    members, pooled = _members(labels, weights), slides.pooled(salience)
    means = members @ pooled
    whiten = _whitening(pooled - means[labels], members.mean(dim=0), _SLIDE_SHRINKAGE)
    weight = whiten(means - means.mean(dim=0))
    bias = -(weight * (means + means.mean(dim=0))).sum(dim=1) / 2
    logits = means @ weight.T + bias
    scale = _MARGIN / (logits.diagonal().mean() - logits.mean()).clamp(min=1e-3)
    return Discriminant(salience, weight * scale, bias * scale)


def find_salience(
    slides: Slides,
    labels: Tensor,
    weights: Tensor,
    normal: int,
    shrinkage: float = _PATCH_SHRINKAGE,
    guess: Tensor | None = None,
) -> Tensor:
    """(D,) the direction in which a few patches set the other slides apart from the normal ones.

    Each round pools the slides by the last round's salience, and takes as the next the direction
    from normal tissue to what stood out. The first takes plain means, or an (S, D) `guess`.
    """
    members = _members(labels, weights)
    plain = members @ slides.plain
    start, rounds = (plain, _BLUNT + _SHARP) if guess is None else (members @ guess, _SHARP)
    patches, owners = slides.sample
    shares = (members.mean(dim=0) / owners.bincount())[owners]
    whiten = _whitening(patches - plain[labels[owners]], shares, shrinkage)

    def sharpened(means: Tensor, sharpness: float) -> Tensor:
        found = means[torch.arange(len(means)) != normal].mean(dim=0, keepdim=True)
        lead = whiten(found - (means[normal] + plain[normal]) / 2)[0]
        return lead * sharpness / (patches @ lead).std().clamp(min=1e-6)

    salience = sharpened(start, rounds[0])
    for sharpness in rounds[1:]:
        salience = sharpened(members @ slides.pooled(salience), sharpness)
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
