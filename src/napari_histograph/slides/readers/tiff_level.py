"""One level of a TIFF as a grid of tiles. A strip is a tile as wide as the image."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPageSeries

from napari_histograph.slides.readers import jpeg
from napari_histograph.slides.readers.pixels import to_bytes, to_rgb, white_level
from napari_histograph.slides.slide import Level, Pixels

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_J2K_RGB = (COMPRESSION.APERIO_JP2000_RGB, COMPRESSION.JPEG2000)
# Some programs store RGB under these codes, and some YCbCr. All of them tag it RGB.
_J2K_EITHER = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.JPEG_2000_LOSSY)
# libvips shrinks a level after converting it to YCbCr, and converts the result again.
# Undoing more conversions than this gives more rounding error than colour.
_MOST_CONVERSIONS = 2


class TiffLevel:
    """
    Attributes:
        empty: for each row and column, the file has no such tile.
        lost: the tile has to be drawn from the finer level.
    """

    def __init__(
        self, series: TiffPageSeries, order: list[int] | None, finer: "TiffLevel | None"
    ) -> None:
        self.page = page = series.keyframe
        self.size = Level(page.imagewidth, page.imagelength)
        self.width = page.tilewidth or page.imagewidth
        self.height = page.tilelength or min(page.rowsperstrip, page.imagelength)
        # A grid for each separately stored channel, whether it is a plane or a page of its own.
        grids = -1, -(-self.size.height // self.height), -(-self.size.width // self.width)
        frames = [frame for frame in series if frame is not None]
        if len(frames) < len(series) or any(frame.parent is not page.parent for frame in frames):
            raise ValueError("some of its channels are in other files")
        self.offsets = np.array([frame.dataoffsets for frame in frames]).reshape(grids)
        self.lengths = np.array([frame.databytecounts for frame in frames]).reshape(grids)
        if (self.offsets + self.lengths).max() > page.parent.filehandle.size:
            raise ValueError("the file is cut short")
        self.empty = ((self.offsets == 0) | (self.lengths == 0)).any(axis=0)
        self._decode = partial(page.decode, jpegtables=page.jpegtables, jpegheader=page.jpegheader)
        self._palette = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
        self._alpha = any(extra != EXTRASAMPLE.UNSPECIFIED for extra in page.extrasamples) and (
            page.samplesperpixel != 3
        )
        self._order, self._conversions = order, 0
        self._conversions = self._count_conversions(finer._conversions + 1 if finer else 1)
        self.lost = np.full_like(self.empty, self._conversions > _MOST_CONVERSIONS)
        if finer and self.empty.any():  # Under a sparse scan's empty tiles there is nothing.
            self.lost |= self.empty & self._over(finer, finer.lost | ~finer.empty)
        if finer and finer.lost.any() and page.parent.is_svs:
            # Aperio's encoder drops a tile now and then, and spoils the coarser ones made from it.
            self.lost |= self._over(finer, finer.lost)

    def segments(self, file: Any, row: int, column: int) -> list[bytes]:
        found = []
        for plane in range(len(self.offsets)):
            file.seek(self.offsets[plane, row, column])
            found.append(file.read(int(self.lengths[plane, row, column])))
        return found

    def samples(self, segments: list[bytes], row: int, column: int) -> NDArray[Any]:
        index = row * self.empty.shape[1] + column
        planes: list[Any] = [self._decode(segment, index)[0] for segment in segments]
        samples = (planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1))[0]
        for _ in range(self._conversions):
            samples = jpeg.from_ycbcr(samples)
        return samples if self._order is None else samples[..., self._order]

    def rgb(self, samples: NDArray[Any], white: float) -> Pixels:
        if self._palette is not None:
            colours = to_bytes(self._palette.T, white_level(self._palette))
            return colours[samples[..., 0].astype(int)]
        values = to_bytes(samples, white)
        if self.page.photometric == PHOTOMETRIC.MINISWHITE:
            values = 255 - values
        if self.page.photometric == PHOTOMETRIC.SEPARATED:
            light = 255 - values.astype(np.uint16)
            return ((light[..., :3] * light[..., 3:4] + 127) // 255).astype(np.uint8)
        return to_rgb(values, self._alpha)

    def _count_conversions(self, most: int) -> int:
        """How often what the codec gives must be converted from YCbCr."""
        page, tagged = self.page, self.page.photometric == PHOTOMETRIC.YCBCR
        if page.compression not in _JPEG + _J2K_RGB + _J2K_EITHER or page.samplesperpixel != 3:
            return int(tagged)
        if page.compression in _JPEG and (page.photometric != PHOTOMETRIC.RGB or page.is_jfif):
            return 0
        row, column = divmod(int(self.lengths[0].argmax()), self.empty.shape[1])
        segments = self.segments(page.parent.filehandle, row, column)
        if page.compression in _JPEG:
            return int(jpeg.coded_as(segments[0]) == "ycbcr")
        if not jpeg.decodes_as_stored(segments[0]):
            return 0
        if tagged or (page.parent.is_svs and page.compression == COMPRESSION.APERIO_JP2000_YCBC):
            return 1
        if page.compression in _J2K_RGB or page.dtype != np.uint8:
            return 0
        rows, columns = self.size.height - row * self.height, self.size.width - column * self.width
        samples, count = self.samples(segments, row, column)[:rows, :columns], 0
        while count < most and jpeg.could_be_ycbcr(samples):
            samples, count = jpeg.from_ycbcr(samples), count + 1
        return count

    def _over(self, finer: "TiffLevel", marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The tiles that lie over any of a finer level's marked ones."""

        def overlaps(side: str) -> NDArray[np.float32]:
            length, tile = getattr(self.size, side), getattr(self, side)
            finer_length, finer_tile = getattr(finer.size, side), getattr(finer, side)
            starts = np.arange(0, length, tile)[:, None]
            finer_starts = np.arange(0, finer_length, finer_tile)
            first, last = (
                at * length / finer_length for at in (finer_starts, finer_starts + finer_tile)
            )
            return ((first < starts + tile - 1) & (last > starts + 1)).astype(np.float32)

        return overlaps("height") @ marked @ overlaps("width").T > 0
