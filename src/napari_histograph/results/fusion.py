"""From the votes of tiles to the call of a field or of a slide."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RULES = ("sum", "product", "max")
Probabilities = NDArray[np.float64]
Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Fusion:
    """One row for each group of tiles.

    Attributes:
        rules: (groups, 3) the class that each of `RULES` names.
        winners: (groups,) the class that most rules name; the sum rule's in a three-way tie.
        means: (groups, classes) the tiles' mean probabilities.
    """

    rules: Indices
    winners: Indices
    means: Probabilities


def fuse(probabilities: Probabilities, groups: Indices | None = None) -> Fusion:
    """Combine tiles by the sum, product and max rules, then vote.

    Args:
        probabilities: (tiles, classes); each row sums to one.
        groups: (tiles,) numbered from 0 without gaps. By default all tiles are one group.
    """
    groups = np.zeros(len(probabilities), np.int64) if groups is None else groups
    counts = np.bincount(groups)
    ordered, starts = probabilities[np.argsort(groups, kind="stable")], counts.cumsum() - counts
    means = np.add.reduceat(ordered, starts) / counts[:, None]
    # As a sum of logs, since the product of a few hundred tiles is zero in floating point.
    products = np.add.reduceat(np.log(ordered.clip(min=np.finfo(np.float64).tiny)), starts)
    # Two classes can each have a tile at 1. The sum then decides, not the order of the classes.
    rules = np.stack(
        [
            np.where(score == score.max(axis=1, keepdims=True), means, -1).argmax(axis=1)
            for score in (means, products, np.maximum.reduceat(ordered, starts))
        ],
        axis=1,
    )
    return Fusion(rules, np.where(rules[:, 1] == rules[:, 2], rules[:, 1], rules[:, 0]), means)


def few(fields: int, top_fields: int) -> int:
    """How many fields decide: never more than a quarter, so that the rest cannot outvote one."""
    return min(top_fields, -(-fields // 4))


def deciding_tiles(
    probabilities: Probabilities, fields: Indices, normal: int | None, top_fields: int
) -> NDArray[np.bool_]:
    """Among subtypes, every tile. Where one class means "nothing found", those of the top fields.

    A majority over the whole slide would call one with 8% tumour normal.
    """
    if normal is None:
        return np.ones(len(fields), bool)
    ranked = (np.bincount(fields, probabilities[:, normal]) / np.bincount(fields)).argsort(
        stable=True
    )
    return np.isin(fields, ranked[: few(len(ranked), top_fields)])


def fuse_slide(
    probabilities: Probabilities, fields: Indices, normal: int | None, top_fields: int
) -> tuple[Fusion, NDArray[np.bool_]]:
    """A slide's call, and the tiles that decided it."""
    deciding = deciding_tiles(probabilities, fields, normal, top_fields)
    return fuse(probabilities[deciding]), deciding
