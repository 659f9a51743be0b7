"""Divide slides by patient: into folds, or into a part to hold out and the rest."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet


def linked_groups(
    *keys: Sequence[Hashable | None], pairs: Iterable[tuple[int, int]] = ()
) -> list[int]:
    """Group slides that share a value of any key, such as a patient, or that are paired."""
    groups = DisjointSet(range(len(keys[0])))
    for pair in pairs:
        groups.merge(*pair)
    for values in keys:
        first: dict[Hashable, int] = {}
        for index, value in enumerate(values):
            if value is not None:
                groups.merge(first.setdefault(value, index), index)
    return [groups[index] for index in range(len(keys[0]))]


def numbered(values: Iterable[Hashable]) -> NDArray[np.intp]:
    """From 0, in the order that they are met: the values themselves then decide nothing."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


def _tally(
    labels: Sequence[int], groups: Sequence[Hashable]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each slide's group, numbered from 0, and (groups, classes) counts of the classes present."""
    members, classes = numbered(groups), numbered(labels)
    counts = np.zeros((members.max() + 1, classes.max() + 1), int)
    np.add.at(counts, (members, classes), 1)
    return members, counts


def deal_folds(
    labels: Sequence[int], groups: Sequence[Hashable], count: int, seed: int
) -> list[NDArray[np.bool_]]:
    """Which slides each fold holds out: whole groups, with each class spread as evenly as can be.

    Every fold leaves every class a group to train on. A group that would break this, such as a
    class's only patient, is in no fold. There are fewer folds if there are too few groups, and none
    if fewer than two classes could be held out. scikit-learn's `StratifiedGroupKFold` does not
    keep a class for training, and deals groups of unequal size alike whatever the seed.
    """
    members, counts = _tally(labels, groups)
    totals, held = counts.sum(axis=0), np.zeros((count, counts.shape[1]), int)
    fold_of = np.full(len(counts), -1)
    # Large groups tend to go first, so that the small ones can even the folds out.
    sizes = (counts / totals).sum(axis=1) * np.random.default_rng(seed).random(len(counts))
    for group in np.argsort(-sizes):
        allowed = np.flatnonzero((held + counts[group] < totals).all(axis=1))
        if len(allowed):
            crowding = held[allowed] @ (counts[group] / totals**2)
            fold_of[group] = allowed[np.lexsort((held[allowed].sum(axis=1), crowding))[0]]
            held[fold_of[group]] += counts[group]
    if np.count_nonzero(held.any(axis=0)) < 2:
        return []
    return [fold_of[members] == fold for fold in np.flatnonzero(held.any(axis=1))]


def hold_out(
    labels: Sequence[int], groups: Sequence[Hashable], share: float, seed: int
) -> NDArray[np.bool_]:
    """Which slides validate: whole groups, as near to `share` of each class as they allow.

    Every class keeps a group to train on, so a class with one group is not validated. If fewer than
    two classes could be validated, no slide is: a loss on one class rewards always calling it.
    scikit-learn's grouped splits promise neither.
    """
    members, counts = _tally(labels, groups)
    totals, held = counts.sum(axis=0), np.zeros(counts.shape[1], int)
    chosen = np.zeros(len(counts), bool)

    def miss(group: int | None = None) -> float:
        after = held if group is None else held + counts[group]
        return float(np.square(after / totals - share).sum()) if (after < totals).all() else np.inf

    order = np.random.default_rng(seed).permutation(len(counts) if share else 0)
    for group in order:
        # A group that would overshoot by half again is left for training.
        if miss(group) < miss() and ((held + counts[group]) / totals <= 1.5 * share).all():
            chosen[group] = True
            held += counts[group]
    for label in range(len(totals)):
        spare = [g for g in order if not held[label] and counts[g, label] and miss(g) < np.inf]
        if spare:
            group = min(spare, key=miss)
            chosen[group] = True
            held += counts[group]
    return chosen[members] & (np.count_nonzero(held) > 1)
