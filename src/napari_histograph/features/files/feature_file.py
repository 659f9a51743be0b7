"""A bag of patch features in a file, from Histograph or from another tool."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from napari_histograph.errors import SlideError
from napari_histograph.features.files.layouts import read_layout
from napari_histograph.files.feature_arrays import Arrays, open_arrays, table_shape
from napari_histograph.files.identity import digest, identify
from napari_histograph.results.result import Result
from napari_histograph.settings import Extraction
from napari_histograph.slides.slide import GLASS, Level, Pixels, Slide, SlideInfo, damaged
from napari_histograph.slides.tiling.grid import (
    MAX_PATCHES,
    Grid,
    Integers,
    in_rows,
    position_keys,
    row_numbers,
)
from napari_histograph.slides.tiling.patch_map import paint
from napari_histograph.slides.tissue.detection import Mask, Tissue

_AGAIN = "Extract its features again, or leave it out."
_MASK_SIDE, _TISSUE_GREY = 2048, 200
_MAX_LATTICE, _MAX_STEPS_IN_A_PATCH = 10**7, 32
_SAMPLED_ROWS = 64
# The share of its length by which one patch, encoded twice in half precision, may differ.
_ROUNDING = 0.02


class FeatureFile:
    """A `Source` whose patches and features are settled. It is open only while it is read.

    Attributes:
        grid: row by row and each position once, whatever the order in the file. Without
            positions, it sets the file's rows out in their order.
    """

    def __init__(self, path: Path, slide_mpp: float | None = None) -> None:
        self.path = path
        with self._opened() as arrays:
            layout = read_layout(arrays, slide_mpp)
            self._keys, self._rows, self._places = np.unique(
                position_keys(layout.grid.origins), return_index=True, return_inverse=True
            )
            self.feature_spec, self.positioned = layout.feature_spec, layout.positioned
            self.grid = grid = (
                replace(layout.grid, origins=layout.grid.origins[self._rows])
                if self.positioned
                else in_rows(len(layout.grid))
            )
            lattice = grid.width * grid.height / (grid.stride * grid.scale) ** 2
            if (
                lattice > _MAX_LATTICE
                or min(grid.width, grid.height) <= 0
                or not 0 < grid.patch_size / grid.stride <= _MAX_STEPS_IN_A_PATCH
            ):
                raise ValueError("its coords and patch size do not make a grid")
            self._fingerprint = _fingerprint(arrays, self._rows)
        self.mpp, self.writer = layout.mpp or slide_mpp, layout.source
        self.levels = [Level(grid.width, grid.height)]
        while max((last := self.levels[-1]).width, last.height) > _MASK_SIDE:
            self.levels.append(Level(-(-last.width // 2), -(-last.height // 2)))

    @contextmanager
    def _opened(self) -> Iterator[Arrays]:
        """With features of the right shape."""
        try:
            with open_arrays(self.path) as arrays, np.errstate(over="ignore"):
                self._require_table(arrays)
                yield arrays
        except SlideError:
            raise
        except PermissionError as error:
            raise SlideError(self.path, "cannot be opened: permission denied.") from error
        except Exception as error:  # Another tool's attributes can be of any type.
            cause = str(error)
            if isinstance(error, ValidationError):
                cause = "; ".join(f"{e['loc'][0]} is {e['input']!r}" for e in error.errors())
            raise SlideError(
                self.path, f"cannot be read as a feature file ({cause}). {_AGAIN}"
            ) from error

    def _require_table(self, arrays: Arrays) -> None:
        if arrays.features is None:
            cause = "has no dataset called features or feats. Give the files of the encoder's step."
        elif not all(shape := table_shape(arrays.features)):
            cause = f"has no patches. {_AGAIN}"
        elif len(shape) > 2 or arrays.features.dtype.kind not in "fiu":
            cause = (
                f"holds {shape} of {arrays.features.dtype}. Give a row of numbers for each patch."
            )
        elif arrays.coords is not None and (places := table_shape(arrays.coords)) != (shape[0], 2):
            cause = (
                f"has {shape[0]} rows of features, but coords of {places}. Give a row of features "
                "and coords for each patch."
            )
        elif shape[0] > MAX_PATCHES:
            cause = f"has over {MAX_PATCHES:,} patches. Extract them with less overlap."
        else:
            return
        raise SlideError(self.path, cause)

    def features(self, grid: Grid) -> NDArray[np.float32]:
        """(N, D) for some or all of the file's own patches."""
        with self._opened() as arrays:
            values = _table(arrays).astype(np.float32, copy=False)
        if faulty := np.count_nonzero(~np.isfinite(values).all(axis=1)):
            raise SlideError(
                self.path,
                f"has NaN or infinite features in {faulty} of {len(values)} patches. {_AGAIN}",
            )
        if not self.positioned:
            return values[row_numbers(grid)]
        firsts = self._rows[self._places]
        again = np.flatnonzero(firsts != np.arange(len(values)))
        apart = np.linalg.norm(values[again] - values[firsts[again]], axis=1)
        if (apart > _ROUNDING * np.linalg.norm(values[again], axis=1)).any():
            raise SlideError(self.path, f"has different features at the same coords. {_AGAIN}")
        return values[self._rows[np.searchsorted(self._keys, position_keys(grid.origins))]]

    def info(self) -> SlideInfo:
        """The fingerprint follows the features into another order, precision or tool's layout."""
        try:
            # Of every byte, however large the file: one edited row can change a score.
            revision = identify([self.path], pixels=0)[1]
        except OSError as error:
            raise damaged(self.path, error) from error
        return SlideInfo(
            path=self.path.absolute(),
            width=self.grid.width,
            height=self.grid.height,
            levels=len(self.levels),
            mpp=self.mpp if self.positioned else None,
            scanned=False,
            fingerprint=self._fingerprint,
            positioned=self.positioned,
            revision=revision,
            scanner=self.writer,
        )

    @cached_property
    def mask(self) -> Mask:
        covered, last = paint(self.grid, np.ones(len(self.grid), bool)), self.levels[-1]
        return covered.stretched((last.height, last.width))

    @property
    def image(self) -> Slide:
        return _Footprint(self)

    def patches(self, extraction: Extraction, tissue: Tissue | None) -> Result:
        """Its own, whatever the settings. Repainting can take some away, but can add none."""
        result = Result(self.info(), tissue or Tissue(self.mask), self.grid)
        if not result.tissue.repainted:
            return result
        return result.of_patches(result.tissue_raster.under(self.grid.centres))

    def signature(self, result: Result) -> None:
        """Its fingerprint already finds a copy."""

    def require_pixels(self, complaint: str) -> NoReturn:
        raise SlideError(self.path, complaint)

    def require_intact(self) -> None:
        self.features(self.grid)

    def require_fit(self, result: Result, familiar: Callable[[], bool]) -> None:
        """Whoever extracted the features has judged the tissue."""

    def close(self) -> None: ...


