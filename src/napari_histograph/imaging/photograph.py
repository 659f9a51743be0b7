"""PNG, JPEG and BMP photographs, as slides of one level."""

from pathlib import Path
from threading import Lock

import numpy as np
from PIL import ExifTags, Image, ImageOps

from napari_histograph.errors import SlideError
from napari_histograph.imaging.pixels import to_bytes, to_rgb, white_level
from napari_histograph.imaging.slide import Level, Pixels, Slide, plausible_mpp

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP")
_MICRONS_PER_INCH = 25_400


class Photograph(Slide):
    def __init__(self, path: Path) -> None:
        try:
            with Image.open(path, formats=_FORMATS) as image:
                width, height = image.size
                if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
                    width, height = height, width
                dpi = image.info.get("dpi", (0, 0))
        except Image.DecompressionBombError as error:
            raise SlideError(
                path, "is too large for a photograph. Save it as a pyramidal TIFF."
            ) from error
        mpp = plausible_mpp(path, *(_MICRONS_PER_INCH / float(d) if d else None for d in dpi))
        super().__init__(path, [Level(width, height)], mpp, scanned=False)
        self._pixels: Pixels | None = None
        self._lock = Lock()

    def _fill(self, level: int, x: int, y: int, out: Pixels) -> None:
        with self._lock:
            if self._pixels is None:
                self._pixels = _decode(self.path)
            pixels = self._pixels
        out[:] = pixels[y : y + out.shape[0], x : x + out.shape[1]]

    def close(self) -> None:
        with self._lock:
            self._pixels = None


def _decode(path: Path) -> Pixels:
    with Image.open(path, formats=_FORMATS) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255, not scale it.
            samples = np.asarray(image)[..., None]
            return to_rgb(to_bytes(samples, white_level(samples)), alpha=False)
        alpha = image.has_transparency_data
        return to_rgb(np.asarray(image.convert("RGBA" if alpha else "RGB")), alpha)
