"""TIFF, SVS and OME-TIFF, decoded a tile or a strip at a time.

Tiles go straight from the file to the codec: through zarr or dask each costs 2 to 6 times more.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPageSeries

from napari_histograph.errors import SlideError
from napari_histograph.imaging import tiff_layout
from napari_histograph.imaging.pixels import to_bytes, to_rgb, white_level
from napari_histograph.imaging.slide import GLASS, Level, Pixels, Slide, damaged

MAX_PIXELS_WITHOUT_PYRAMID = 10**9
_CACHE_BYTES = 96 * 2**20
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_J2K_CHROMA_STEP = 46  # Where a JPEG 2000 codestream gives its second component's subsampling.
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


class _Tiles:
    """One level as a grid of tiles. A strip is a tile as wide as the image."""

    def __init__(self, series: TiffPageSeries) -> None:
        self.page = page = series.keyframe
        self.size = Level(page.imagewidth, page.imagelength)
        self.width = page.tilewidth or page.imagewidth
        self.height = page.tilelength or min(page.rowsperstrip, page.imagelength)
        self.across = -(-self.size.width // self.width)
        self.count = self.across * -(-self.size.height // self.height)
        # A row for each separately stored channel, whether it is a plane or a page of its own.
        frames = [frame for frame in series if frame is not None]
        if len(frames) < len(series) or any(frame.parent is not page.parent for frame in frames):
            raise ValueError("some of its channels are in other files")
        self.offsets = np.array([frame.dataoffsets for frame in frames]).reshape(-1, self.count)
        self.lengths = np.array([frame.databytecounts for frame in frames]).reshape(-1, self.count)
        self.decode = partial(page.decode, jpegtables=page.jpegtables, jpegheader=page.jpegheader)
        self.palette = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
        self.alpha = any(extra != EXTRASAMPLE.UNSPECIFIED for extra in page.extrasamples) and (
            page.samplesperpixel != 3
        )

    def samples(self, index: int, segments: list[bytes]) -> NDArray[Any]:
        planes = [self.decode(segment, index)[0] for segment in segments]
        samples: NDArray[Any] = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)  # type: ignore[assignment,arg-type]
        if self._is_ycbcr(segments[0]):
            return cv2.cvtColor(samples[0][..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
        return samples[0]

    def _is_ycbcr(self, segment: bytes) -> bool:
        """The codecs convert JPEG, and JPEG 2000 whose chroma is subsampled. The rest is left."""
        if self.page.compression == COMPRESSION.APERIO_JP2000_YCBC:
            return segment[_J2K_CHROMA_STEP] == 1
        return self.page.photometric == PHOTOMETRIC.YCBCR and self.page.compression not in _JPEG

    def rgb(self, samples: NDArray[Any], white: float) -> Pixels:
        if self.palette is not None:
            return to_bytes(self.palette.T, white_level(self.palette))[samples[..., 0].astype(int)]
        values = to_bytes(samples, white)
        if self.page.photometric == PHOTOMETRIC.MINISWHITE:
            values = 255 - values
        if self.page.photometric == PHOTOMETRIC.SEPARATED:
            light = 255 - values.astype(np.uint16)
            return ((light[..., :3] * light[..., 3:4] + 127) // 255).astype(np.uint8)
        return to_rgb(values, self.alpha)


class TiffSlide(Slide):
    def __init__(self, path: Path) -> None:
        with TiffFile(path) as tiff:
            series = tiff_layout.pyramid(path, tiff)
            self._tiles = [_Tiles(level) for level in series]
            mpp = tiff_layout.pixel_size(path, tiff, series[0])
            scanned = len(series) > 1 or tiff.is_svs
            orientation = series[0].keyframe.tags.valueof("Orientation", 1)
            if max((t.offsets + t.lengths).max() for t in self._tiles) > tiff.filehandle.size:
                raise damaged(path, "the file is cut short")
        self._turn = _ORIENTATIONS.get(orientation, (False, False, False))
        sizes = [tiles.size for tiles in self._tiles]
        if sizes[-1].width * sizes[-1].height > MAX_PIXELS_WITHOUT_PYRAMID:
            raise SlideError(path, "has over a gigapixel and no pyramid. Save it with a pyramid.")
        levels = [Level(size.height, size.width) if self._turn[0] else size for size in sizes]
        super().__init__(path, levels, mpp, scanned)
        self._file: BinaryIO | None = None
        self._lock = Lock()
        self._caches: dict[int, Callable[[int], Pixels | None]] = {}

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None
            self._caches = {}

    def _fill(self, level: int, x: int, y: int, out: Pixels) -> None:
        transpose, flip_rows, flip_columns = self._turn
        if flip_columns:
            x, out = self.levels[level].width - x - out.shape[1], out[:, ::-1]
        if flip_rows:
            y, out = self.levels[level].height - y - out.shape[0], out[::-1]
        if transpose:
            x, y, out = y, x, out.swapaxes(0, 1)
        tiles, tile_at = self._tiles[level], self._cache(level)
        for top in range(y - y % tiles.height, y + out.shape[0], tiles.height):
            for left in range(x - x % tiles.width, x + out.shape[1], tiles.width):
                tile = tile_at(top // tiles.height * tiles.across + left // tiles.width)
                part = out[
                    max(top - y, 0) : top + tiles.height - y,
                    max(left - x, 0) : left + tiles.width - x,
                ]
                row, column = max(y - top, 0), max(x - left, 0)
                part[:] = (
                    GLASS  # A sparse scan leaves out the tiles that held no tissue.
                    if tile is None
                    else tile[row : row + part.shape[0], column : column + part.shape[1]]
                )

    def _cache(self, level: int) -> Callable[[int], Pixels | None]:
        """Decoded tiles are kept a while, since neighbouring regions share them."""
        with self._lock:
            if level not in self._caches:
                tiles = self._tiles[level]
                # Every region of an image in strips needs them whole, so a band of them is kept.
                least = 1 if tiles.page.is_tiled else -(-4096 // tiles.height)
                capacity = max(_CACHE_BYTES // (3 * tiles.width * tiles.height), least)
                self._caches[level] = lru_cache(capacity)(partial(self._tile, tiles))
            return self._caches[level]

    def _tile(self, tiles: _Tiles, index: int) -> Pixels | None:
        samples = self._samples(tiles, index)
        return None if samples is None else tiles.rgb(samples, self._white)

    def _samples(self, tiles: _Tiles, index: int) -> NDArray[Any] | None:
        segments = []
        with self._lock:
            self._file = self._file or self.path.open("rb", buffering=0)
            for offsets, lengths in zip(tiles.offsets, tiles.lengths, strict=True):
                if not offsets[index] or not lengths[index]:
                    return None
                self._file.seek(offsets[index])
                segments.append(self._file.read(lengths[index]))
        return tiles.samples(index, segments)

    @cached_property
    def _white(self) -> float:
        tiles = self._tiles[-1]
        if tiles.page.dtype == np.uint8 or tiles.page.bitspersample < 8:
            return 2**tiles.page.bitspersample - 1
        found = (self._samples(tiles, i) for i in range(0, tiles.count, tiles.count // 256 + 1))
        return white_level(np.array([np.nanmax(tile) for tile in found if tile is not None]))
