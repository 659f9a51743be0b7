"""One slide's result as a folder, from which its layers come back with nothing computed."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_histograph.errors import StorageError
from napari_histograph.files.atomic import whole_folder
from napari_histograph.files.manifest import Manifest, read_versioned, verify, write_manifest
from napari_histograph.files.tables import write_table
from napari_histograph.results.parts import NOUNS
from napari_histograph.results.result import Call, Explanation, Graph, Region, Result, Votes
from napari_histograph.slides.slide import Pixels, SlideInfo
from napari_histograph.slides.tiling.grid import Grid
from napari_histograph.slides.tiling.quadtree import Tiling
from napari_histograph.slides.tissue.detection import Tissue

# The thumbnail has no extension, so that it is never found as a slide.
RECORD, THUMBNAIL = "result.json", "thumbnail"
_ARRAYS, _SECOND = "layers.npz", "second"
_TABLES = {f"{noun}.csv" for noun in NOUNS}
# The fields of a result that are kept as arrays.
_STORED = {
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
        f"{name}.{field.name}": getattr(stored, field.name)
        for name in _STORED
        if (stored := getattr(result, name)) is not None
        for field in fields(stored)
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
        write_parts(result, staged / (table := f"{result.parts.noun}.csv"))
        if thumbnail is not None:
            Image.fromarray(thumbnail).save(staged / THUMBNAIL, "JPEG", quality=85)
        if result.second:
            save_result(result.second, staged / _SECOND)
        write_manifest(record, staged / RECORD, staged / _ARRAYS)
    # Another family's table, left by a result that this one replaced, would be taken for its own.
    for other in _TABLES - {table}:
        (folder / other).unlink(missing_ok=True)


def write_parts(result: Result, path: Path) -> None:
    columns = result.parts.columns
    write_table(path, list(columns), zip(*(c.tolist() for c in columns.values()), strict=True))


def read_record(folder: Path) -> Record:
    return read_versioned(Record, folder / RECORD, StorageError)


def intact_record(folder: Path) -> Record | None:
    """The record of a folder whose files are all there, or None."""
    try:
        record = read_record(folder)
        verify(record, folder / _ARRAYS, StorageError)
    except StorageError:
        return None
    return record if any((folder / name).exists() for name in _TABLES) else None


def holds_result(folder: Path) -> bool:
    """Whether saving here would replace anything."""
    return folder.is_file() or any((folder / name).exists() for name in (RECORD, _ARRAYS, *_TABLES))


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
    parts = {part: _STORED[part](**values) for part, values in saved.items()}
    second = load_result(folder / _SECOND) if record.has_second else None
    said = {name: getattr(record, name) for name in ("slide", "call", "region", "model")}
    return Result(**said, **parts, second=second)


def result_folders(results: Path) -> list[Path]:
    return [path.parent for path in results.glob(f"[!.]*/{RECORD}")]
