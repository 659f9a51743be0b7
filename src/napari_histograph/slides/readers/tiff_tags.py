"""Open a TIFF, and read what its tags say of its channels. No tag is ever quoted."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from xml.etree import ElementTree

from tifffile import TiffFile, TiffPage, TiffPageSeries

from napari_histograph.slides.readers.channels import Channel, ome_channels
from napari_histograph.slides.readers.layout import is_tissue

_NDPI_FILTER_SET, _NDPI_CAPTURE_MODE, _NDPI_BRIGHTFIELD = 65434, 65441, (0, 16)
# tifffile logs the text of tags that it dislikes, and that can be a patient's name.
_OPENING = ContextVar("opening", default=False)
logging.getLogger("tifffile").addFilter(lambda _: not _OPENING.get())


@contextmanager
def opened(path: Path) -> Iterator[TiffFile]:
    token = _OPENING.set(True)
    try:
        with TiffFile(path) as tiff:
            # tifffile tells a format by these, and drops them if they are in an unknown encoding.
            first = tiff.pages.first
            first.description, first.software = text(first), text(first, "Software")
            yield tiff
    finally:
        _OPENING.reset(token)


def text(page: TiffPage, tag: str | int = "ImageDescription") -> str:
    """Scanners write in their computer's encoding. Only the ASCII in it is needed."""
    value = page.tags.valueof(tag, "")
    return value.decode(errors="replace").strip() if isinstance(value, bytes) else str(value)


def is_fluorescence_scan(tiff: TiffFile) -> bool:
    """Hamamatsu, Leica and Aperio mark the scan, and store its dyes as ordinary pictures."""
    page = tiff.pages.first
    if tiff.is_ndpi:
        dye = re.match(r"(?i)(?!bright|bf$|none$).", text(page, _NDPI_FILTER_SET))
        return bool(dye) or page.tags.valueof(_NDPI_CAPTURE_MODE, 0) not in _NDPI_BRIGHTFIELD
    if tiff.is_scn:
        # The macro picture is brightfield in any scan.
        lights = re.findall(r"<illuminationSource>(\w+)", page.description)
        return "fluorescence" in lights and lights.count("brightfield") < 2
    return tiff.is_svs and bool(re.search(r"\|\s*Dye\s*=\s*[^\s|]", page.description))


def channels(tiff: TiffFile, base: TiffPageSeries) -> list[Channel]:
    if (pixels := ome_pixels(tiff, base)) is not None:
        return ome_channels(pixels)
    if tiff.is_qpi and base.keyframe.samplesperpixel == 1:
        dyes = (re.search("<Name>(.*?)<", text(page.aspage())) for page in base if page)
        return [Channel(dye[1] if dye else "", emits=True) for dye in dyes]
    said = tiff.imagej_metadata or {}
    if "C" not in base.axes:
        return []
    names, tables = (list(said.get(key, ())) for key in ("Labels", "LUTs"))
    return [
        Channel(
            names[index] if index < len(names) else "",
            int.from_bytes(bytes(tables[index][:, -1])) if index < len(tables) else None,
        )
        for index in range(len(base))
    ]


def ome_pixels(tiff: TiffFile, base: TiffPageSeries) -> ElementTree.Element | None:
    if not tiff.is_ome:
        return None
    images = ElementTree.fromstring(tiff.ome_metadata or "").iterfind("{*}Image")
    found = (p for i in images if is_tissue(i.get("Name", "")) for p in i.iterfind("{*}Pixels"))
    return next((p for p in found if p.get("SizeX") == str(base.keyframe.imagewidth)), None)
