"""Whether a slide looks like those that a model learnt from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_histograph.cohort.split import numbered
from napari_histograph.features.scaling import deviations
from napari_histograph.training.metrics import Indices
from napari_histograph.training.task import Classification

_SHRINKAGE = 0.3
_FOLDS, _LEAST_PATIENTS = 5, 3
# How many robust standard deviations past the usual distance a slide may lie.
_TOLERANCE = 2.5 * 1.4826


@dataclass(frozen=True)
class OutlierDetector:
    """A Gaussian of each class's squares, and how far from the nearest a slide's mean may lie.

    Attributes:
        means: (classes, D). With one for all, a rare class would always be flagged.
        whitening: (D, D), under which the distance is Euclidean.
        limit: infinite if there were too few patients to tell what is usual.
    """

    means: Tensor
    whitening: Tensor
    limit: Tensor

    @classmethod
    def of(cls, slides: Sequence[Tensor], labels: Indices, groups: Sequence[int]) -> Self:
        """The limit comes from patients who are held out in turn, as new ones will be."""
        whole, patients = cls._fitted(slides, labels), numbered(groups)
        if patients.max() + 1 < _LEAST_PATIENTS:
            return whole
        distances, folds = [], patients % _FOLDS
        for fold in np.unique(folds):
            rest = cls._fitted(list(compress(slides, folds != fold)), labels[folds != fold])
            distances += [rest.distance(slide) for slide in compress(slides, folds == fold)]
        usual = np.median(distances)
        limit = usual + _TOLERANCE * np.median(np.abs(np.array(distances) - usual))
        return replace(whole, limit=torch.tensor(limit))

    @classmethod
    def _fitted(cls, slides: Sequence[Tensor], labels: Indices) -> Self:
        rows = torch.cat(list(slides))
        mean, deviation = rows.mean(dim=0), deviations(rows)
        scaled, identity = (rows - mean) / deviation, torch.eye(len(mean))
        factor = torch.linalg.cholesky(scaled.T @ scaled / len(rows) + _SHRINKAGE * identity)
        whitening = torch.linalg.solve_triangular(factor, identity, upper=False) / deviation
        centres = torch.stack([slide.mean(dim=0) for slide in slides])
        means = torch.stack([centres[labels == label].mean(dim=0) for label in np.unique(labels)])
        return cls(means, whitening.contiguous(), torch.tensor(torch.inf))

    def distance(self, slide: Tensor) -> float:
        return float(((slide.mean(dim=0) - self.means) @ self.whitening.T).norm(dim=1).min())


def is_outlier(known: Mapping[str, OutlierDetector], appearances: Mapping[str, Tensor]) -> bool:
    """By any of the kinds of look that are given."""
    return any(known[kind].distance(look) > known[kind].limit for kind, look in appearances.items())


def fit_detectors(
    appearances: Sequence[Mapping[str, Tensor]], task: Classification, slides: Sequence[int]
) -> dict[str, OutlierDetector]:
    """For each kind of look, from the slides that a model may learn from."""
    groups, labels = [task.groups[index] for index in slides], np.array(task.labels)[slides]
    return {
        kind: OutlierDetector.of([appearances[index][kind] for index in slides], labels, groups)
        for kind in appearances[0]
    }
