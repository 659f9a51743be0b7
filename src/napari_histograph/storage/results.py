"""One slide's result as a folder, from which its layers come back with nothing computed."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_histograph.errors import OccupiedError, StorageError
from napari_histograph.files.atomic import whole_folder
from napari_histograph.files.tables import write_table
from napari_histograph.imaging.grid import Grid
from napari_histograph.imaging.quadtree import Tiling
from napari_histograph.imaging.slide import Pixels, SlideInfo
from napari_histograph.imaging.tissue import Tissue
from napari_histograph.result import Call, Explanation, Graph, Region, Result, Votes
from napari_histograph.storage.cache import locked
from napari_histograph.storage.manifest import Manifest, read_versioned, verify, write_manifest
from napari_histograph.storage.tables import (
    PATCHES,
    PREDICTIONS,
    TILES,
    prediction_row,
    predictions_header,
    read_predictions,
    write_parts,
)

# The thumbnail has no extension, so that it is never found as a slide.
RECORD, THUMBNAIL = "result.json", "thumbnail"
_ARRAYS, _SECOND = "layers.npz", "second"
_PARTS = {
    "tissue": Tissue,
    "grid": Grid,
    "graph": Graph,
    "explanation": Explanation,
    "tiling": Tiling,
    "votes": Votes,
}


class Record(Manifest, frozen=True):
    format_version: int = 2
    slide: SlideInfo
    call: Call
    region: Region | None = None
    model: Path | None = None
    has_second: bool = False


def save_result(result: Result, folder: Path, thumbnail: Pixels | None = None) -> None:
    arrays = {
        f"{part}.{name}": value
        for part in _PARTS
        if getattr(result, part) is not None
        for name, value in _fields(getattr(result, part))
    }
    record = Record(
        slide=result.slide,
        call=result.require_call(),
        region=result.region,
        model=result.model,
        has_second=bool(result.second),
    )
    with whole_folder(folder) as staged:
        np.savez_compressed(staged / _ARRAYS, **arrays)
        write_parts(result, staged / _table(record.call))
        if thumbnail is not None:
            Image.fromarray(thumbnail).save(staged / THUMBNAIL, "JPEG", quality=85)
        if result.second:
            save_result(result.second, staged / _SECOND)
        write_manifest(record, staged / RECORD, staged / _ARRAYS)
    # The other family's table, left by a result that this one replaced, would be taken for its own.
    (folder / (PATCHES if record.call.rules else TILES)).unlink(missing_ok=True)


def _table(call: Call) -> str:
    return TILES if call.rules else PATCHES


def _fields(part: Any) -> list[tuple[str, Any]]:
    return [(field.name, getattr(part, field.name)) for field in fields(part)]


def read_record(folder: Path) -> Record:
    return read_versioned(Record, folder / RECORD, StorageError)


def intact_record(folder: Path) -> Record | None:
    """The record of a folder whose files are all there, or None."""
    try:
        record = read_record(folder)
        verify(record, folder / _ARRAYS, StorageError)
    except StorageError:
        return None
    return record if (folder / _table(record.call)).exists() else None


def holds_result(folder: Path) -> bool:
    """Whether saving here would replace anything."""
    return folder.is_file() or any(
        (folder / name).exists() for name in (RECORD, _ARRAYS, PATCHES, TILES)
    )


def load_result(folder: str | Path) -> Result:
    """A slide's folder from `predict`, as a `Result` without features."""
    folder = Path(folder)
    record = read_record(folder)
    verify(record, folder / _ARRAYS, StorageError)
    saved: dict[str, dict[str, Any]] = {}
    with np.load(folder / _ARRAYS, allow_pickle=False) as arrays:
        for key, value in arrays.items():
            part, name = key.split(".")
            saved.setdefault(part, {})[name] = value if value.ndim else value.item()
    parts = {part: _PARTS[part](**values) for part, values in saved.items()}
    second = load_result(folder / _SECOND) if record.has_second else None
    said = {name: getattr(record, name) for name in ("slide", "call", "region", "model")}
    return Result(**said, **parts, second=second)


def result_folders(results: Path) -> list[Path]:
    return [path.parent for path in results.glob(f"[!.]*/{RECORD}")]


def _records(folder: Path) -> dict[str, Record]:
    records = {}
    for place in result_folders(folder):
        with suppress(StorageError):
            records[place.name] = read_record(place)
    return records


def require_own_folder(folder: Path, model: str, classes: Sequence[str]) -> None:
    """Refuse a folder whose table of predictions this model could not rewrite without loss."""
    calls = {name: record.call for name, record in _records(folder).items()}
    if any(call.model != model for call in calls.values()):
        raise OccupiedError(folder, "holds another model's results")
    header, *rows = read_predictions(folder / PREDICTIONS) or [predictions_header(classes)]
    edited = (row != prediction_row(row[0], calls[row[0]]) for row in rows if row[0] in calls)
    if header != predictions_header(classes) or any(edited):
        raise OccupiedError(folder / PREDICTIONS, "was edited, or is not this model's")


def update_predictions(
    folder: Path,
    model: str,
    classes: Sequence[str],
    new: Collection[str],
    failed: Mapping[Path, str],
) -> None:
    """Add the `new` results to those that the table lists, and take out the slides that failed.

    A row with no result folder stays as it is: the user added it, or has cleared the folder away.
    """
    with locked(folder / PREDICTIONS):  # Two runs may share the folder.
        header, *old = read_predictions(folder / PREDICTIONS) or [[]]
        records, listed = _records(folder), {row[0] for row in old} | set(new)
        rows = [
            prediction_row(name, record.call)
            for name, record in records.items()
            if name in listed and record.call.model == model
            if name in new or record.slide.path not in failed
        ]
        if header == predictions_header(classes) and all(
            record.call.model == model for record in records.values()
        ):
            known = {*records, *failed.values()}
            rows += [row for row in old if row[0] not in known]
        write_table(folder / PREDICTIONS, predictions_header(classes), sorted(rows))
