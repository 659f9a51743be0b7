"""Read an annotation file of any supported kind."""

from pathlib import Path
from xml.etree.ElementTree import ParseError

import shapely

from napari_histograph.annotations import qupath, xml_formats
from napari_histograph.annotations.annotation import Annotation, valid
from napari_histograph.errors import AnnotationError

SUFFIXES = (".geojson", ".json", ".xml")
MAX_BYTES = 200 * 2**20
# What a file of the wrong shape makes the parsers raise.
_MALFORMED = (
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError),
    *(ParseError, shapely.errors.ShapelyError),
)


def read_annotations(path: str | Path, corner: tuple[int, int] = (0, 0)) -> list[Annotation]:
    """QuPath GeoJSON, ASAP XML or ImageScope XML. `corner` is the slide's, from `info`."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AnnotationError(f"{path}: is over 200 MB. Export it without its cells.")
        if path.suffix.lower() == ".xml":
            return list(valid(xml_formats.parse(path.read_bytes())))
        return [found.moved(*corner) for found in valid(qupath.parse(path.read_bytes()))]
    except OSError as error:
        raise AnnotationError(f"{path}: cannot be read ({error.strerror}).") from error
    except _MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise AnnotationError(
            f"{path}: is not QuPath GeoJSON, ASAP XML or ImageScope XML ({cause}). Export it again."
        ) from error
