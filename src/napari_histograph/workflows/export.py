"""A result in other tools' formats. No display is needed, and no torch."""

import filecmp
from collections.abc import Collection
from pathlib import Path
from typing import Literal, get_args

from PIL import Image

from napari_histograph.errors import OccupiedError, SettingsError, SlideError, StorageError
from napari_histograph.exports.figure import backdrop, draw_figure, main_layer, write_png
from napari_histograph.exports.geojson import write_geojson
from napari_histograph.exports.hdf5 import write_features
from napari_histograph.exports.report import write_report
from napari_histograph.files.atomic import scratch
from napari_histograph.files.discovery import unique_names
from napari_histograph.imaging.readers import open_slide
from napari_histograph.imaging.slide import Pixels, Slide
from napari_histograph.result import Result
from napari_histograph.storage.results import (
    holds_result,
    load_result,
    require_own_folder,
    save_result,
    update_predictions,
)
from napari_histograph.storage.tables import write_parts

Format = Literal["geojson", "ome-zarr", "png", "report", "csv", "hdf5"]


def export(
    result: Result | str | Path,
    format: Format,
    out: str | Path,
    *,
    slide: str | Path | None = None,
    layers: Collection[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a result, or a result folder, as one file.

    Args:
        slide: where the slide is now, if it has moved. Pictures need it.
        layers: names of the layers to write as GeoJSON; a PNG shows the last.
    """
    if format not in get_args(Format):
        raise SettingsError(f"There is no format {format!r}. Use {', '.join(get_args(Format))}.")
    result, path = result if isinstance(result, Result) else load_result(result), Path(out)
    require_not_slide(path, Path(slide or result.slide.path))
    if overwrite or not path.exists():
        _write(result, format, path, slide, layers)
        return path
    with scratch(path.parent, path) as folder:
        _write(result, format, folder / path.name, slide, layers)
        if not filecmp.cmp(folder / path.name, path, shallow=False):
            raise OccupiedError(path, "exists")
    return path


def require_not_slide(path: Path, slide: Path) -> None:
    if path.resolve() == slide.resolve():
        raise StorageError(f"{path}: is the slide itself. Choose another name.")


def _write(
    result: Result,
    format: Format,
    path: Path,
    moved: str | Path | None,
    layers: Collection[str] | None,
) -> None:
    if format == "geojson":
        write_geojson(result, path, layers)
    elif format == "csv":
        write_parts(result, path)
    elif format == "hdf5":
        write_features(result, path)
    else:
        with slide_of(result, moved) as slide:
            if format == "png":
                layer = list(layers)[-1] if layers else main_layer(result)
                write_png(draw_figure(result, backdrop(slide), layer), path)
            elif format == "report":
                write_report(result, backdrop(slide), path)
            else:
                from napari_histograph.exports.ome_zarr import write_ome_zarr

                write_ome_zarr(result, slide, path)


def slide_of(result: Result, moved: str | Path | None = None) -> Slide:
    """Open a result's slide, and be sure that it is the same one."""
    path = Path(moved or result.slide.path)
    if not moved and not path.exists():
        raise SlideError(path, "is no longer there. Say where it is now (--slide).")
    slide = open_slide(path, result.slide.mpp)
    if slide.info().fingerprint != result.slide.fingerprint:
        raise SlideError(path, "is not the slide that this result came from.")
    return slide


def export_all(result: Result, folder: Path, view: Pixels, overwrite: bool = False) -> Path:
    """Add a slide to a folder as `predict` does, with its other exports. Returns its own folder.

    Args:
        view: a picture of the viewer.
    """
    call, (name,) = result.require_call(), unique_names([result.slide.path])
    place = folder / name
    files: dict[Format, Path] = {
        "geojson": place / f"{name}.geojson",
        "report": place / f"{name}.html",
    }
    if result.features:
        files["hdf5"] = place / f"{name}.h5"
    picture = place / f"{name}-view.png"
    if not overwrite:
        require_own_folder(folder, call.model, call.classes)
        if holds_result(place) or any(path.exists() for path in (picture, *files.values())):
            raise OccupiedError(place, "already holds a result")
    save_result(result, place)
    update_predictions(folder, call.model, call.classes, [name], {})
    write_png(Image.fromarray(view), picture)
    for format, path in files.items():
        export(result, format, path, overwrite=True)
    return place
