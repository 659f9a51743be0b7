"""The CSV files of a prediction."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from napari_histograph.files.tables import write_table
from napari_histograph.result import Call, Result

PATCHES, PREDICTIONS = "patches.csv", "predictions.csv"


def write_patches(result: Result, path: Path) -> None:
    """Each patch's place and, once the slide is classified, its clusters and evidence."""
    grid = result.grid
    header = ["x", "y", "size"]
    columns = [*grid.coords.T.tolist(), [grid.size] * len(grid)]
    if result.call and (explanation := result.explanation):
        header += [f"cluster_{level + 1}" for level in range(explanation.clusters.shape[1])]
        header += [f"evidence_{name}" for name in result.call.classes]
        columns += explanation.clusters.T.tolist()
        columns += explanation.evidence.astype(np.float64).round(6).T.tolist()
    write_table(path, header, zip(*columns, strict=True))


def _header(classes: Sequence[str]) -> list[str]:
    return ["slide", "prediction", "flags", *(f"p_{name}" for name in classes)]


def has_header(path: Path, classes: Sequence[str]) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return next(csv.reader(file), None) == _header(classes)


def write_predictions(calls: Mapping[str, Call], classes: Sequence[str], path: Path) -> None:
    rows = (
        [name, call.prediction, "; ".join(call.flags), *call.probabilities]
        for name, call in sorted(calls.items())
    )
    write_table(path, _header(classes), rows)
