"""What a TIFF's tags say: which pages form the pyramid, and how large a pixel is."""

import re
from pathlib import Path
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPageSeries

from napari_histograph.errors import SlideError
from napari_histograph.imaging.slide import damaged, plausible_mpp

# Label and macro pictures can show a patient's name. They are never read.
_NOT_TISSUE = re.compile(r"(label|macro|thumbnail|overview)( image)?", re.IGNORECASE)
_MICRONS = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "\\u00B5m": 1, "mm": 1e3, "cm": 1e4}
_RESOLUTION_UNITS = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 10_000,
    RESUNIT.MILLIMETER: 1_000,
    RESUNIT.MICROMETER: 1,
}
_AXES = {"Z": "focal planes", "T": "time points"}


def pyramid(path: Path, tiff: TiffFile) -> list[TiffPageSeries]:
    """The levels of the file's one picture of tissue, finest first."""
    pictures = [series for series in tiff.series if not _NOT_TISSUE.fullmatch(series.name)]
    if not pictures:
        raise damaged(path, "it holds no picture")
    base, *others = sorted(pictures, key=lambda series: -_area(series))
    _require_flat(path, base)
    if scenes := [other for other in others if _is_scene(tiff, other, base)]:
        raise SlideError(
            path, f"holds {len(scenes) + 1} separate images. Export each to a file of its own."
        )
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
    """A second picture of tissue. Reading only the first would leave part of the slide unseen."""
    return not _is_reduction(series, base) and (
        _area(series) == _area(base) or (tiff.is_ome and len(series.levels) > 1)
    )


def _require_flat(path: Path, series: TiffPageSeries) -> None:
    for axis, size in series.sizes.items():
        code = series.axes[series.dims.index(axis)]
        if code not in "YXSC" and size > 1:
            raise SlideError(
                path, f"is a stack of {size} {_AXES.get(code, 'images')}. Export a single one."
            )
    page = series.keyframe
    channels = len(series) * page.samplesperpixel
    coloured = page.photometric > 1 and len(series) == 1
    if channels > (5 if coloured else 3):
        raise SlideError(
            path,
            f"has {channels} channels, as fluorescence images do. "
            "Histograph reads brightfield RGB, grey and two-channel SRS images.",
        )


def pixel_size(path: Path, tiff: TiffFile, base: TiffPageSeries) -> float | None:
    """Micrometres per pixel, from the vendor's own field before the generic TIFF tags."""
    page = base.keyframe
    if aperio := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description):
        return plausible_mpp(path, float(aperio[1].replace(",", ".")), None)
    if tiff.is_ome:
        for pixels in ElementTree.fromstring(tiff.ome_metadata or "").iterfind(".//{*}Pixels"):
            if pixels.get("SizeX") == str(page.imagewidth) and pixels.get("PhysicalSizeX"):
                return plausible_mpp(path, _ome_size(pixels, "X"), _ome_size(pixels, "Y"))
    unit = _MICRONS.get((tiff.imagej_metadata or {}).get("unit", ""))
    unit = unit or _RESOLUTION_UNITS.get(RESUNIT(page.resolutionunit))
    if unit is None:
        return None
    return plausible_mpp(path, *(unit / count if count else None for count in page.resolution))


def _ome_size(pixels: ElementTree.Element, axis: str) -> float | None:
    size = pixels.get(f"PhysicalSize{axis}")
    unit = _MICRONS.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
    return float(size) * unit if size and unit else None
