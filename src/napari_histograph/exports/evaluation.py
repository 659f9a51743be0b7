"""An evaluation's folder: a report, its tables as CSV, and a record of what was run."""

import filecmp
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, astuple
from pathlib import Path

from napari_histograph.errors import OccupiedError, StorageError
from napari_histograph.evaluation.bootstrap import Estimate
from napari_histograph.evaluation.comparison import Evaluation
from napari_histograph.exports.evaluation_report import render_report
from napari_histograph.files.atomic import require_writable, settle, whole_folder
from napari_histograph.files.tables import write_table
from napari_histograph.results.result import UNFAMILIAR
from napari_histograph.training.metrics import CLASS_METRICS, METRICS, class_key

_RECORD, _FORMAT_VERSION = "evaluation.json", 2
Rows = Iterator[list[object]]


def require_room(folder: Path, key: str, overwrite: bool) -> None:
    """Refuse, before the long work, a folder that holds anything else under these names."""
    if folder.is_file():
        raise StorageError(f"{folder}: is a file. An evaluation is a folder: choose another name.")
    require_writable(folder)
    settle(folder)
    with suppress(OSError, ValueError, LookupError, TypeError):
        overwrite = overwrite or json.loads((folder / _RECORD).read_bytes())["key"] == key
    names = _RECORD, "report.html", *(f"{name}.csv" for name in _TABLES)
    if not overwrite and any((folder / name).exists() for name in names):
        raise OccupiedError(folder, "holds another evaluation")


def write_evaluation(evaluation: Evaluation, key: str, overwrite: bool) -> None:
    with whole_folder(evaluation.folder) as staged:
        for name, table in _TABLES.items():
            rows = table(evaluation)
            write_table(staged / f"{name}.csv", list(map(str, next(rows))), rows)
        (staged / evaluation.report.name).write_text(render_report(evaluation), encoding="utf-8")
        (staged / _RECORD).write_text(json.dumps(_record(evaluation, key), indent=2) + "\n")
        for new in () if overwrite else staged.iterdir():
            old = evaluation.folder / new.name
            if old.exists() and not filecmp.cmp(old, new, shallow=False):
                raise OccupiedError(old, "was edited, or holds other figures")


def _record(evaluation: Evaluation, key: str) -> dict[str, object]:
    def named(estimates: dict[str, Estimate]) -> dict[str, object]:
        return {name: asdict(estimates[name]) for name in METRICS if name in estimates}

    methods = {
        name: {
            "scores": named(method.scores),
            "lead_of_first": named(method.lead),
            "cost": method.trial.cost and asdict(method.trial.cost),
            "settings": method.trial.settings.model_dump(mode="json"),
        }
        for name, method in evaluation.methods.items()
    }
    told = {
        name: getattr(evaluation, name) for name in ("protocol", "classes", "positive", "caveats")
    }
    versions = {"format_version": _FORMAT_VERSION, "histograph_version": evaluation.version}
    return {**versions, "key": key, **told, "methods": methods}


def _cells(estimates: dict[str, Estimate], keys: list[str]) -> list[object]:
    found = (astuple(estimates[key]) if key in estimates else [None] * 3 for key in keys)
    return [None if value is None else round(value, 6) for cells in found for value in cells]


def _columns(names: dict[str, str]) -> list[object]:
    return [name + end for name in names for end in ("", "_low", "_high")]


def _scores(evaluation: Evaluation) -> Rows:
    yield ["method", *_columns(METRICS), "parameters", "flops"]
    for name, method in evaluation.methods.items():
        cost = astuple(method.trial.cost) if method.trial.cost else [None] * 2
        yield [name, *_cells(method.scores, list(METRICS)), *cost]


def _differences(evaluation: Evaluation) -> Rows:
    yield ["method", "minus", *_columns(METRICS)]
    first, *others = evaluation.methods
    for name in others:
        yield [first, name, *_cells(evaluation.methods[name].lead, list(METRICS))]


def _classes(evaluation: Evaluation) -> Rows:
    yield ["method", "class", *_columns(CLASS_METRICS)]
    for name, method in evaluation.methods.items():
        for label, title in enumerate(evaluation.classes):
            keys = [class_key(metric, label) for metric in CLASS_METRICS]
            yield [name, title, *_cells(method.scores, keys)]


def _confusion(evaluation: Evaluation) -> Rows:
    yield ["method", "label", *(f"called_{title}" for title in evaluation.classes)]
    for name, method in evaluation.methods.items():
        counts = method.trial.pooled.calls.confusion().tolist()
        for title, row in zip(evaluation.classes, counts, strict=True):
            yield [name, title, *row]


def _calls(evaluation: Evaluation) -> Rows:
    classes = evaluation.classes
    columns = (f"p_{title}" for title in classes)
    yield ["method", "repeat", "slide", "patient", "label", "prediction", "flags", *columns]
    for name, method in evaluation.methods.items():
        for repeat, run in enumerate(method.trial.runs, 1):
            for row in run.slides.argsort():
                record = evaluation.records[run.slides[row]]
                said = record.label, classes[run.calls.calls[row]]
                flags = UNFAMILIAR if run.unfamiliar[row] else ""
                probabilities = run.calls.probabilities[row].tolist()
                yield [name, repeat, record.name, record.patient, *said, flags, *probabilities]


def _splits(evaluation: Evaluation) -> Rows:
    yield ["repeat", "slide", "patient", "label", "part"]
    for repeat, parts in enumerate(evaluation.parts, 1):
        for record, part in zip(evaluation.records, parts, strict=True):
            yield [repeat, record.name, record.patient, record.label, part]


_TABLES = {
    table.__name__.removeprefix("_"): table
    for table in (_scores, _differences, _classes, _confusion, _calls, _splits)
}
