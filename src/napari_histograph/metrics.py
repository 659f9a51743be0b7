"""Scores of a set of predictions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel


class Scores(BaseModel, frozen=True):
    """Averages are over the classes that the scored slides have.

    Attributes:
        accuracy: by image (IA).
        patient_accuracy: its mean over patients (PA), or None where they are unknown.
        class_accuracy: its mean over classes (PLA).
        confusion: rows are true classes and columns are calls, both in the model's order.
    """

    slides: int
    accuracy: float
    patient_accuracy: float | None
    class_accuracy: float
    macro_f1: float
    auc: float
    confusion: list[list[int]]

    def summary(self) -> str:
        by_patient = (
            ""
            if self.patient_accuracy is None
            else f"{self.patient_accuracy:.0%} by patient (PA), "
        )
        return (
            f"accuracy {self.accuracy:.0%} by image (IA), {by_patient}{self.class_accuracy:.0%} "
            f"by class (PLA); macro-F1 {self.macro_f1:.2f}, AUC {self.auc:.2f}"
        )


def macro_f1(labels: ArrayLike, calls: ArrayLike) -> float:
    from sklearn.metrics import f1_score  # A second to import, which predicting never needs.

    return float(f1_score(labels, calls, labels=np.unique(labels), average="macro"))


def score(
    labels: ArrayLike,
    probabilities: ArrayLike,
    calls: ArrayLike,
    patients: Sequence[str | None] | None,
) -> Scores:
    """Score calls and (slides, classes) probabilities against labels of at least two classes."""
    from sklearn.metrics import confusion_matrix, roc_auc_score

    truth, chances = np.asarray(labels), np.asarray(probabilities)
    right = truth == np.asarray(calls)

    def mean_over(groups: ArrayLike) -> float:
        members = np.unique(groups, return_inverse=True)[1]
        return float(np.mean(np.bincount(members, right) / np.bincount(members)))

    return Scores(
        slides=len(truth),
        accuracy=float(right.mean()),
        patient_accuracy=mean_over(np.array(patients)) if patients else None,
        class_accuracy=mean_over(truth),
        macro_f1=macro_f1(truth, calls),
        auc=float(np.mean([roc_auc_score(truth == c, chances[:, c]) for c in np.unique(truth)])),
        confusion=confusion_matrix(truth, calls, labels=range(chances.shape[1])).tolist(),
    )
