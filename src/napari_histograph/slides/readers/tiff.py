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

from napari_histograph.slides.readers import tiff_layout, tiff_tags
from napari_histograph.slides.readers.channels import colour_order
from napari_histograph.slides.readers.pixels import white_level
from napari_histograph.slides.readers.tiff_level import TiffLevel
from napari_histograph.slides.readers.tiled import TiledSlide
from napari_histograph.slides.slide import Level, Pixels, resize

# The Orientation tag's values, as (transpose, then flip rows, then flip columns).
_ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


class TiffSlide(TiledSlide):
    def __init__(self, path: Path, tiff: TiffFile) -> None:
        series = tiff_layout.pyramid(path, tiff)
        count = len(series[0]) * series[0].keyframe.samplesperpixel
        order = colour_order(path, tiff_tags.channels(tiff, series[0]), count)
        self._tiles: list[TiffLevel] = []
        for level in series:
            self._tiles.append(TiffLevel(level, order, self._tiles[-1] if self._tiles else None))
        orientation = series[0].keyframe.tags.valueof("Orientation", 1)
        self._turn = _ORIENTATIONS.get(orientation, (False, False, False))
        sizes = [tiles.size for tiles in self._tiles]
        super().__init__(
            path,
            [Level(size.height, size.width) if self._turn[0] else size for size in sizes],
            tiff_layout.pixel_size(path, tiff, series[0]),
            scanned=len(series) > 1 or tiff.is_svs or tiff.is_qpi,
            scanner=tiff_layout.scanner(tiff, series[0]),
        )
        self._file: BinaryIO | None = None
        self._lock = Lock()

    def close(self) -> None:
        super().close()
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None

    def _fill(self, level: int, x: int, y: int, out: Pixels) -> None:
        transpose, flip_rows, flip_columns = self._turn
        if flip_columns:
            x, out = self.levels[level].width - x - out.shape[1], out[:, ::-1]
        if flip_rows:
            y, out = self.levels[level].height - y - out.shape[0], out[::-1]
        if transpose:
            x, y, out = y, x, out.swapaxes(0, 1)
        super()._fill(level, x, y, out)

    def _tile_size(self, level: int) -> Level:
        return Level(self._tiles[level].width, self._tiles[level].height)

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
