"""Linear models of a cohort, one for each guess at which class is normal, and the best of them.

Normal tissue comes in slides of every class, and a finding only in its own. So the guess is right
under which a search for foci tells the classes apart. The classes' names play no part.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from napari_histograph.methods.linear.cohort import PatchCohort, attention
from napari_histograph.methods.linear.discriminant import (
    Discriminants,
    discriminants,
    find_saliences,
)
from napari_histograph.methods.linear.exemplars import recurring
from napari_histograph.progress import Progress
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification

_FOLDS = 5
# In log-likelihood: one guess is clearly better than another from about seven to one.
_CLEAR = 2.0


@dataclass
class LinearStart:
    """Nothing is worked out until it is asked for. `training` is the slides that a fit is made on.

    Attributes:
        features: gives a slide's (N, D).
        normals: the classes that may mean that nothing was found.
        exemplars: whether to look also for foci too small to move a slide's mean.
        shrinkage: added to the covariance of the patches' standardised features.
    """

    features: Callable[[int], Tensor]
    task: Classification
    split: Split
    normals: Sequence[int]
    progress: Progress
    exemplars: bool = False
    shrinkage: float = 1.0
    _fits: dict[tuple[int, ...], Discriminants] = field(default_factory=dict)

    @property
    def _guesses(self) -> list[int | None]:
        """What each discriminant takes for the normal class. The first pools by a plain mean."""
        return [None, *list(self.normals) * (1 + self.exemplars)]

    def _read(self, slides: Sequence[int]) -> Iterator[Tensor]:
        for index in slides:
            self.progress.check()
            yield self.features(index)

    def _fit(self, training: Sequence[int]) -> Discriminants:
        if (key := tuple(training)) not in self._fits:
            slides = PatchCohort(partial(self._read, training), len(training))
            labels, weights = self.task.targets(training), self.task.weights(training)
            search = partial(find_saliences, slides, labels, weights, self.normals, self.shrinkage)
            saliences = [torch.zeros_like(slides.mean)[None], *([search()] if self.normals else [])]
            if self.normals and self.exemplars:
                groups = torch.tensor([self.task.groups[index] for index in training])
                abnormal = labels != torch.tensor(self.normals)[:, None]
                saliences.append(search(recurring(slides, abnormal, weights, groups)))
            self._fits[key] = discriminants(slides, labels, weights, torch.cat(saliences))
        return self._fits[key]

    @cached_property
    def _gains(self) -> list[float]:
        """Of each discriminant over chance, on every patient in turn."""
        split, task = self.split, self.task
        logits: list[Tensor] = []
        if len(split.folds) == 1:  # One fold's few patients are too few to choose by.
            split = Split(split.slides, task.folds(split.slides, _FOLDS, split.seed))
        if not (split.folds and self.normals):
            return [0.0] * len(self._guesses)
        for training, fold in zip(split.training_sets, split.folds, strict=True):
            self.progress.report("Comparing the classes", len(logits) / len(split.folds))
            logits.append(self._fit(training).logits(self._read(fold)))
        return [
            task.calibrate(partial(torch.div, each), split.validation).gain
            for each in torch.cat(logits, dim=1)
        ]

    @cached_property
    def normal(self) -> int | None:
        """The class that clearly means nothing was found, if one does."""
        guesses, gains = np.array(self._guesses), np.array(self._gains)
        best = {label: gains[guesses == label].max() for label in self.normals}
        if (label := max(best, key=best.__getitem__, default=None)) is None:
            return None
        gain = best.pop(label)
        return label if gain - _CLEAR > max(*best.values(), gains[0] - 2 * _CLEAR, 0) else None

    def chosen(self, training: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """The best one's salience, weight and bias. Unvalidated, a named normal class decides."""
        best = -1 if len(self.normals) == 1 and not any(self._gains) else np.argmax(self._gains)
        found = self._fit(training)
        return found.saliences[best], found.weights[best], found.biases[best]

    def attention(self, training: Sequence[int], slide: int) -> Tensor:
        """(N,) a slide's mean attention, by the plain mean and by the best guess's foci."""
        guess = self._guesses[np.argmax([-np.inf, *self._gains[1:]])]
        rows = [row for row, own in enumerate(self._guesses) if own in (None, guess)]
        return attention(self._fit(training).saliences[rows], self.features(slide)).mean(0).cpu()

    def salience(self, training: Sequence[int], slide: int, normal: int) -> Tensor:
        """(N,) how far each of a slide's patches stands out from that class."""
        return self.features(slide) @ self._fit(training).saliences[self._guesses.index(normal)]
