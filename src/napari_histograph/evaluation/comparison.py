"""What an evaluation found, as plain data. The report, tables and widget are views of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_histograph.cohort.checked import CheckedRecord
from napari_histograph.errors import SlideError
from napari_histograph.evaluation.bootstrap import Estimate, resample
from napari_histograph.progress import Progress
from napari_histograph.settings import TrainConfig
from napari_histograph.training.metrics import Calls, Cost, Indices

_HEADLINE = {"macro_f1": "macro-F1", "auc": "AUC", "accuracy": "accuracy"}


@dataclass(frozen=True)
class Placed:
    """A slide in a cell of the confusion matrix: in how many runs, and how surely on average."""

    slide: int
    runs: int
    confidence: float
    unfamiliar: bool


@dataclass(frozen=True, eq=False)
class Run:
    """One repeat: (N,) indices of the records that it tested, the calls, and which were flagged."""

    slides: Indices
    calls: Calls
    unfamiliar: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Trial:
    """All the runs of one method. A saved model leaves a folder of `results`."""

    settings: TrainConfig
    runs: Sequence[Run]
    cost: Cost | None = None
    results: Path | None = None

    @cached_property
    def pooled(self) -> Run:
        """The runs, end to end."""
        runs = self.runs
        labels, probabilities, calls = (
            np.concatenate([getattr(run.calls, name) for run in runs])
            for name in ("labels", "probabilities", "calls")
        )
        return Run(
            np.concatenate([run.slides for run in runs]),
            Calls(labels, probabilities, calls),
            np.concatenate([run.unfamiliar for run in runs]),
        )

    def in_cell(self, label: int, call: int) -> list[Placed]:
        """The surest first."""
        run = self.pooled
        inside = (run.calls.labels == label) & (run.calls.calls == call)
        slides, which, runs = np.unique(run.slides[inside], return_inverse=True, return_counts=True)
        confidence = np.bincount(which, run.calls.confidence[inside]) / runs
        flagged = np.bincount(which, run.unfamiliar[inside]) > 0
        columns = (column.tolist() for column in (slides, runs, confidence, flagged))
        return sorted(map(Placed, *columns), key=lambda placed: (-placed.runs, -placed.confidence))


@dataclass(frozen=True, eq=False)
class Scored:
    """
    Attributes:
        scores: by the keys of `measure`, each the mean over runs. Undefined ones are left out.
        lead: how far the first method's scores lie above these, in the same resamples.
    """

    trial: Trial
    scores: dict[str, Estimate]
    lead: dict[str, Estimate]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """
    Attributes:
        normal: the class that sensitivity and specificity take for negative.
        protocol: how the slides were divided, in a sentence.
        parts: for each repeat, the part that each slide was in.
        failures: the slides that could not be used.
    """

    folder: Path
    version: str
    classes: Sequence[str]
    normal: int | None
    records: Sequence[CheckedRecord]
    protocol: str
    parts: Sequence[Sequence[str]]
    methods: dict[str, Scored]
    caveats: Sequence[str]
    failures: Sequence[SlideError]

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def positive(self) -> str | None:
        """The classes that sensitivity is for."""
        others = (label for number, label in enumerate(self.classes) if number != self.normal)
        return None if self.normal is None else " or ".join(others)

    def comparisons(self) -> list[str]:
        """The first method against each of the others, in words."""
        first, lines = next(iter(self.methods)), []
        for name, method in self.methods.items():
            lead = method.lead.get("macro_f1")
            if lead and lead.low is not None and lead.high is not None:
                clear = "is better than" if lead.value > 0 else "is worse than"
                verdict = "cannot be told from" if lead.low <= 0 <= lead.high else clear
                lines.append(f"{first} {verdict} {name}: macro-F1 {lead.summary(signed=True)}.")
        return lines

    def findings(self) -> list[str]:
        lines = [self.protocol]
        for name, method in self.methods.items():
            said = {title: method.scores.get(key) for key, title in _HEADLINE.items()}
            lines.append(
                f"{name}: " + ", ".join(f"{t} {e.summary()}" for t, e in said.items() if e)
            )
            rates = [method.scores.get(key) for key in ("sensitivity", "specificity")]
            if self.positive and rates[0] and rates[1]:
                lines.append(
                    f"{name}, for {self.positive}: sensitivity {rates[0].summary()}, "
                    f"specificity {rates[1].summary()}"
                )
        return [*lines, *self.comparisons()]


def scored(
    trials: dict[str, Trial], groups: Sequence[int], normal: int | None, progress: Progress
) -> dict[str, Scored]:
    """Every method is scored on the same resamples, so that their differences are paired."""
    draws = {}
    for number, (name, trial) in enumerate(trials.items()):
        progress.report("Scoring", number / len(trials))
        runs = [(run.slides, run.calls) for run in trial.runs]
        draws[name] = resample(runs, groups, normal, progress)
    first = next(iter(draws.values()))
    return {
        name: Scored(
            trials[name], own.estimates(), {} if own is first else (first - own).estimates()
        )
        for name, own in draws.items()
    }
