"""Read an annotation file of any supported kind."""

import gzip
import json
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

import shapely
from charset_normalizer import from_bytes
from charset_normalizer.utils import any_specified_encoding

from napari_histograph.annotations import qupath, xml_formats
from napari_histograph.annotations.annotation import Annotation, valid
from napari_histograph.errors import AnnotationError
from napari_histograph.files.discovery import is_hidden

if TYPE_CHECKING:
    from napari_histograph.slides.slide import SlideInfo

_PLAIN = (".geojson", ".json", ".xml", ".annotations")
SUFFIXES = (*_PLAIN, ".zip", ".gz")
FORMATS = "QuPath GeoJSON, or XML from ASAP, ImageScope or HALO"
MAX_BYTES = 200 * 2**20
# What a file of the wrong shape makes the unpackers and the parsers raise.
_MALFORMED = (
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, RuntimeError),
    *(ParseError, shapely.errors.ShapelyError),
    *(zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError),
)


def read_annotations(path: str | Path, corner: tuple[int, int] = (0, 0)) -> list[Annotation]:
    """QuPath GeoJSON, or ASAP, ImageScope or HALO XML, as it is or in a zip or gzip.

    `corner` is the slide's, from `info`.
    """
    path = Path(path)
    try:
        if (text := _text(_content(path))).startswith("<"):
            return list(valid(xml_formats.parse(text)))
        return [found.moved(*corner) for found in valid(qupath.parse(json.loads(text)))]
    except _MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise AnnotationError(f"{path}: is not {FORMATS} ({cause}). Export it again.") from error
    except OSError as error:
        raise AnnotationError(f"{path}: cannot be read ({error.strerror}).") from error


def annotations_for(slide: "SlideInfo", path: str | Path) -> list[Annotation]:
    """A file's annotations, if they could have been drawn on this slide."""
    found = read_annotations(path, slide.corner)
    if not found:
        raise AnnotationError(f"{path}: holds no annotations.")
    for annotation in found:
        left, top, right, bottom = annotation.shape.bounds
        if left > slide.width or top > slide.height or right < 0 or bottom < 0:
            raise AnnotationError(
                f"{path}: has an outline at x {left:,.0f}, y {top:,.0f}, off this slide of "
                f"{slide.width:,} × {slide.height:,} pixels. It belongs to another slide."
            )
    return found


def _text(content: bytes) -> str:
    """In the first encoding that fits. A few names among numbers are too little to guess by."""
    encodings = ["utf_8", "utf_16", "utf_32", any_specified_encoding(content) or "cp1252"]
    fitting = from_bytes(content, steps=1, chunk_size=1, cp_isolation=encodings)
    return str(fitting.best() or "").lstrip()


def _content(path: Path) -> bytes:
    _require_small(path, path.stat().st_size)
    with path.open("rb") as file:
        mark = file.peek()[:2]
        if mark == b"PK":
            with zipfile.ZipFile(file) as archive, archive.open(_member(path, archive)) as packed:
                return packed.read(MAX_BYTES)
        content = (gzip.GzipFile(fileobj=file) if mark == b"\x1f\x8b" else file).read(MAX_BYTES + 1)
    _require_small(path, len(content))
    return content


def _member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Several files may be several slides', so none is chosen from among them."""
    files = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or any(map(is_hidden, Path(member.filename).parts)))
    ]
    files = [member for member in files if member.filename.lower().endswith(_PLAIN)] or files
    if len(files) != 1:
        raise AnnotationError(f"{path}: holds {len(files)} files. Unzip it, and choose one.")
    if files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile unpacks the other kinds whole, whatever size they claim.
        raise AnnotationError(f"{path}: is packed in an unusual way. Unzip it first.")
    _require_small(path, files[0].file_size)
    return files[0]


def _require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise AnnotationError(f"{path}: is over 200 MB unpacked. Export it without its cells.")
