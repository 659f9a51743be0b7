"""Start each network of a DiffPool ensemble from the discriminant that validates best."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from napari_histograph.methods.bags import BagStore
from napari_histograph.nn.diffpool import WeightedDiffPool
from napari_histograph.nn.discriminant import Discriminant, discriminant, find_salience
from napari_histograph.nn.exemplars import SHORTLIST, recurring
from napari_histograph.nn.slides import Slides
from napari_histograph.progress import Progress
from napari_histograph.training.calibration import calibrate
from napari_histograph.training.lesson import Split

# Up to this many patches, a sample with its neighbours would be little less than the slide.
MOST_SEEN_WHOLE = 2048


def start_linear(
    networks: Sequence[WeightedDiffPool],
    bags: BagStore,
    split: Split,
    weights: Sequence[Tensor],
    normals: Sequence[int],
    progress: Progress,
) -> list[dict[int, Tensor]]:
    """The validation slides say whether the finding is a focus.

    With none, it is one if the normal class is known.

    Args:
        weights: for each network, those of all the slides.
        normals: the classes that may mean that nothing was found.

    Returns:
        For each network and each large slide that it learns from, every patch's chance of being
        drawn. It is the mean of all the discriminants' attention, whichever was chosen.
    """

    def read(indices: Sequence[int]) -> Iterator[Tensor]:
        for index in indices:
            progress.check()
            yield bags.in_place(index).features

    candidates: list[list[Discriminant]] = []
    logits, chances = [], []
    for network, lesson, fold, own in zip(
        networks, split.lessons, split.folds, weights, strict=True
    ):
        progress.report("Looking for what tells the classes apart", len(candidates) / len(networks))
        slides, held = (
            Slides(partial(read, part), network.mean, network.deviation) for part in (lesson, fold)
        )
        labels, groups = torch.tensor([split.labels, split.groups])[:, lesson]
        shares, saliences = own[lesson].cpu(), [torch.zeros_like(network.mean)]
        for normal in normals:
            saliences.append(find_salience(slides, labels, shares, normal))
            if max(bags.sizes) > SHORTLIST:
                guess = recurring(slides, labels != normal, shares, groups)
                saliences.append(find_salience(slides, labels, shares, normal, guess=guess))
        candidates.append([discriminant(slides, labels, shares, each) for each in saliences])
        if fold:
            logits.append(torch.stack([each.logits(held) for each in candidates[-1]]))
        large = [index for index in lesson if bags.sizes[index] > MOST_SEEN_WHOLE]
        drawn = (_chances(slides, saliences, rows) for rows in read(large))
        chances.append(dict(zip(large, drawn, strict=True)))
    unvalidated = -1 if len(normals) == 1 else 0
    kind = _best(torch.cat(logits, dim=1), split) if logits else unvalidated
    for network, found in zip(networks, candidates, strict=True):
        network.start_from(found[kind])
    return chances


def _best(logits: Tensor, split: Split) -> int:
    """Of (discriminants, validation slides, classes)."""
    # With few patients, being surer of their many slides is no reason to prefer a model.
    patients = len({split.groups[index] for index in split.validation})
    fits = [calibrate(partial(torch.div, each), split, patients) for each in logits]
    return int(np.argmin([fit.loss for fit in fits]))


def _chances(slides: Slides, saliences: Sequence[Tensor], features: Tensor) -> Tensor:
    return torch.stack([slides.attention(each, features) for each in saliences]).mean(dim=0).cpu()
