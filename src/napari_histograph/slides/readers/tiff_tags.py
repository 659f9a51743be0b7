"""What a TIFF's tags say of its levels, channels and pixel size. No tag is ever quoted."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from napari_histograph.slides.readers import layout
from napari_histograph.slides.readers.layout import Channel, is_tissue, microns
from napari_histograph.slides.slide import damaged, plausible_mpp

_NOT_A_LEVEL = re.compile(r"^(label|macro)\b|<ImageType>(Label|Overview|Thumbnail)", re.MULTILINE)
_RESOLUTION_UNITS = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 10_000,
    RESUNIT.MILLIMETER: 1_000,
    RESUNIT.MICROMETER: 1,
}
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


def pyramid(path: Path, tiff: TiffFile) -> list[TiffPageSeries]:
    """The levels of the file's one picture of tissue, finest first."""
    scanned = (tiff.is_svs and tiff.pages.first.is_tiled) or (tiff.is_qpi and not tiff.is_ome)
    pictures = [_scan(tiff)] if scanned else [s for s in tiff.series if is_tissue(s.name)]
    if not pictures:
        raise damaged(path, "it holds no picture")
    base, *others = sorted(pictures, key=lambda series: -_area(series))
    coloured = base.keyframe.photometric > 1 and len(base) == 1
    sizes = dict(zip(base.axes, base.shape, strict=True))
    layout.require_flat(path, sizes, channel_count(base), most=5 if coloured else 3)
    if scenes := [other for other in others if _is_scene(tiff, other, base)]:
        raise layout.several_scenes(path, len(scenes) + 1)
    levels = [*base.levels, *(level for other in others for level in other.levels)]
    reductions = [level for level in levels if _is_reduction(level, base)]
    return [base, *sorted(reductions, key=lambda level: -_area(level))]


def _scan(tiff: TiffFile) -> TiffPageSeries:
    """An SVS or QPTIFF, by what each page is. tifffile goes by their order, which varies."""
    by_size: dict[tuple[int, ...], list[TiffPage]] = defaultdict(list)
    for page in (page.aspage() for page in tiff.pages):
        level = page.is_tiled or "Resolution</ImageType>" in text(page)
        if page.index == 0 or (level and not _NOT_A_LEVEL.search(text(page))):
            by_size[page.shape].append(page)
    axis = "C" if tiff.is_qpi else "Z"
    base, *reduced = (
        TiffPageSeries(pages, (len(pages), *shape), pages[0].dtype, axis + pages[0].axes)
        for shape, pages in by_size.items()
    )
    base.levels += reduced
    return base


def channel_count(series: TiffPageSeries) -> int:
    return len(series) * series.keyframe.samplesperpixel


def _area(series: TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _is_reduction(series: TiffPageSeries, base: TiffPageSeries) -> bool:
    page, full = series.keyframe, base.keyframe
    aspect = full.imagelength / full.imagewidth
    rounding = 1 + max(aspect, 1)
    return (
        page.imagewidth < full.imagewidth
        and (
            any(series is level for level in base.levels)
            or (page.is_tiled and abs(page.imagelength - page.imagewidth * aspect) <= rounding)
        )
        and channel_count(series) == channel_count(base)
    )


def _is_scene(tiff: TiffFile, series: TiffPageSeries, base: TiffPageSeries) -> bool:
    """A second picture of tissue."""
    return not _is_reduction(series, base) and (
        _area(series) == _area(base) or (tiff.is_ome and len(series.levels) > 1)
    )


def scanner(tiff: TiffFile, base: TiffPageSeries) -> str:
    page = base.keyframe
    if tiff.is_svs:
        serial = re.search(r"\|\s*ScanScope ID\s*=\s*([^|]+)", page.description)
        return f"Aperio {serial[1].strip()}" if serial else "Aperio"
    named = " ".join(str(page.tags.valueof(tag, "")) for tag in ("Make", "Model")).strip()
    return named or ("QPTIFF" if tiff.is_qpi else "TIFF")


def pixel_size(path: Path, tiff: TiffFile, base: TiffPageSeries) -> float | None:
    """Micrometres per pixel, from the vendor's own field before the generic TIFF tags."""
    page = base.keyframe
    if aperio := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description):
        return plausible_mpp(path, float(aperio[1].replace(",", ".")), None)
    if (pixels := _ome_pixels(tiff, base)) is not None and pixels.get("PhysicalSizeX"):
        return plausible_mpp(path, _ome_size(pixels, "X"), _ome_size(pixels, "Y"))
    unit = microns((tiff.imagej_metadata or {}).get("unit"))
    unit = unit or _RESOLUTION_UNITS.get(RESUNIT(page.resolutionunit))
    if unit is None:
        return None
    return plausible_mpp(path, *(unit / count if count else None for count in page.resolution))


def _ome_size(pixels: ElementTree.Element, axis: str) -> float | None:
    size = pixels.get(f"PhysicalSize{axis}")
    unit = microns(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
    return float(size) * unit if size and unit else None


def channels(tiff: TiffFile, base: TiffPageSeries) -> list[Channel]:
    if (pixels := _ome_pixels(tiff, base)) is not None:
        return layout.ome_channels(pixels)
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


def _ome_pixels(tiff: TiffFile, base: TiffPageSeries) -> ElementTree.Element | None:
    if not tiff.is_ome:
        return None
    images = ElementTree.fromstring(tiff.ome_metadata or "").iterfind("{*}Image")
    found = (p for i in images if is_tissue(i.get("Name", "")) for p in i.iterfind("{*}Pixels"))
    return next((p for p in found if p.get("SizeX") == str(base.keyframe.imagewidth)), None)
