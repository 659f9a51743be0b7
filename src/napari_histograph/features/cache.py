"""Features that were already computed, kept by slide and patch position.

A patch's features depend only on its own pixels, and on which of them are glass. So one entry
serves any mask and any overlap, and a repainted or interrupted slide pays only for the patches
that it lacks. An entry is a folder of parts, each written once, so that runs which share it cannot
undo each other's work.
"""

import os
import time
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_histograph.errors import StorageError
from napari_histograph.files.atomic import whole_file
from napari_histograph.files.cache import FEATURES, cache_folder, note_written
from napari_histograph.files.identity import digest
from napari_histograph.results.result import FeatureSet, PartialFeatures, Provenance, Result
from napari_histograph.slides.tiling.grid import Integers, position_keys

# Raise this whenever reading, resampling or encoding gives other numbers for the same settings.
_VERSION = 3
_PART_SECONDS, _PART_BYTES = 15, 2**25


def _entry_key(result: Result, provenance: Provenance) -> str:
    grid = result.grid
    patch = grid.patch_size, grid.scale, result.tissue.background
    return digest(_VERSION, result.slide.revision, patch, provenance.model_dump())


def _glass(result: Result, provenance: Provenance) -> Integers:
    grid = result.grid
    if provenance.glass == "kept":
        return np.zeros(len(grid), np.int64)
    return result.glass.checksums(grid.origins * grid.scale, grid.patch_size * grid.scale)


def features_key(result: Result, provenance: Provenance) -> str:
    """Identifies the features of exactly these patches of this slide."""
    patches = result.grid.origins.tobytes(), _glass(result, provenance).tobytes()
    return digest(_entry_key(result, provenance), result.slide.mpp, *patches)


class Entry:
    """`features` starts with what the cache has of a result's patches, for the caller to finish."""

    def __init__(self, result: Result, provenance: Provenance) -> None:
        self._result, self._provenance = result, provenance
        self._folder = cache_folder() / FEATURES / _entry_key(result, provenance)
        self._keys, self._glass = position_keys(result.grid.origins), _glass(result, provenance)
        self.features = PartialFeatures(np.zeros(len(self._keys), bool))
        for path in sorted(self._folder.glob("*.safetensors")):
            # A part that is damaged, or has just been deleted, is computed again.
            with suppress(OSError, SafetensorError), safe_open(path, "numpy") as part:
                keys = part.get_tensor("keys")
                rows = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
                same = (self._keys[rows] == keys) & (self._glass[rows] == part.get_tensor("glass"))
                if (wanted := same & ~self.features.done[rows]).any():
                    values = part.get_tensor("features")
                    self.features.table(values.shape[1])[rows[wanted]] = values[wanted]
                    self.features.done[rows[wanted]] = True
                    os.utime(path)
        self._saved, self._saved_at = self.features.done.copy(), time.monotonic()

    def save_if_due(self) -> None:
        """Often enough that a killed run loses little."""
        unsaved = np.count_nonzero(self.features.done) - np.count_nonzero(self._saved)
        if (
            unsaved * self.features.values[0].nbytes > _PART_BYTES
            or time.monotonic() - self._saved_at > _PART_SECONDS
        ):
            self.save()

    def save(self) -> None:
        new = self.features.done & ~self._saved
        self._saved, self._saved_at = self.features.done.copy(), time.monotonic()
        if not new.any():
            return
        keys, glass = self._keys[new], self._glass[new]
        content = save({"keys": keys, "glass": glass, "features": self.features.values[new]})
        path = self._folder / f"{digest(keys.tobytes(), glass.tobytes())}.safetensors"
        try:
            with whole_file(path, self._folder.parent) as temporary:
                temporary.write_bytes(content)
        except StorageError as error:
            raise StorageError(f"{error} HISTOGRAPH_CACHE moves this cache.") from error
        note_written(len(content))

    def finished(self) -> FeatureSet:
        """Call it once, when every patch is done and saved."""
        values, covered = self.features.values, self._provenance.glass == "covered"
        return FeatureSet(_steadied(self._result, values) if covered else values, self._provenance)


def _steadied(result: Result, values: NDArray[np.float32]) -> NDArray[np.float32]:
    """With each patch at the tissue's edge drawn towards the slide's mean.

    The less tissue features rest on, the more they scatter, and a search for foci would pick the
    edge for that alone. By the root of its share of tissue, each patch scatters the same.
    """
    grid = result.grid
    shares = result.glass.tissue_shares(grid.origins * grid.scale, grid.patch_size * grid.scale)
    edge, weights = np.flatnonzero(shares < 1), shares.astype(np.float32) + 1e-6
    mean = weights @ values / weights.sum()
    values[edge] = mean + (values[edge] - mean) * np.sqrt(weights[edge, None])
    return values
