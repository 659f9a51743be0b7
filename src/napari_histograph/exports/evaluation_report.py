"""An evaluation as one HTML file that needs no other. Its plots are vectors, fit for a paper."""

from collections import Counter, defaultdict

import numpy as np

from napari_histograph.evaluation.bootstrap import RESAMPLES
from napari_histograph.evaluation.comparison import Evaluation
from napari_histograph.exports.templates import render
from napari_histograph.rendering.colours import SERIES, css
from napari_histograph.rendering.figure import NOTICE
from napari_histograph.training.metrics import CLASS_METRICS, METRICS, Calls, class_key, roc_counts


def render_report(evaluation: Evaluation) -> str:
    pooled = {name: method.trial.pooled.calls for name, method in evaluation.methods.items()}
    drawn = dict(zip(pooled, map(css, SERIES), strict=False))
    labels = np.unique(next(iter(pooled.values())).labels).tolist()
    if len(labels) < 2:
        labels = []
    elif len(evaluation.classes) == 2:  # The other class's curve is this one's mirror image.
        labels = [0 if evaluation.normal == 1 else 1]
    return render(
        "evaluation.html",
        evaluation=evaluation,
        notice=NOTICE,
        resamples=RESAMPLES,
        metrics=METRICS,
        class_metrics=CLASS_METRICS,
        class_key=class_key,
        colours=drawn,
        curves={label: {name: _roc(pooled[name], label) for name in drawn} for label in labels},
        reliability={name: _reliability(calls) for name, calls in pooled.items()},
        parts=_parts(evaluation),
    )


def _roc(calls: Calls, label: int) -> list[list[float]]:
    weights, truth = np.ones((1, len(calls.labels))), (calls.labels == label).astype(float)
    counts = np.concatenate(roc_counts(truth, calls.probabilities[:, label], weights)).T
    return np.unique((counts / counts[-1]).round(3), axis=0).tolist()


def _reliability(calls: Calls) -> list[tuple[float, float, int]]:
    """For each tenth of confidence: its mean, the share that was right, and the number of calls."""
    right = calls.calls == calls.labels
    return [
        (float(calls.confidence[inside].mean()), float(right[inside].mean()), int(inside.sum()))
        for inside in calls.confidence_bins.T.astype(bool)
        if inside.any()
    ]


def _parts(evaluation: Evaluation) -> list[tuple[int, str, Counter[str], list[str]]]:
    """For each part of each repeat: its slides by class, and its patients or else its slides."""
    rows = []
    for repeat, parts in enumerate(evaluation.parts, 1):
        members = defaultdict(list)
        for record, part in zip(evaluation.records, parts, strict=True):
            members[part].append(record)
        for part in sorted(members, key=lambda name: (len(name), name)):
            names = sorted({record.patient or record.name for record in members[part]})
            rows.append((repeat, part, Counter(record.label for record in members[part]), names))
    return rows
