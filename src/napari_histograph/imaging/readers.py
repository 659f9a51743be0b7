"""Open any supported file as a `Slide`."""

from pathlib import Path

from napari_histograph.errors import SlideError
from napari_histograph.files.discovery import UNSUPPORTED
from napari_histograph.imaging.photograph import Photograph
from napari_histograph.imaging.slide import Slide, damaged
from napari_histograph.imaging.tiff import TiffSlide

_TIFF_MARKS = (b"II", b"MM")


def open_slide(path: str | Path, slide_mpp: float | None = None) -> Slide:
    """Read a file's header. `slide_mpp` is its pixel size if the file itself gives none."""
    path = Path(path)
    if not path.is_file():
        raise SlideError(path, "is a folder, not a slide." if path.is_dir() else "does not exist.")
    if path.suffix.lower() in UNSUPPORTED:
        raise SlideError(
            path, f"{path.suffix} files are not supported. Export it as OME-TIFF or SVS."
        )
    try:
        with path.open("rb") as file:
            is_tiff = file.read(2) in _TIFF_MARKS
        slide = TiffSlide(path) if is_tiff else Photograph(path)
    except SlideError:
        raise
    except PermissionError as error:
        raise SlideError(path, "cannot be opened: permission denied.") from error
    except Exception as error:  # A damaged header can fail in any way.
        raise damaged(path, error) from error
    slide.mpp = slide.mpp or slide_mpp
    return slide
