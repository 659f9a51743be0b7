"""What a model is to predict: its target, loss, stratification, calibration and scores."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from napari_histograph.metrics.scores import Calls, Scores, score

_TEMPERATURES = 0.1, 100.0
# In log-likelihood. A useless model can gain nearly this on the slides that chose its epoch.
_LUCK = 3.0


@dataclass(frozen=True)
class Predictions:
    """(slides, classes) and (slides,), on the CPU, as if all classes were equally common.

    A voted call need not be the likeliest class.
    """

    log_probabilities: Tensor
    calls: Tensor

    @classmethod
    def of(cls, logits: Tensor) -> Self:
        return cls(logits.log_softmax(dim=1), logits.argmax(dim=1))

    def reordered(self, order: Sequence[int]) -> "Predictions":
        """Class `order[k]` becomes class k."""
        return Predictions(
            self.log_probabilities[:, order], torch.tensor(order).argsort()[self.calls]
        )


@dataclass(frozen=True)
class Calibration:
    """`gain` is the log-likelihood, over all the patients, by which the calls then beat chance."""

    temperature: float
    offsets: Tensor
    gain: float = 0.0

    @classmethod
    def of(cls, values: Sequence[float], gain: float = 0.0) -> Self:
        """From the temperature's logarithm, followed by the offsets."""
        return cls(math.exp(values[0]), torch.tensor(values[1:], dtype=torch.float64), gain)

    def __call__(self, logits: Tensor) -> Tensor:
        return logits / self.temperature + self.offsets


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

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def strata(self) -> Sequence[int]:
        """What a split spreads evenly."""
        return self.labels

    def in_order_of(self, slides: Sequence[int]) -> Self:
        """With the classes numbered as these slides meet them, so that names decide nothing."""
        order = list(dict.fromkeys([*(self.labels[n] for n in slides), *range(self.outputs)]))
        classes, labels = [self.classes[n] for n in order], list(map(order.index, self.labels))
        return replace(self, classes=classes, labels=labels)

    def targets(self, slides: Sequence[int]) -> Tensor:
        return torch.tensor([self.labels[index] for index in slides])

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
        self,
        logits: Tensor,
        slides: Sequence[int],
        fuse: Callable[[Tensor], Predictions] = Predictions.of,
        offsets: bool = True,
    ) -> Calibration:
        """Platt scaling: the temperature and offsets at which `fuse(logits)` has the least loss.

        A few patients who are all called right would ask for certainty. So labels are smoothed by
        one part in two more than the number of patients, and the offsets have a standard normal
        prior. They are needed because a network learns a rare class's few slides by heart.
        """
        from scipy import optimize  # Slow to import, and predicting never needs it.

        targets, weights = self.targets(slides), self.weights(slides)
        members = np.unique([self.groups[index] for index in slides], return_inverse=True)[1]
        shares = np.bincount(members, weights.numpy()) / len(slides)
        # Kish's effective number: a rare class's few patients carry as much weight as all the rest.
        smoothing, patients = 2 / (len(shares) + 2), 1 / float(np.square(shares).sum())

        def loss(values: Sequence[float]) -> float:
            found = Calibration.of(values)
            fused = fuse(found(logits)).log_probabilities
            mean = self.loss(fused, targets, weights, smoothing).item()
            return patients * mean + found.offsets.square().sum().item() / 2

        bounds = tuple(np.log(_TEMPERATURES))
        best = optimize.minimize_scalar(lambda log: loss([log, 0]), bounds=bounds, method="bounded")
        values = [best.x] + [0.0] * self.outputs
        if offsets:
            best = optimize.minimize(loss, values, bounds=[bounds] + [(None, None)] * self.outputs)
            values = best.x
        return Calibration.of(values, patients * math.log(self.outputs) - float(best.fun))

    def prevalence(self, slides: Sequence[int]) -> tuple[float, ...]:
        counts = self.targets(slides).bincount(minlength=self.outputs)
        return tuple((counts.double() / len(slides)).tolist())

    def scores(self, predictions: Predictions, slides: Sequence[int]) -> Scores:
        patients = [self.patients[index] for index in slides] if any(self.patients) else None
        probabilities = predictions.log_probabilities.exp()
        return score(Calls.of(self.targets(slides), probabilities, predictions.calls, patients))

    def at_chance(self, scores: Scores, calibration: Calibration) -> bool:
        """Whether luck explains the scores. A few patients who are mostly called right pass."""
        chance = 1 / np.count_nonzero(np.sum(scores.confusion, axis=1))
        needed = chance if calibration.gain > _LUCK else (1 + chance) / 2 - 1e-9
        return bool(scores.class_accuracy <= needed)