class _Footprint(Slide):
    """What a viewer shows for want of pixels: grey where the patches lie."""

    def __init__(self, file: FeatureFile) -> None:
        super().__init__(file.path, file.levels, file.mpp, False, file.writer)
        self._file = file

    def info(self) -> SlideInfo:
        return self._file.info()

    def _fill(self, level: int, x: int, y: int, out: Pixels) -> None:
        size, mask = self.levels[level], self._file.mask
        down = (y + np.arange(out.shape[0])) * mask.shape[0] // size.height
        across = (x + np.arange(out.shape[1])) * mask.shape[1] // size.width
        out[:] = np.where(mask[np.ix_(down, across)], _TISSUE_GREY, GLASS)[..., None]

    def close(self) -> None: ...


def _table(arrays: Arrays) -> NDArray[Any]:
    return np.asarray(arrays.features).reshape(table_shape(arrays.features))


def _fingerprint(arrays: Arrays, rows: Integers) -> str:
    """`rows` are in the order of their positions. With none to order a sample by, all count."""
    if arrays.coords is None:
        return digest(sorted(zlib.crc32(row.astype(np.float16)) for row in _table(arrays)))
    table = arrays.features if arrays.features.ndim == 2 else _table(arrays)  # Left on disk.
    sample = np.stack([table[row] for row in rows[:: len(rows) // _SAMPLED_ROWS + 1].tolist()])
    return digest(len(rows), sample.astype(np.float16).tobytes())
