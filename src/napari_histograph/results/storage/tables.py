"""The CSV files of a prediction."""

import csv
from collections.abc import Sequence
from pathlib import Path

from napari_histograph.files.tables import unprotect, write_table
from napari_histograph.results.result import Call, Result

PREDICTIONS = "predictions.csv"


def write_parts(result: Result, path: Path) -> None:
    columns = result.parts.columns()
    write_table(path, list(columns), zip(*(c.tolist() for c in columns.values()), strict=True))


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
