"""Open any supported image as a `Slide`."""

import re
from pathlib import Path

from napari_histograph.errors import SlideError
from napari_histograph.files.dicom import is_dicom
from napari_histograph.files.discovery import (
    UNSUPPORTED,
    VENDORS,
    is_slide_folder,
    is_zarr,
    own_path,
)
from napari_histograph.slides.readers import tiff_tags
from napari_histograph.slides.readers.layout import fluorescence
from napari_histograph.slides.readers.photograph import Photograph
from napari_histograph.slides.readers.tiff import TiffSlide
from napari_histograph.slides.readers.vendor import VendorSlide
from napari_histograph.slides.slide import Slide, damaged

_TIFF_MARKS = (b"II", b"MM")


def open_slide(path: str | Path, slide_mpp: float | None = None) -> Slide:
    """Read a file's header. `slide_mpp` is its pixel size if the file itself gives none."""
    path = Path(path)
    try:
        slide = _open(path)
    except SlideError:
        raise
    except PermissionError as error:
        raise SlideError(path, "cannot be opened: permission denied.") from error
    except Exception as error:  # A damaged header can fail in any way.
        # What a library quotes comes from the header, which can name a patient.
        cause = re.split(r"""[:("]|(?<!\w)b?'""", str(error))[0].strip()
        raise damaged(path, cause or type(error).__name__) from error
    slide.mpp = slide.mpp or slide_mpp
    return slide


def _open(path: Path) -> Slide:
    suffix = path.suffix.lower()
    if not (path.is_file() or is_slide_folder(path)):
        raise SlideError(path, "is a folder, not a slide." if path.is_dir() else "does not exist.")
    if suffix in UNSUPPORTED:
        raise SlideError(path, f"{suffix} files are not supported. Export it as OME-TIFF or SVS.")
    if is_zarr(path):
        from napari_histograph.slides.readers.ome_zarr import ZarrSlide

        return ZarrSlide(path)
    if path.is_dir() or is_dicom(path):
        from napari_histograph.slides.readers.dicom import DicomSlide

        return DicomSlide(own_path(path))
    with path.open("rb") as file:
        if file.read(2) not in _TIFF_MARKS:
            return VendorSlide(path) if suffix in VENDORS else Photograph(path)
    with tiff_tags.opened(path) as tiff:
        if tiff_tags.is_fluorescence_scan(tiff):
            raise fluorescence(path)
        if not (suffix in VENDORS or tiff.is_philips or tiff.is_bif or tiff.is_scn or tiff.is_ndpi):
            return TiffSlide(path, tiff)
    return VendorSlide(path)
