"""What a TIFF's tags say: which pages form the pyramid, and how large a pixel is."""

import re
from pathlib import Path
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPageSeries

from napari_histograph.imaging.layout import (
    MICRONS,
    is_tissue,
    require_brightfield,
    require_flat,
    several_scenes,
)
from napari_histograph.imaging.slide import damaged, plausible_mpp

_RESOLUTION_UNITS = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 10_000,
    RESUNIT.MILLIMETER: 1_000,
    RESUNIT.MICROMETER: 1,
}


def pyramid(path: Path, tiff: TiffFile) -> list[TiffPageSeries]:
    """The levels of the file's one picture of tissue, finest first."""
    pictures = [series for series in tiff.series if is_tissue(series.name)]
    if not pictures:
        raise damaged(path, "it holds no picture")
    base, *others = sorted(pictures, key=lambda series: -_area(series))
    _require_flat(path, base)
    if scenes := [other for other in others if _is_scene(tiff, other, base)]:
        raise several_scenes(path, len(scenes) + 1)
    levels = [*base.levels, *(level for other in others for level in other.levels)]
    reductions = [level for level in levels if _is_reduction(level, base)]
    return [base, *sorted(reductions, key=lambda level: -_area(level))]


def _area(series: TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _is_reduction(series: TiffPageSeries, base: TiffPageSeries) -> bool:
    page, full = series.keyframe, base.keyframe
    expected_height = full.imagelength * page.imagewidth / full.imagewidth
    return (
        page.imagewidth < full.imagewidth
        and (
            any(series is level for level in base.levels)
            or (page.is_tiled and abs(page.imagelength - expected_height) <= 2)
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
    if tiff.is_ome:
        for pixels in ElementTree.fromstring(tiff.ome_metadata or "").iterfind(".//{*}Pixels"):
            if pixels.get("SizeX") == str(page.imagewidth) and pixels.get("PhysicalSizeX"):
                return plausible_mpp(path, _ome_size(pixels, "X"), _ome_size(pixels, "Y"))
    unit = MICRONS.get((tiff.imagej_metadata or {}).get("unit", ""))
    unit = unit or _RESOLUTION_UNITS.get(RESUNIT(page.resolutionunit))
    if unit is None:
        return None
    return plausible_mpp(path, *(unit / count if count else None for count in page.resolution))


def _ome_size(pixels: ElementTree.Element, axis: str) -> float | None:
    size = pixels.get(f"PhysicalSize{axis}")
    unit = MICRONS.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
    return float(size) * unit if size and unit else None
