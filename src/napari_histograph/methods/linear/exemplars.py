"""Find a focus too small to move its slide's mean: a kind of patch that only some slides have.

Folds, dirt and stray tissue are odd too, but they come in every class. So each odd patch is tried
as an exemplar, by how well its closest match in other patients' slides tells the classes apart.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from napari_histograph.methods.linear.cohort import PatchCohort

SHORTLIST, _NEARER = 256, 128
_TRIED, _KEPT = 2048, 8
_ROWS_AT_ONCE = 2048


def recurring(slides: PatchCohort, abnormal: Tensor, weights: Tensor, groups: Tensor) -> Tensor:
    """(K, S, D) the mean of each slide's closest matches to the best few exemplars.

    Args:
        abnormal: (K, S) under each guess at the normal class.
        weights, groups: (S,) of each slide.
    """
    shortlists = [_shortlist(rows, slides.deviation) for rows in slides.read()]

    def odd() -> Iterator[Tensor]:
        """Each slide's shortlist, less that slide's mean, which holds its stain."""
        for rows, chosen, mean in zip(slides.read(), shortlists, slides.plain, strict=True):
            yield slides.standardise(rows[chosen]) - mean

    random, share = torch.Generator().manual_seed(0), _TRIED // int(abnormal.sum(1).min()) + 1
    tried = [
        rows[torch.randperm(len(rows), generator=random)[: share * wanted]]
        for rows, wanted in zip(odd(), abnormal.any(dim=0).tolist(), strict=True)
    ]
    owners = torch.repeat_interleave(torch.tensor(list(map(len, tried))))
    exemplars = normalize(torch.cat(tried))
    likeness = torch.stack([(normalize(rows) @ exemplars.T).amax(dim=0) for rows in odd()])
    others = weights[:, None] * (groups[:, None] != groups[owners])
    merits = [_separation(likeness, own, others).where(own[owners], -torch.inf) for own in abnormal]
    best = exemplars[torch.stack(merits).argsort(descending=True, stable=True)[:, :_KEPT]]
    matches = [rows[(best @ normalize(rows).T).argmax(dim=2)].mean(dim=1) for rows in odd()]
    return torch.stack(matches, dim=1) + slides.plain


def _shortlist(features: Tensor, deviation: Tensor) -> Tensor:
    """The patches farthest from the slide's mean, and ever fewer of the nearer ones.

    With the farthest alone, one large fold would crowd the finding out.
    """
    mean, deviation = features.mean(dim=0), deviation.to(features.device)
    parts = [(part - mean).div_(deviation).norm(dim=1) for part in features.split(_ROWS_AT_ONCE)]
    count = min(SHORTLIST, len(features))
    ranks = np.union1d(
        np.arange(count), np.geomspace(count, len(features), _NEARER).astype(int) - 1
    )
    return torch.cat(parts).argsort(descending=True, stable=True)[ranks]


def _separation(values: Tensor, abnormal: Tensor, weights: Tensor) -> Tensor:
    """(C,) by how many standard deviations the abnormal slides lead, in each column of (S, C)."""
    sides = one_hot(abnormal.long(), 2).T.float()
    means = sides @ (values * weights) / (sides @ weights)
    variance = ((values - means[abnormal.long()]).square() * weights).sum(dim=0) / weights.sum(
        dim=0
    )
    return ((means[1] - means[0]) / variance.sqrt()).nan_to_num(-torch.inf)
