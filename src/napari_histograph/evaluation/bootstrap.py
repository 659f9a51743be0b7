"""How far a score would move with other patients: a bootstrap that draws whole patients."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_histograph.progress import Progress
from napari_histograph.training.metrics import Calls, Floats, Indices, measure

RESAMPLES, _AT_ONCE = 2000, 250


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. One patient gives no interval."""

    value: float
    low: float | None
    high: float | None

    def summary(self, signed: bool = False) -> str:
        form = "+z.3f" if signed else ".3f"
        if self.low is None or self.high is None:
            return f"{self.value:{form}}"
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


@dataclass(frozen=True, eq=False)
class Draws:
    """Each metric on the cohort itself, and then on each resample."""

    values: dict[str, Floats]

    def __sub__(self, other: "Draws") -> "Draws":
        """Paired, if both were drawn from the same groups."""
        return Draws({name: values - other.values[name] for name, values in self.values.items()})

    def estimates(self) -> dict[str, Estimate]:
        """Those that are defined."""
        found = {}
        for name, values in self.values.items():
            drawn = values[1:][~np.isnan(values[1:])]
            low, high = np.quantile(drawn, [0.025, 0.975]).tolist() if len(drawn) else (None, None)
            if not np.isnan(values[0]):
                found[name] = Estimate(float(values[0]), low, high)
        return found


def resample(
    runs: Sequence[tuple[Indices, Calls]],
    groups: Sequence[int],
    normal: int | None,
    progress: Progress,
) -> Draws:
    """Each metric's mean over the runs.

    Args:
        runs: the slides that each run tested, as indices into `groups`, and its calls on them.
        groups: each slide's patient. A patient who is drawn is drawn for all the runs, since those
            are no new evidence about other patients.
    """
    tested = np.unique(np.concatenate([slides for slides, _ in runs]))
    patients, members = np.unique(np.asarray(groups)[tested], return_inverse=True)
    count, random, parts = len(patients), np.random.default_rng(0), []
    for part in range(1 + (RESAMPLES // _AT_ONCE if count > 1 else 0)):
        progress.check()
        drawn = random.multinomial(count, np.full(count, 1 / count), _AT_ONCE)
        weights = np.zeros((_AT_ONCE if part else 1, len(groups)))
        weights[:, tested] = drawn[:, members] if part else 1
        each = [_measure(calls, weights[:, slides], normal) for slides, calls in runs]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All NaN.
            parts.append({name: np.nanmean([run[name] for run in each], 0) for name in each[0]})
    return Draws({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _measure(calls: Calls, weights: Floats, normal: int | None) -> dict[str, Floats]:
    """A resample that is down to one class is passed over: any constant call could be perfect."""
    classes = np.unique(calls.labels)
    present = np.count_nonzero(weights @ (calls.labels[:, None] == classes), axis=1)
    usable = present >= min(len(classes), 2)
    values = measure(calls, weights, normal)
    return {name: np.where(usable, column, np.nan) for name, column in values.items()}
