"""Hold out validation slides by patient."""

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


def hold_out(
    labels: Sequence[int], groups: Sequence[Hashable], share: float, seed: int
) -> NDArray[np.bool_]:
    """Which slides validate: whole groups, as near to `share` of each class as they allow.

    Every class keeps a group to train on, so a class with one group is not validated. If fewer than
    two classes could be validated, no slide is: a loss on one class rewards always calling it.
    scikit-learn's grouped splits promise neither.
    """
    numbers: dict[Hashable, int] = {}
    members = np.array([numbers.setdefault(group, len(numbers)) for group in groups])
    counts = np.zeros((len(numbers), max(labels) + 1), int)
    np.add.at(counts, (members, np.array(labels)), 1)
    counts = counts[:, counts.any(axis=0)]
    totals, held = counts.sum(axis=0), np.zeros(counts.shape[1], int)
    chosen = np.zeros(len(numbers), bool)

    def miss(group: int | None = None) -> float:
        after = held if group is None else held + counts[group]
        return float(np.square(after / totals - share).sum()) if (after < totals).all() else np.inf

    order = np.random.default_rng(seed).permutation(len(numbers) if share else 0)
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
