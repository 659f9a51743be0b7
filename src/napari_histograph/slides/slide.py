"""The one interface to pixels, whatever the file."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from napari_histograph.errors import SlideError
from napari_histograph.files.discovery import members
from napari_histograph.files.identity import digest, identify, sampled_part
from napari_histograph.settings import MAX_MPP, MIN_MPP
from napari_histograph.threads import ahead, cores

Pixels = NDArray[np.uint8]
GLASS = 255
NO_POSITIONS = "No positions: each square is a row of the file, in order. This is no map of tissue."
MAX_PIXELS_WITHOUT_PYRAMID = 10**9
# Scanners round level sizes, so a level of nominal factor 4 is 4.0003. It still serves for 4.
_LEVEL_SLACK = 1.02
_BAND_PIXELS = 2**22


@dataclass(frozen=True)
class Level:
    width: int
    height: int


class SlideInfo(BaseModel, frozen=True):
    """A slide's header.

    Attributes:
        fingerprint: follows its content, wherever it is copied.
        corner: x and y of the scanned area, from which QuPath counts.
        positioned: False for features with no positions, whose squares only stand for rows.
        revision: changes with any edit. It is not stored.
        scanner: as exact as the file says. It may hold a serial number, so it is not stored.
    """

    path: Path
    width: int
    height: int
    levels: int
    mpp: float | None
    scanned: bool
    fingerprint: str
    corner: tuple[int, int] = (0, 0)
    positioned: bool = True
    revision: str = Field("", exclude=True)
    scanner: str = Field("", exclude=True)

    @property
    def mark(self) -> str:
        """By which a model knows a training slide again. It says nothing without the slide."""
        return digest(sampled_part(self.fingerprint))[:16]

    def summary(self) -> str:
        if not self.positioned:
            return NO_POSITIONS
        size = f"{self.mpp:.4g} µm per pixel" if self.mpp else "pixel size unknown"
        levels = f"{self.levels} level{'s' * (self.levels > 1)}"
        return f"{self.width:,} × {self.height:,} pixels, {levels}, {size}"


class Slide(ABC):
    """A pyramid of 8-bit RGB levels, finest first, that any thread may read.

    Attributes:
        mpp: micrometres per level-0 pixel, or None where that is unknown.
        scanned: a whole slide from a scanner, as against a photograph.
    """

    corner = (0, 0)

    def __init__(
        self, path: Path, levels: list[Level], mpp: float | None, scanned: bool, scanner: str
    ) -> None:
        if not min(min(level.width, level.height) for level in levels) > 0:
            raise damaged(path, "it has no pixels")
        if levels[-1].width * levels[-1].height > MAX_PIXELS_WITHOUT_PYRAMID:
            raise SlideError(path, "has over a gigapixel and no pyramid. Save it with a pyramid.")
        self.scanner = scanner
        self.path = path
        self.levels = levels
        self.mpp = mpp
        self.scanned = scanned
        self.width, self.height = levels[0].width, levels[0].height

    @abstractmethod
    def _fill(self, level: int, x: int, y: int, out: Pixels) -> None:
        """Copy into `out` a region that lies wholly inside the level."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the file and of decoded pixels. A later read opens it again."""

    def info(self) -> SlideInfo:
        try:
            fingerprint, revision = identify(members(self.path), self.width * self.height)
        except OSError as error:
            raise damaged(self.path, error) from error
        return SlideInfo(
            path=self.path.absolute(),
            width=self.width,
            height=self.height,
            levels=len(self.levels),
            mpp=self.mpp,
            scanned=self.scanned,
            fingerprint=fingerprint,
            corner=self.corner,
            revision=revision,
            scanner=self.scanner,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(
        self, level: int, x: int, y: int, width: int, height: int, fill: int = GLASS
    ) -> Pixels:
        """A region in the level's own pixels. What lies past the right or bottom edge is `fill`."""
        size = self.levels[level]
        out = np.empty((height, width, 3), np.uint8)
        rows, columns = max(size.height - y, 0), max(size.width - x, 0)
        out[rows:] = out[:, columns:] = fill
        if rows and columns:
            try:
                self._fill(level, x, y, out[:rows, :columns])
            except SlideError:
                raise
            except Exception as error:  # Each codec raises a type of its own.
                raise damaged(self.path, error) from error
        return out

    def downsample(self, level: int) -> tuple[float, float]:
        """The true x and y ratios of level 0 to a level."""
        return self.width / self.levels[level].width, self.height / self.levels[level].height

    def level_for(self, downsample: float) -> int:
        """The coarsest level that is still as fine as `downsample`."""
        fine_enough = (
            level
            for level in range(len(self.levels))
            if self.downsample(level)[0] <= downsample * _LEVEL_SLACK
        )
        return max(fine_enough, default=0)

    def picture(self, x: float, y: float, width: float, height: float, size: Level) -> Pixels:
        """A level-0 region drawn at `size`, a band at a time so that memory stays bounded."""
        level = self.level_for(min(width / size.width, height / size.height))
        across, down = self.downsample(level)
        left, columns = round(x / across), max(round(width / across), 1)
        rows_per_row = height / down / size.height
        band = max(int(_BAND_PIXELS / (columns * rows_per_row)), 1)

        def draw(first: int) -> Pixels:
            last = min(first + band, size.height)
            top, bottom = (round(y / down + row * rows_per_row) for row in (first, last))
            region = self.read(level, left, top, columns, max(bottom - top, 1))
            return resize(region, size.width, last - first)

        bands = range(0, size.height, band)
        if len(bands) == 1:
            return draw(0)
        return np.concatenate(list(ahead(draw, bands, min(cores(), 8))))

    def thumbnail(self, side: int = 160) -> Pixels:
        return self.overview(max(self.width, self.height, side) / side)

    def overview(self, downsample: float) -> Pixels:
        """The whole slide, about `downsample` times smaller."""
        size = Level(*(max(round(side / downsample), 1) for side in (self.width, self.height)))
        return self.picture(0, 0, self.width, self.height, size)


def resize(image: Pixels, width: int, height: int) -> Pixels:
    if image.shape[:2] == (height, width):
        return image
    # A 40x scan is nearly twice the size, and halving is ten times quicker than any other ratio.
    if 0 < max(abs(image.shape[0] / height - 2), abs(image.shape[1] / width - 2)) < 0.25:
        image = cv2.resize(image, (2 * width, 2 * height))
    method = cv2.INTER_AREA if width * height <= image.size // 3 else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=method)


def plausible_mpp(path: Path, across: float | None, down: float | None) -> float | None:
    """A file's pixel size if a microscope could have it: 72 dpi is a screen's default."""
    if across is None or not MIN_MPP <= across <= MAX_MPP:
        return None
    if down is not None and abs(down / across - 1) > 0.02:
        raise SlideError(
            path, f"its pixels are not square ({across:.4g} by {down:.4g} µm). Resample it first."
        )
    return across


def damaged(path: Path, cause: object) -> SlideError:
    return SlideError(
        path, f"cannot be read ({cause}). It is damaged or not an image: copy or export it again."
    )
