"""PNG, JPEG, BMP and WebP photographs, as slides of one level."""

from pathlib import Path
from threading import Lock

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps

from napari_histograph.errors import SlideError
from napari_histograph.slides.readers.pixels import to_bytes, to_rgb, white_level
from napari_histograph.slides.slide import Level, Pixels, Slide, plausible_mpp

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP")
_MICRONS_PER_INCH = 25_400


class Photograph(Slide):
    def __init__(self, path: Path) -> None:
        try:
            with Image.open(path, formats=_FORMATS) as image:
                width, height = image.size
                exif = image.getexif()
                if exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
                    width, height = height, width
                dpi = image.info.get("dpi", (0, 0))
                tags = ExifTags.Base.Make, ExifTags.Base.Model
                camera = " ".join(str(exif.get(tag, "")) for tag in tags).strip() or image.format
        except Image.DecompressionBombError as error:
            raise SlideError(
                path, "is too large for a photograph. Save it as a pyramidal TIFF."
            ) from error
        mpp = plausible_mpp(path, *(_MICRONS_PER_INCH / float(d) if d else None for d in dpi))
        super().__init__(path, [Level(width, height)], mpp, scanned=False, scanner=str(camera))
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
    with Image.open(path, formats=_FORMATS) as opened:
        image: Image.Image = opened
        if opened.format == "PNG" and ";16" in str(opened.tile[0].args):
            # Pillow would clip 16-bit grey at 255, and leave 12-bit colour nearly black.
            samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
            colours = 1 if samples.shape[2] < 3 else 3
            parts = samples[..., :colours], samples[..., colours:]
            scaled = [to_bytes(part, white_level(part)) for part in parts if part.size]
            image = Image.fromarray(to_rgb(np.dstack(scaled), alpha=len(scaled) > 1))
            image.getexif().update(opened.getexif())
        ImageOps.exif_transpose(image, in_place=True)
        alpha = image.has_transparency_data
        return to_rgb(np.asarray(image.convert("RGBA" if alpha else "RGB")), alpha)
