"""The arrays in a feature file, whether HDF5, torch or numpy wrote it."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

HDF5 = (".h5", ".hdf5")
_FEATURE_NAMES = ("features", "feats", "embeddings")
_ALLOWING = Lock()  # torch has one list of what a pickle may name, for all threads.


@dataclass(frozen=True)
class Arrays:
    """Arrays that are not read until numpy is given them.

    Attributes:
        named: all that the file holds. A bare array is called `features`.
        said: the HDF5 attributes of the file, its coords and its features.
    """

    named: Mapping[Any, Any]
    said: dict[str, Any] = field(default_factory=dict)

    @property
    def features(self) -> Any:
        found = (self.named.get(name) for name in _FEATURE_NAMES)
        return next((array for array in found if hasattr(array, "shape")), None)

    @property
    def coords(self) -> Any:
        return self.named.get("coords")


def table_shape(array: Any) -> tuple[int, ...]:
    """Rows and columns, without the axes of one that a batch or a pooling leaves."""
    shape = list(array.shape if hasattr(array, "shape") else np.shape(array))
    while len(shape) > 2 and 1 in shape:
        shape.remove(1)
    return (1,) * (2 - len(shape)) + tuple(shape)


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    """A damaged file raises whatever its reader does."""
    if (suffix := path.suffix.lower()) not in HDF5:
        saved = np.lib.format.open_memmap(path, "r") if suffix == ".npy" else _read_torch(path)
        yield Arrays(saved if isinstance(saved, dict) else {"features": saved})
        return
    import h5py  # Slow to import, and reading a slide never needs it.

    with h5py.File(path, "r") as file:
        arrays = Arrays(file)
        for part in (file, arrays.coords, arrays.features):
            for key, value in getattr(part, "attrs", {}).items():
                arrays.said[key] = value.item() if isinstance(value, np.generic) else value
        yield arrays


def _read_torch(path: Path) -> Any:
    """Tensors, and numpy's arrays of numbers. A pickle that names anything else is refused."""
    import torch

    makers: Any = (np.empty(0).__reduce__()[0], np.float32().__reduce__()[0])
    numbers: list[Any] = [np.ndarray, np.dtype, *(type(np.dtype(code)) for code in "?bBhiIlLqefdU")]
    numbers += [
        (f, f"numpy.{v}.multiarray.{f.__name__}") for f in makers for v in ("core", "_core")
    ]
    with _ALLOWING:
        lacking = set(numbers).difference(torch.serialization.get_safe_globals())
        try:
            with torch.serialization.safe_globals(list(lacking)):
                saved = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except pickle.UnpicklingError as error:
            raise ValueError("it holds more than arrays, and no code in it is run") from error

    def plain(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()

    return {k: plain(v) for k, v in saved.items()} if isinstance(saved, dict) else plain(saved)


def holds_something_else(path: Path) -> bool:
    """A network's weights, labels or coords. A file that cannot be read may yet be features."""
    try:
        with open_arrays(path) as arrays:
            if (features := arrays.features) is None:
                return arrays.coords is not None or _has_weights(arrays.named)
            return features.dtype.kind != "f" or table_shape(features)[-1] in (1, 2)
    except Exception:
        return False


def _has_weights(saved: object) -> bool:
    return isinstance(saved, dict) and any(
        str(name).endswith("weight") or _has_weights(part) for name, part in saved.items()
    )
