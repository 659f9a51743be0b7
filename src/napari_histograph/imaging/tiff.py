"""TIFF, SVS, OME-TIFF and QPTIFF, decoded a tile or a strip at a time.

Tiles go straight from the file to the codec: through zarr or dask each costs 2 to 6 times more.
"""

from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPageSeries

from napari_histograph.imaging import tiff_layout
from napari_histograph.imaging.pixels import to_bytes, to_rgb, white_level
from napari_histograph.imaging.slide import Level, Pixels, damaged
from napari_histograph.imaging.tiled import TiledSlide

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


class TiffSlide(TiledSlide):
    def __init__(self, path: Path, tiff: TiffFile) -> None:
        series = tiff_layout.pyramid(path, tiff)
        self._tiles = [_Tiles(level) for level in series]
        if max((t.offsets + t.lengths).max() for t in self._tiles) > tiff.filehandle.size:
            raise damaged(path, "the file is cut short")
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
        samples = self._samples(tiles, row * tiles.across + column)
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
