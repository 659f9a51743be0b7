"""Scores of a set of predictions."""

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel


class Scores(BaseModel, frozen=True):
    """Averages are over the classes that the scored slides have.

    Attributes:
        confusion: rows are true classes and columns are calls, both in the model's order.
    """

    slides: int
    accuracy: float
    macro_f1: float
    auc: float
    confusion: list[list[int]]


def macro_f1(labels: ArrayLike, probabilities: ArrayLike) -> float:
    from sklearn.metrics import f1_score  # A second to import, which predicting never needs.

    calls = np.argmax(probabilities, axis=1)
    return float(f1_score(labels, calls, labels=np.unique(labels), average="macro"))


def score(labels: ArrayLike, probabilities: ArrayLike) -> Scores:
    """Score (slides, classes) probabilities against labels of at least two classes."""
    from sklearn.metrics import confusion_matrix, roc_auc_score

    truth, chances = np.asarray(labels), np.asarray(probabilities)
    calls = chances.argmax(axis=1)
    return Scores(
        slides=len(truth),
        accuracy=float(np.mean(calls == truth)),
        macro_f1=macro_f1(truth, chances),
        auc=float(np.mean([roc_auc_score(truth == c, chances[:, c]) for c in np.unique(truth)])),
        confusion=confusion_matrix(truth, calls, labels=range(chances.shape[1])).tolist(),
    )
