"""What a model is to predict: its target, loss, stratification, calibration and scores."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import cross_entropy

from napari_histograph.cohort.checked import CheckedCohort
from napari_histograph.cohort.split import deal_folds, hold_out, numbered
from napari_histograph.training.metrics import Calls, Scores, score

_LOG_TEMPERATURES = math.log(0.1), math.log(100)
# In log-likelihood. A useless model can gain nearly this on the slides that chose its epoch.
_LUCK = 3.0


@dataclass(frozen=True)
class Predictions:
    """(slides, classes) and (slides,), on the CPU, before the classes' prevalence is allowed for.

    A voted call need not be the likeliest class.
    """

    log_probabilities: Tensor
    calls: Tensor

    @classmethod
    def of(cls, logits: Tensor) -> Self:
        return cls(logits.log_softmax(dim=1), logits.argmax(dim=1))

    def reordered(self, order: Sequence[int]) -> "Predictions":
        """Class `order[k]` becomes class k."""
        places = torch.tensor(order).argsort()
        return Predictions(self.log_probabilities[:, order], places[self.calls])


@dataclass(frozen=True)
class Calibration:
    """
    Attributes:
        thresholds: the probabilities that equal logits stand for.
        gain: the log-likelihood, over all the patients, by which the calls beat chance.
    """

    temperature: float
    thresholds: list[float]
    gain: float


@dataclass(frozen=True)
class Classification:
    """One class for each slide of a cohort. Methods take `slides` as indices into that cohort.

    Attributes:
        labels: index `classes`.
        groups: a number that a patient's slides, and copies of an image, share.
        patients: their names, where they are known.
    """

    classes: Sequence[str]
    labels: Sequence[int]
    groups: Sequence[int]
    patients: Sequence[str | None] = ()
    balance_patients: bool = True

    @classmethod
    def of(cls, cohort: CheckedCohort, classes: Sequence[str] = ()) -> Self:
        """`classes` are a saved model's, if one settles them."""
        classes = classes or list(cohort.classes)
        labels = [classes.index(record.label) for record in cohort.records]
        patients = [record.patient for record in cohort.records]
        return cls(classes, labels, cohort.groups, patients, cohort.settings.balance_patients)

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def folds(self, slides: Sequence[int], count: int, seed: int) -> list[list[int]]:
        """Whole patients, with each class spread evenly. There are none if too few can be."""
        folds = deal_folds(self.targets(slides).tolist(), self._groups(slides), count, seed)
        return [list(compress(slides, held)) for held in folds]

    def hold_out(self, slides: Sequence[int], share: float, seed: int) -> list[int]:
        held = hold_out(self.targets(slides).tolist(), self._groups(slides), share, seed)
        return list(compress(slides, held))

    def _groups(self, slides: Sequence[int]) -> list[int]:
        return [self.groups[index] for index in slides]

    def in_order_of(self, slides: Sequence[int]) -> Self:
        """With the classes numbered as these slides meet them, so that names decide nothing."""
        order = list(dict.fromkeys([*(self.labels[n] for n in slides), *range(self.outputs)]))
        classes, labels = [self.classes[n] for n in order], list(map(order.index, self.labels))
        return replace(self, classes=classes, labels=labels)

    def targets(self, slides: Sequence[int]) -> Tensor:
        return torch.tensor([self.labels[index] for index in slides], dtype=torch.long)

    def weights(self, slides: Sequence[int]) -> Tensor:
        """Each class counts the same, and within it each patient. The mean slide counts one.

        Training, the choice of epoch and calibration all weigh slides so.
        """
        units = [(self.labels[n], self.groups[n] if self.balance_patients else n) for n in slides]
        sizes = Counter(units)
        members = Counter(label for label, _ in sizes)
        shares = torch.tensor([1 / sizes[unit] / members[unit[0]] for unit in units])
        return shares / shares.mean()

    def loss(
        self, logits: Tensor, targets: Tensor, weights: Tensor, smoothing: float = 0.0
    ) -> Tensor:
        # torch's weighted mean divides by the weights, which undoes them in a batch of one.
        losses = cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        return (losses * weights).mean()

    def calibrate(
        self, logits: Callable[[float], Tensor], slides: Sequence[int], cohort: Sequence[int] = ()
    ) -> Calibration:
        """What makes probabilities of the (slides, classes) logits at a temperature. No call moves.

        A few slides that are all called right would ask for certainty. So, as in Platt's method,
        labels are smoothed by one part in two more than their number.

        Logits learnt with these weights would need the log of the `cohort`'s prevalence added. But
        a network learns a rare class's few slides by heart, and so has added some of it already.
        """
        from scipy import optimize  # Slow to import, and predicting never needs it.

        prior = self.targets(cohort).bincount(minlength=self.outputs).clamp(min=1).double().log()
        if not slides:
            return Calibration(1.0, prior.softmax(dim=0).tolist(), 0.0)
        targets, weights = self.targets(slides), self.weights(slides)
        shares = np.bincount(numbered(self._groups(slides)), weights) / len(slides)
        # Kish's effective number: a rare class's few patients carry as much weight as all the rest.
        smoothing, patients = 2 / (len(slides) + 2), 1 / float(np.square(shares).sum())

        def loss(log_temperature: float, added: float = 0.0) -> float:
            balanced = logits(math.exp(log_temperature)) - added * prior
            return patients * self.loss(balanced, targets, weights, smoothing).item() + added**2

        best = optimize.minimize_scalar(loss, bounds=_LOG_TEMPERATURES, method="bounded")
        values = best.x, 0.0
        if prior.unique().numel() > 1:
            best = optimize.minimize(lambda x: loss(*x), values, bounds=[_LOG_TEMPERATURES, (0, 1)])
            values = best.x
        thresholds = ((1 - values[1]) * prior).softmax(dim=0).tolist()
        gain = patients * math.log(self.outputs) - float(best.fun)
        return Calibration(math.exp(values[0]), thresholds, gain)

    def calls(self, slides: Sequence[int], probabilities: ArrayLike, calls: ArrayLike) -> Calls:
        """What was said of some slides, with what is known of them."""
        patients = [self.patients[index] for index in slides] if any(self.patients) else None
        return Calls.of(self.targets(slides), probabilities, calls, patients)

    def scores(self, predictions: Predictions, slides: Sequence[int]) -> Scores:
        return score(self.calls(slides, predictions.log_probabilities.exp(), predictions.calls))

    def at_chance(self, scores: Scores, calibration: Calibration) -> bool:
        """Whether luck explains the scores. A few patients who are mostly called right pass."""
        chance = 1 / np.count_nonzero(np.sum(scores.confusion, axis=1))
        needed = chance if calibration.gain > _LUCK else (1 + chance) / 2 - 1e-9
        return bool(scores.class_accuracy <= needed)
