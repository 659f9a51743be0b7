"""Training tiles, decoded and resized once, and kept in a file so that memory stays bounded."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from napari_histograph.imaging.grid import Integers
from napari_histograph.imaging.slide import Pixels


@dataclass(frozen=True, eq=False)
class SlideTiles:
    """(N,) each tile's place in the store, and its field, numbered from 0 without gaps."""

    places: Integers
    fields: Integers


class TileStore:
    def __init__(self, folder: Path, size: int) -> None:
        self._path, self._shape, self._count = folder / "tiles", (size, size, 3), 0
        self.slides: list[SlideTiles] = []

    def add(self, fields: Integers, batches: Iterable[tuple[Integers, Pixels]]) -> None:
        """One slide, from batches of indices into `fields` and their pixels."""
        places = np.empty(len(fields), np.int64)
        with self._path.open("ab") as file:
            for indices, pixels in batches:
                file.write(pixels.data)
                places[indices] = self._count + np.arange(len(indices))
                self._count += len(indices)
        self.slides.append(SlideTiles(places, fields))

    @cached_property
    def _pixels(self) -> Pixels:
        return np.memmap(self._path, np.uint8, "r", shape=(self._count, *self._shape))

    def __getitem__(self, places: Integers) -> Tensor:
        """(B, S, S, 3) bytes. Every slide must have been added by now."""
        return torch.from_numpy(np.asarray(self._pixels[places]))
