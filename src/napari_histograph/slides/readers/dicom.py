"""A DICOM series through OpenSlide, which does not know its levels' true sizes and colours."""

import shutil
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from math import log2
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.uid import JPEGBaseline8Bit

from napari_histograph.errors import SlideError
from napari_histograph.files.dicom import series_of
from napari_histograph.files.discovery import members
from napari_histograph.slides.readers.jpeg import coded_as, from_ycbcr
from napari_histograph.slides.readers.layout import fluorescence
from napari_histograph.slides.readers.vendor import VendorSlide
from napari_histograph.slides.slide import Level, Pixels, damaged

_EPIFLUORESCENCE = "111743"
_ELEMENT_HEADER = 12


@dataclass(frozen=True)
class _Level:
    """
    Attributes:
        spacing: the width of a pixel, or 0 if the file does not say.
        ycbcr: its frames are tagged RGB and hold YCbCr, which OpenSlide leaves unconverted.
    """

    file: Path
    size: Level
    whole_tiles: bool
    spacing: float
    ycbcr: bool

    def unpadded(self, base: "_Level") -> Level:
        """Philips pads each level to whole tiles, so only the spacings give its downsample."""
        if not (self.whole_tiles and self.spacing > base.spacing > 0):
            return self.size
        factor = self.spacing / base.spacing
        if abs(log2(factor) - round(log2(factor))) < 0.03:  # Spacings are written with few digits.
            factor = 2 ** round(log2(factor))
        return Level(*(max(round(n / factor), 1) for n in (base.size.width, base.size.height)))


class DicomSlide(VendorSlide):
    def __init__(self, path: Path) -> None:
        files = members(path)
        found = list(_levels(path, files))
        # Padding can make the coarsest levels equally wide, and OpenSlide refuses such a series.
        distinct = [
            level
            for level in found
            if not any(
                o.size.width == level.size.width and o.spacing < level.spacing for o in found
            )
        ]
        super().__init__(path, files[0] if distinct == found else self._set_apart(distinct))
        by_size = {level.size: level for level in distinct}
        self._stored = [by_size[size] for size in self.levels]
        self.levels = [level.unpadded(self._stored[0]) for level in self._stored]

    def _set_apart(self, levels: list[_Level]) -> Path:
        """OpenSlide takes all of a series that it finds in a folder."""
        folder = Path(mkdtemp())
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for level in levels:
            (folder / level.file.name).symlink_to(level.file.absolute())
        return folder / levels[0].file.name

    def _corrected(self, level: int, rgba: Pixels) -> Pixels:
        return np.dstack([from_ycbcr(rgba), rgba[..., 3]]) if self._stored[level].ycbcr else rgba


def _levels(path: Path, files: list[Path]) -> Iterator[_Level]:
    """Label and overview pictures are passed over."""
    for name in files:
        # OpenSlide would pass over a damaged level, and offer a coarser one as the slide.
        if series_of(name) is None:
            raise damaged(path, f"{name.name} is not DICOM")
        with name.open("rb") as file:
            header = dcmread(file, stop_before_pixels=True)
            if "VOLUME" in header.get("ImageType", ()):
                _require_brightfield(path, header)
                size = Level(header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows)
                whole_tiles = not (size.width % header.Columns or size.height % header.Rows)
                ycbcr = _hides_ycbcr(path, header, file)
                yield _Level(name, size, whole_tiles, _spacing(header), ycbcr)


def _require_brightfield(path: Path, header: Dataset) -> None:
    for light in header.get("OpticalPathSequence", ()):
        codes = [code.get("CodeValue") for code in light.get("IlluminationTypeCodeSequence", ())]
        if _EPIFLUORESCENCE in codes:
            raise fluorescence(path)


def _spacing(header: Dataset) -> float:
    try:
        shared = header.SharedFunctionalGroupsSequence[0]
        return float(shared.PixelMeasuresSequence[0].PixelSpacing[1])
    except (AttributeError, IndexError, TypeError):
        return 0


def _hides_ycbcr(path: Path, header: Dataset, pixels: BinaryIO) -> bool:
    if header.file_meta.TransferSyntaxUID != JPEGBaseline8Bit:
        return False
    pixels.seek(_ELEMENT_HEADER, 1)
    parse_basic_offsets(pixels)
    coded = coded_as(next(generate_fragments(pixels)))
    tagged_rgb: bool = header.PhotometricInterpretation == "RGB"
    if coded == "rgb" and not tagged_rgb:
        # OpenSlide would convert them all the same, and what that clips cannot be had back.
        raise SlideError(
            path, "is tagged YCbCr but holds RGB, so its colours would be wrong. Convert it again."
        )
    return coded == "ycbcr" and tagged_rgb
