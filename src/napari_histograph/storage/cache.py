"""Features that were already computed, kept by slide and patch position.

A patch's features do not depend on the mask or on its neighbours. So one entry serves any mask and
any overlap, and a repainted slide pays only for its new patches.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from napari_histograph.errors import StorageError
from napari_histograph.files.atomic import whole_file
from napari_histograph.files.identity import digest, revision
from napari_histograph.imaging.grid import Grid, position_keys
from napari_histograph.result import Provenance, Result

# Raise this whenever reading, resampling or encoding gives other numbers for the same settings.
_VERSION = 1


def cache_folder() -> Path:
    return Path(os.environ.get("HISTOGRAPH_CACHE") or user_cache_path("histograph")).expanduser()


def _entry_key(result: Result, provenance: Provenance) -> str:
    grid = result.grid
    patch = grid.patch_size, grid.scale, result.tissue.background
    return digest(_VERSION, revision(result.slide.path), patch, provenance.model_dump())


def features_key(result: Result, provenance: Provenance) -> str:
    """Identifies the features of exactly these patches of this slide."""
    return digest(_entry_key(result, provenance), result.slide.mpp, result.grid.origins.tobytes())


def cached_features(
    result: Result, provenance: Provenance, compute: Callable[[Grid], NDArray[np.float32]]
) -> NDArray[np.float32]:
    """The features of `result.grid`. `compute` is given only the patches that the cache lacks."""
    path = cache_folder() / "features" / f"{_entry_key(result, provenance)}.safetensors"
    wanted = position_keys(result.grid.origins)
    try:
        entry = load_file(path)
    except (OSError, SafetensorError):  # Absent or damaged: either way, compute it.
        entry = {"keys": wanted[:0]}
    missing = ~np.isin(wanted, entry["keys"])
    if missing.any():
        new = compute(replace(result.grid, origins=result.grid.origins[missing]))
        entry = {
            "keys": np.concatenate([entry["keys"], wanted[missing]]),
            "features": np.concatenate([entry["features"], new]) if "features" in entry else new,
        }
        _save(entry, path)
    if np.array_equal(entry["keys"], wanted):
        return entry["features"]
    order = np.argsort(entry["keys"])
    return entry["features"][order[np.searchsorted(entry["keys"], wanted, sorter=order)]]


def _save(arrays: dict[str, NDArray[Any]], path: Path) -> None:
    with whole_file(path) as temporary:
        try:
            save_file(arrays, temporary)
        except SafetensorError as error:  # It reports a full disk as its own error.
            raise StorageError(
                f"{path}: cannot be written ({error}). Free some space, or set HISTOGRAPH_CACHE."
            ) from error
