"""A linear classifier of slides, solved for directly, for a network to start from.

A few dozen labels cannot teach a network, by gradient alone, which of thousands of patches matter:
it learns the slides by heart first. A shrunken linear discriminant has too little freedom for that.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from napari_histograph.methods.linear.cohort import PatchCohort, pool

# Added to the covariance of whole slides' standardised features.
_SLIDE_SHRINKAGE = 0.1
# The spread of attention's scores in each round. It sharpens slowly, or it would fix on noise.
_BLUNT, _SHARP = (0.5, 1, 1.5, 2, 2, 3), (3, 3, 3)
# How far a typical training slide's own logit starts above the mean logit.
_MARGIN = 2.0


@dataclass(frozen=True)
class Discriminants:
    """K of them, in the features' own units.

    logits = `weights` (the slide's mean under a softmax of `saliences` . x) + `biases`.

    Attributes:
        saliences, weights, biases: (K, D), (K, classes, D) and (K, classes).
    """

    saliences: Tensor
    weights: Tensor
    biases: Tensor

    def logits(self, slides: Iterable[Tensor]) -> Tensor:
        """(K, S, classes)."""
        return pool(self.saliences, slides) @ self.weights.mT + self.biases[:, None]


def discriminants(
    slides: PatchCohort, labels: Tensor, weights: Tensor, saliences: Tensor
) -> Discriminants:
    """One for each of (K, D) saliences. That of zero is for a finding that fills the slide."""
    members, found = _members(labels, weights), []
    for pooled in slides.pooled(saliences):
        means = members @ pooled
        whiten = _whitening(pooled - means[labels], members.mean(dim=0), _SLIDE_SHRINKAGE)
        weight = whiten(means - means.mean(dim=0))
        bias = -(weight * (means + means.mean(dim=0))).sum(dim=1) / 2
        logits = means @ weight.T + bias
        scale = _MARGIN / (logits.diagonal().mean() - logits.mean()).clamp(min=1e-3)
        weight = weight * scale / slides.deviation
        found.append((weight, bias * scale - weight @ slides.mean))
    return Discriminants(saliences / slides.deviation, *map(torch.stack, zip(*found, strict=True)))


def find_saliences(
    slides: PatchCohort,
    labels: Tensor,
    weights: Tensor,
    normals: Sequence[int],
    shrinkage: float,
    guesses: Tensor | None = None,
) -> Tensor:
    """(K, D) for each of `normals`, the direction in which a few patches set other slides apart.

    Each round pools the slides by the last round's salience, and takes as the next the direction
    from normal tissue to what stood out. The first takes plain means, or (K, S, D) `guesses`.
    """
    members, normal = _members(labels, weights), list(normals)
    plain = members @ slides.plain
    shares = (members.mean(dim=0) / slides.owners.bincount())[slides.owners]
    whiten = _whitening(slides.sample - plain[labels[slides.owners]], shares, shrinkage)

    def sharpened(means: Tensor, sharpness: float) -> Tensor:
        own = means[torch.arange(len(normal)), normal]
        leads = whiten((means.sum(dim=1) - own) / (len(plain) - 1) - (own + plain[normal]) / 2)
        return leads * sharpness / (leads @ slides.sample.T).std(dim=1, keepdim=True).clamp(1e-6)

    rounds = _BLUNT + _SHARP if guesses is None else _SHARP
    start = plain.expand(len(normal), -1, -1) if guesses is None else members @ guesses
    saliences = sharpened(start, rounds[0])
    for sharpness in rounds[1:]:
        saliences = sharpened(members @ slides.pooled(saliences), sharpness)
    return saliences


def _members(labels: Tensor, weights: Tensor) -> Tensor:
    """(classes, S), whose rows give each class's weighted mean of the slides."""
    members = one_hot(labels) * weights[:, None]
    return (members / members.sum(dim=0)).T


def _whitening(offsets: Tensor, shares: Tensor, shrinkage: float) -> Callable[[Tensor], Tensor]:
    """Divides rows by the shrunken covariance of (N, D) offsets, whose (N,) shares sum to one."""
    covariance = (offsets.T * shares) @ offsets
    factor = torch.linalg.cholesky(covariance + shrinkage * torch.eye(len(covariance)))
    return lambda rows: torch.cholesky_solve(rows.T, factor).T
