"""TIFF, SVS, OME-TIFF and QPTIFF, decoded a tile or a strip at a time.

Tiles go straight from the file to the codec: through zarr or dask each costs 2 to 6 times more.
"""

from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile

from napari_histograph.slides.readers import tiff_tags
from napari_histograph.slides.readers.layout import colour_order
from napari_histograph.slides.readers.pixels import white_level
from napari_histograph.slides.readers.tiff_level import TiffLevel
from napari_histograph.slides.readers.tiled import TiledSlide
from napari_histograph.slides.slide import Level, Pixels, resize


class TiffSlide(TiledSlide):
    def __init__(self, path: Path, tiff: TiffFile) -> None:
        series = tiff_tags.pyramid(path, tiff)
        count = tiff_tags.channel_count(series[0])
        order = colour_order(path, tiff_tags.channels(tiff, series[0]), count)
        self._tiles: list[TiffLevel] = []
        for level in series:
            self._tiles.append(TiffLevel(level, order, self._tiles[-1] if self._tiles else None))
        self._orientation = series[0].keyframe.tags.valueof("Orientation", 1)
        self._transposed = self._orientation in (5, 6, 7, 8)
        sizes = [tiles.size for tiles in self._tiles]
        super().__init__(
            path,
            [Level(size.height, size.width) if self._transposed else size for size in sizes],
            tiff_tags.pixel_size(path, tiff, series[0]),
            scanned=len(series) > 1 or tiff.is_svs or tiff.is_qpi,
            scanner=tiff_tags.scanner(tiff, series[0]),
        )
        self.tile_sizes = [Level(tiles.width, tiles.height) for tiles in self._tiles]
        self._file: BinaryIO | None = None
        self._lock = Lock()

    def close(self) -> None:
        super().close()
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None

    def _fill(self, level: int, x: int, y: int, out: Pixels) -> None:
        if self._orientation in (2, 3, 6, 7):
            x, out = self.levels[level].width - x - out.shape[1], out[:, ::-1]
        if self._orientation in (3, 4, 7, 8):
            y, out = self.levels[level].height - y - out.shape[0], out[::-1]
        if self._transposed:
            x, y, out = y, x, out.swapaxes(0, 1)
        super()._fill(level, x, y, out)

    def _tile(self, level: int, row: int, column: int) -> Pixels | None:
        tiles = self._tiles[level]
        if tiles.lost[row, column]:
            return self._from_finer(level, column * tiles.width, row * tiles.height)
        if tiles.empty[row, column]:
            return None
        return tiles.rgb(self._samples(tiles, row, column), self._white)

    def _from_finer(self, level: int, x: int, y: int) -> Pixels:
        tiles, finer = self._tiles[level], self._tiles[level - 1].size
        size = np.array([tiles.size.width, tiles.size.height])
        corners = np.minimum([(x, y), (x + tiles.width, y + tiles.height)], size)
        beneath = (corners * (finer.width, finer.height) / size).round().astype(int)
        (left, top), (right, bottom) = beneath.tolist()
        region = np.empty((bottom - top, right - left, 3), np.uint8)
        super()._fill(level - 1, left, top, region)
        return resize(region, *(corners[1] - corners[0]).tolist())

    def _samples(self, tiles: TiffLevel, row: int, column: int) -> NDArray[Any]:
        with self._lock:
            self._file = self._file or self.path.open("rb", buffering=0)
            segments = tiles.segments(self._file, row, column)
        return tiles.samples(segments, row, column)

    @cached_property
    def _white(self) -> float:
        tiles = next(tiles for tiles in reversed(self._tiles) if not tiles.empty.all())
        if tiles.page.dtype == np.uint8 or tiles.page.bitspersample < 8:
            return 2**tiles.page.bitspersample - 1
        stored = np.argwhere(~tiles.empty).tolist()
        sampled = stored[:: len(stored) // 256 + 1]
        return white_level(np.array([np.nanmax(self._samples(tiles, *at)) for at in sampled]))
