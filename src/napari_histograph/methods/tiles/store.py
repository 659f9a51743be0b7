"""Training tiles, decoded and resized once, and kept in a file past a budget of memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from napari_histograph.files.cache import Spill
from napari_histograph.slides.slide import Pixels
from napari_histograph.slides.tiling.grid import Integers

_MEMORY_BYTES, _FILE = 2**29, "tiles"


@dataclass(frozen=True, eq=False)
class SlideTiles:
    """(N,) each tile's place in the store, and its field, numbered from 0 without gaps."""

    places: Integers
    fields: Integers


class TileStore:
    def __init__(self, spill: Spill, size: int, budget: int = _MEMORY_BYTES) -> None:
        self._spill, self._shape, self._budget = spill, (size, size, 3), budget
        self._in_memory: list[Pixels] = []
        self._count = 0
        self.slides: list[SlideTiles] = []

    def add(self, fields: Integers, batches: Iterable[tuple[Integers, Pixels]]) -> None:
        """One slide, from batches of indices into `fields` and their pixels."""
        places = np.empty(len(fields), np.int64)
        for indices, pixels in batches:
            self._budget -= pixels.nbytes
            if self._budget >= 0:
                self._in_memory += list(pixels)
            else:
                with (self._spill.claim(pixels.nbytes) / _FILE).open("ab") as file:
                    file.write(pixels.data)
            places[indices] = self._count + np.arange(len(indices))
            self._count += len(indices)
        self.slides.append(SlideTiles(places, fields))

    @cached_property
    def _on_disk(self) -> Pixels:
        return np.memmap(self._spill.folder / _FILE, np.uint8, "r").reshape(-1, *self._shape)

    def __getitem__(self, places: Integers) -> Tensor:
        """(B, S, S, 3) bytes. Every slide must have been added by now."""
        kept = len(self._in_memory)
        tiles = [self._in_memory[n] if n < kept else self._on_disk[n - kept] for n in places]
        return torch.from_numpy(np.array(tiles))
