"""Scores of a set of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# Each metric's key, and its name in a table.
METRICS = {
    "accuracy": "Accuracy by image (IA)",
    "patient_accuracy": "Accuracy by patient (PA)",
    "class_accuracy": "Accuracy by class (PLA)",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "macro_f1": "Macro-F1",
    "micro_precision": "Micro precision",
    "micro_recall": "Micro recall",
    "micro_f1": "Micro-F1",
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "calibration_error": "Calibration error",
    "brier": "Brier score",
}
CLASS_METRICS = {
    "precision": "Precision",
    "recall": "Recall (sensitivity)",
    "specificity": "Specificity",
    "f1": "F1",
    "auc": "AUC",
}
_CONFIDENCE_BINS = 10


@dataclass(frozen=True, eq=False)
class Calls:
    """(N,) true classes, (N, classes) probabilities and (N,) calls; and the slides' patients."""

    labels: Indices
    probabilities: Floats
    calls: Indices
    patients: Sequence[str | None] | None = None

    @classmethod
    def of(
        cls,
        labels: ArrayLike,
        probabilities: ArrayLike,
        calls: ArrayLike,
        patients: Sequence[str | None] | None = None,
    ) -> "Calls":
        return cls(np.asarray(labels), np.asarray(probabilities), np.asarray(calls), patients)

    @property
    def confidence(self) -> Floats:
        """The probability of the class that was called."""
        return self.probabilities[np.arange(len(self.calls)), self.calls]

    @property
    def confidence_bins(self) -> Floats:
        """(N, bins) which tenth each confidence lies in."""
        bins = (self.confidence * _CONFIDENCE_BINS).astype(int).clip(max=_CONFIDENCE_BINS - 1)
        return np.eye(_CONFIDENCE_BINS)[bins]

    def confusion(self) -> Indices:
        """Rows are true classes, and columns are calls."""
        count = self.probabilities.shape[1]
        return np.bincount(self.labels * count + self.calls, minlength=count**2).reshape(count, -1)


class Scores(BaseModel, frozen=True):
    """Averages are over the classes that the scored slides have.

    Attributes:
        accuracy: by image (IA).
        patient_accuracy: its mean over patients (PA), or None where they are unknown.
        class_accuracy: its mean over classes (PLA).
        confusion: rows are true classes and columns are calls, both in the model's order.
    """

    slides: int
    patients: int | None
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


def score(found: Calls) -> Scores:
    """For labels of at least two classes."""
    values = measure(found, np.ones((1, len(found.labels))))
    named = {name: values[name][0] for name in Scores.model_fields if name in values}
    return Scores(
        slides=len(found.labels),
        patients=len(set(found.patients)) if found.patients else None,
        confusion=found.confusion().tolist(),
        **{name: None if np.isnan(value) else value for name, value in named.items()},
    )


def at_prevalence(balanced: ArrayLike, thresholds: Sequence[float]) -> Floats:
    """By Bayes's rule, from a network's (..., classes) probabilities and its thresholds."""
    weighted = np.asarray(balanced) * (thresholds or 1.0)
    return weighted / weighted.sum(axis=-1, keepdims=True)


def class_key(metric: str, label: int) -> str:
    return f"{metric}:{label}"


@np.errstate(invalid="ignore", divide="ignore")
def measure(found: Calls, weights: Floats, normal: int | None = None) -> dict[str, Floats]:
    """Each of `METRICS`, and each class's `CLASS_METRICS`, for each row of (B, N) slide weights.

    The rows are a bootstrap's resamples, which scikit-learn would take minutes to score one by one.
    What is undefined is NaN. Sensitivity and specificity are for any finding against the `normal`
    class or, if there is none, means over the classes.
    """
    classes = np.eye(found.probabilities.shape[1])
    truth, said = classes[found.labels], classes[found.calls]
    right, total = (truth * said).sum(axis=1), weights.sum(axis=1)
    actual, called, hits = weights @ truth, weights @ said, weights @ (truth * said)
    others = total[:, None] - actual
    by_class = {
        "precision": np.where(called > 0, hits / called, 0),
        "recall": hits / actual,
        "specificity": 1 - (called - hits) / others,
        "f1": 2 * hits / (actual + called),
        "auc": np.stack(
            [_auc(*pair, weights) for pair in zip(truth.T, found.probabilities.T, strict=True)], 1
        ),
    }
    by_class = {name: np.where(actual > 0, values, np.nan) for name, values in by_class.items()}
    macro = {
        name: np.where(actual > 0, values, 0).sum(axis=1) / (actual > 0).sum(axis=1)
        for name, values in by_class.items()
    }
    accuracy, gaps = weights @ right / total, (right - found.confidence)[:, None]
    sensitivity, specificity = macro["recall"], macro["specificity"]
    if normal is not None:
        sensitivity = 1 - (called - hits)[:, normal] / others[:, normal]
        specificity = by_class["recall"][:, normal]
    return {
        "accuracy": accuracy,
        "patient_accuracy": _patient_accuracy(right, found.patients, weights),
        "class_accuracy": macro["recall"],
        **{f"macro_{name}": macro[name] for name in ("precision", "recall", "f1")},
        # With one call for each slide, every false positive is another class's false negative.
        **{f"micro_{name}": accuracy for name in ("precision", "recall", "f1")},
        "auc": macro["auc"],
        "sensitivity": sensitivity,
        "specificity": specificity,
        "calibration_error": np.abs(weights @ (found.confidence_bins * gaps)).sum(axis=1) / total,
        "brier": weights @ np.square(found.probabilities - truth).sum(axis=1) / total / 2,
        **{
            class_key(name, label): column
            for name, values in by_class.items()
            for label, column in enumerate(values.T)
        },
    }


def _patient_accuracy(
    right: Floats, patients: Sequence[str | None] | None, weights: Floats
) -> Floats:
    if not patients:
        return np.full(len(weights), np.nan)
    _, members, sizes = np.unique(np.array(patients), return_inverse=True, return_counts=True)
    return weights @ (right / sizes[members]) / (weights @ (1 / sizes[members]))


def roc_counts(truth: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """(B, thresholds + 1) false and true positives, from the highest threshold down."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    false, true = (
        np.pad((weights * side)[:, order].cumsum(axis=1)[:, ends], ((0, 0), (1, 0)))
        for side in (1 - truth, truth)
    )
    return false, true


def _auc(truth: Floats, scores: Floats, weights: Floats) -> Floats:
    false, true = roc_counts(truth, scores, weights)
    return np.asarray(np.trapezoid(true, false, axis=1)) / (false[:, -1] * true[:, -1])


@dataclass(frozen=True)
class Cost:
    """Of the classifier, without any encoder. `flops` are for a slide of the median size."""

    parameters: int
    flops: int
