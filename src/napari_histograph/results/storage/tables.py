"""The CSV files of a prediction."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_histograph.files.tables import unprotect, write_table
from napari_histograph.results.result import Call, Result
from napari_histograph.slides.tiling.grid import row_numbers

PATCHES, TILES, PREDICTIONS = "patches.csv", "tiles.csv", "predictions.csv"


def write_parts(result: Result, path: Path) -> None:
    """A row for each tile that voted or, where none did, for each patch."""
    if not (result.tiling and result.votes):
        _write_patches(result, path)
        return
    probabilities = [f"p_{name}" for name in result.require_call().classes]
    columns = [*result.tiling.boxes.T.tolist(), *result.votes.probabilities.T.tolist()]
    columns += [result.tiling.fields.tolist(), result.votes.deciding.astype(int).tolist()]
    header = ["x", "y", "width", "height", *probabilities, "field", "decided"]
    write_table(path, header, zip(*columns, strict=True))


def _write_patches(result: Result, path: Path) -> None:
    """Each patch's place and, once the slide is classified, its clusters and evidence."""
    grid = result.grid
    header = ["x", "y", "size"]
    columns = [*grid.coords.T.tolist(), [grid.size] * len(grid)]
    if not result.slide.positioned:
        header, columns = ["row"], [row_numbers(grid).tolist()]
    if result.call and (explanation := result.explanation):
        header += [f"cluster_{level + 1}" for level in range(explanation.clusters.shape[1])]
        header += [f"evidence_{name}" for name in result.call.classes]
        columns += explanation.clusters.T.tolist()
        columns += explanation.evidence.astype(np.float64).round(6).T.tolist()
    write_table(path, header, zip(*columns, strict=True))


def predictions_header(classes: Sequence[str]) -> list[str]:
    return ["slide", "prediction", "flags", *(f"p_{name}" for name in classes)]


def prediction_row(name: str, call: Call) -> dict[str, str]:
    cells = [name, call.prediction, "; ".join(call.flags), *map(str, call.probabilities)]
    return dict(zip(predictions_header(call.classes), cells, strict=True))


def read_predictions(path: Path) -> tuple[list[str], list[dict[str, str]]]:
    """The header and the rows, which are empty if there is no such file."""
    if not path.exists():
        return [], []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        header, *rows = [list(map(unprotect, row)) for row in csv.reader(file) if row] or [[]]
    return header, [dict(zip(header, row, strict=False)) for row in rows]
