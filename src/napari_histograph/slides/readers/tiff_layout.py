"""What a TIFF's tags say: which pages form the pyramid, and how large a pixel is."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from napari_histograph.slides.readers.layout import (
    is_tissue,
    microns,
    require_brightfield,
    require_flat,
    several_scenes,
)
from napari_histograph.slides.readers.tiff_tags import ome_pixels, text
from napari_histograph.slides.slide import damaged, plausible_mpp

_NOT_A_LEVEL = re.compile(r"^(label|macro)\b|<ImageType>(Label|Overview|Thumbnail)", re.MULTILINE)
_RESOLUTION_UNITS = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 10_000,
    RESUNIT.MILLIMETER: 1_000,
    RESUNIT.MICROMETER: 1,
}


def pyramid(path: Path, tiff: TiffFile) -> list[TiffPageSeries]:
    """The levels of the file's one picture of tissue, finest first."""
    scanned = (tiff.is_svs and tiff.pages.first.is_tiled) or (tiff.is_qpi and not tiff.is_ome)
    pictures = [_scan(tiff)] if scanned else [s for s in tiff.series if is_tissue(s.name)]
    if not pictures:
        raise damaged(path, "it holds no picture")
    base, *others = sorted(pictures, key=lambda series: -_area(series))
    _require_flat(path, base)
    if scenes := [other for other in others if _is_scene(tiff, other, base)]:
        raise several_scenes(path, len(scenes) + 1)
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
        and len(series) * page.samplesperpixel == len(base) * full.samplesperpixel
    )


def _is_scene(tiff: TiffFile, series: TiffPageSeries, base: TiffPageSeries) -> bool:
    """A second picture of tissue."""
    return not _is_reduction(series, base) and (
        _area(series) == _area(base) or (tiff.is_ome and len(series.levels) > 1)
    )


def _require_flat(path: Path, series: TiffPageSeries) -> None:
    require_flat(path, dict(zip(series.axes, series.shape, strict=True)))
    page = series.keyframe
    coloured = page.photometric > 1 and len(series) == 1
    require_brightfield(path, len(series) * page.samplesperpixel, 5 if coloured else 3)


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
    if (pixels := ome_pixels(tiff, base)) is not None and pixels.get("PhysicalSizeX"):
        return plausible_mpp(path, _ome_size(pixels, "X"), _ome_size(pixels, "Y"))
    unit = microns((tiff.imagej_metadata or {}).get("unit"))
    unit = unit or _RESOLUTION_UNITS.get(RESUNIT(page.resolutionunit))
    if unit is None:
        return None
    return plausible_mpp(path, *(unit / count if count else None for count in page.resolution))


def _ome_size(pixels: Element, axis: str) -> float | None:
    size = pixels.get(f"PhysicalSize{axis}")
    unit = microns(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
    return float(size) * unit if size and unit else None
