"""Scanners' own formats, through OpenSlide, or through kfbslide, which has its interface.

Their tiles overlap, move or hide in one large JPEG, in ways that only OpenSlide knows.
"""

import math
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np

from napari_histograph.errors import SlideError
from napari_histograph.files.discovery import members
from napari_histograph.slides.readers.layout import fluorescence
from napari_histograph.slides.readers.pixels import to_rgb
from napari_histograph.slides.slide import Level, Pixels, Slide, plausible_mpp

_MODELS = ("tiff.Model", "leica.device-model", "dicom.ManufacturerModelName")


class VendorSlide(Slide):
    def __init__(self, path: Path, file: Path | None = None) -> None:
        self._file, self._lock = file or path, Lock()
        self._handle = handle = _open(path, self._file)
        tags = handle.properties
        if "FLUORESCENCE" in tags.get("mirax.GENERAL.SLIDE_TYPE", ""):
            raise fluorescence(path)
        sizes = (tags.get(f"openslide.mpp-{axis}") for axis in "xy")
        super().__init__(
            path,
            [Level(*size) for size in handle.level_dimensions],
            plausible_mpp(path, *(float(size) if size else None for size in sizes)),
            scanned=True,
            scanner=" ".join(tags[key] for key in ("openslide.vendor", *_MODELS) if key in tags),
        )
        self.corner = int(tags.get("openslide.bounds-x", 0)), int(tags.get("openslide.bounds-y", 0))
        self._downsamples = handle.level_downsamples

    def close(self) -> None:
        self._handle = None  # It closes itself, once no thread is reading from it.

    def _fill(self, level: int, x: int, y: int, out: Pixels) -> None:
        with self._lock:
            self._handle = handle = self._handle or _open(self.path, self._file)
        # OpenSlide divides by its own downsample, which is not quite either axis's.
        corner = tuple(math.ceil(at * self._downsamples[level] - 1e-6) for at in (x, y))
        try:
            region = np.asarray(handle.read_region(corner, level, out.shape[1::-1]))
        except Exception:
            self.close()  # After one error, a handle fails every read.
            raise
        region = self._corrected(level, region)
        opaque = region[..., 3].min() == 255
        out[:] = cv2.cvtColor(region, cv2.COLOR_RGBA2RGB) if opaque else to_rgb(region, alpha=True)

    def _corrected(self, level: int, rgba: Pixels) -> Pixels:
        return rgba


def _open(path: Path, file: Path) -> Any:
    if path.suffix.lower() == ".kfb":
        try:
            import kfbslide
        except ImportError as error:
            raise SlideError(
                path, "needs the KFB reader. Install it with: pip install kfbslide"
            ) from error
        return kfbslide.OpenSlide(str(path))
    if path.suffix.lower() == ".mrxs" and len(members(path)) == 1:
        raise SlideError(path, f"needs its folder {path.stem} beside it. Copy both.")
    import openslide

    try:
        return openslide.OpenSlide(file)
    except openslide.OpenSlideError as error:
        if "direction attribute" not in str(error):
            raise
        raise SlideError(
            path,
            "is a BIF of the Ventana DP 200 or a later scanner, which is not supported. "
            "Export it as TIFF or DICOM.",
        ) from error
