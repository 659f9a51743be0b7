"""Patch features in TRIDENT's layout."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_histograph.errors import StorageError
from napari_histograph.features.files.layouts import MAGNIFICATION_TIMES_MPP
from napari_histograph.files.atomic import whole_file
from napari_histograph.files.discovery import is_feature_file
from napari_histograph.files.feature_arrays import HDF5, open_arrays
from napari_histograph.results.result import Result

_FORMAT_VERSION = 2


class _Unfailing(io.FileIO):
    """HDF5 crashes the process some time after a write fails, so it is never told of one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)


@contextmanager
def _new_file(path: Path) -> Iterator[h5py.File]:
    with whole_file(path) as temporary, _Unfailing(temporary, "w+") as stream:
        with h5py.File(stream, "w") as file:
            yield file
        if stream.error:
            raise stream.error


def write_features(result: Result, path: Path, key: str = "") -> None:
    """`key` lets a later run see that the file is already what it would write."""
    if result.features is None:
        raise StorageError(f"{result.slide.path.name} has no features yet. Extract them first.")
    if is_feature_file(result.slide.path):
        _pass_on(result.slide.path, path)
        return
    grid, mpp = result.grid, result.slide.mpp
    with _new_file(path) as file:
        file.attrs.update(format_version=_FORMAT_VERSION, key=key)
        features = file.create_dataset("features", data=result.features.values)
        features.attrs.update(result.features.provenance.model_dump())
        # Level-0 positions are rounded, and would not give the same grid and graph back.
        file.create_dataset("origins", data=grid.origins).attrs["scale"] = grid.scale
        coords = file.create_dataset("coords", data=grid.coords)
        coords.attrs.update(
            patch_size=grid.patch_size,
            patch_size_level0=grid.size,
            overlap=grid.patch_size - grid.stride,
            level0_width=grid.width,
            level0_height=grid.height,
        )
        if mpp:
            coords.attrs.update(
                level0_mpp=mpp,
                mpp=mpp * grid.scale,
                level0_magnification=MAGNIFICATION_TIMES_MPP / mpp,
                target_magnification=MAGNIFICATION_TIMES_MPP / (mpp * grid.scale),
            )


def _pass_on(source: Path, path: Path) -> None:
    """A feature file says more than its result does, and nothing that was made up for display."""
    if source.suffix.lower() in HDF5:
        with whole_file(path) as temporary:
            shutil.copyfile(source, temporary)
        return
    with open_arrays(source) as arrays, _new_file(path) as file:
        file["features"] = np.asarray(arrays.features)
        if arrays.coords is not None:
            file["coords"] = np.asarray(arrays.coords)


def saved_key(path: Path) -> str | None:
    try:
        with h5py.File(path, "r") as file:
            return file.attrs.get("key")
    except OSError:
        return None
