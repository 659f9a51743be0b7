"""Temperature scaling: one divisor of the logits, so that probabilities mean what they say."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from napari_histograph.training.lesson import Split

_COLDEST, _HOTTEST = 0.1, 100.0


@dataclass(frozen=True)
class Calibration:
    temperature: float
    loss: float


def calibrate(
    log_probabilities: Callable[[float], Tensor], split: Split, witnesses: int
) -> Calibration:
    """The temperature at which the validation slides' (slides, classes) have the least loss.

    A few slides that are all called right would ask for certainty. So, as in Platt's method, each
    label is doubted a little: by one part in two more than the number of `witnesses`.
    """
    from scipy.optimize import minimize_scalar  # Slow to import, and predicting never needs it.

    labels = torch.tensor([split.labels[index] for index in split.validation])
    doubt = 2 / (witnesses + 2)

    def loss(log_temperature: float) -> float:
        found = log_probabilities(math.exp(log_temperature))
        return cross_entropy(found, labels, label_smoothing=doubt).item()

    best = minimize_scalar(loss, bounds=(math.log(_COLDEST), math.log(_HOTTEST)), method="bounded")
    return Calibration(math.exp(best.x), float(best.fun))
