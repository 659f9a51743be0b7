"""A result in other tools' formats. No display is needed, and no torch."""

import filecmp
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from PIL import Image

from napari_histograph import errors
from napari_histograph.annotations.qupath import write_annotations
from napari_histograph.annotations.reading import annotations_for
from napari_histograph.exports.labels import write_labels
from napari_histograph.exports.regions import regions, write_region_table
from napari_histograph.exports.report import write_report
from napari_histograph.features.files.hdf5 import write_features
from napari_histograph.features.moved_slides import slide_of
from napari_histograph.files.atomic import scratch
from napari_histograph.progress import Progress
from napari_histograph.rendering.colours import coloured
from napari_histograph.rendering.figure import backdrop, draw_figure, write_png
from napari_histograph.rendering.layers import layers_of, main_layer
from napari_histograph.rendering.layers.layer import Layer
from napari_histograph.results.result import Call, Result
from napari_histograph.results.storage import reviews, study
from napari_histograph.results.storage.result_folder import holds_result, save_result, write_parts
from napari_histograph.results.storage.worklist import worklist
from napari_histograph.slides.slide import Pixels, Slide, SlideInfo
from napari_histograph.workflows.review import reopen

Format = Literal["geojson", "ome-zarr", "png", "report", "csv", "regions", "hdf5", "labels"]


def export(
    result: Result | str | Path,
    format: Format,
    out: str | Path,
    *,
    slide: str | Path | None = None,
    layers: Collection[str] | None = None,
    annotations: str | Path | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a result, or a result folder with its review, as one file.

    The format `labels` takes the folder of all results, and writes what the reviewer decided.
    A slide whose file is now another slide is left out, and named in the log.

    Args:
        slide: where the slide is now, if it has moved. Pictures need it.
        layers: names of the layers to write as GeoJSON; a PNG shows the last.
        annotations: a file of outlines to add.
    """
    if format not in get_args(Format):
        raise errors.SettingsError(
            f"There is no format {format!r}. Use {', '.join(get_args(Format))}."
        )
    path, results = Path(out), None
    if not isinstance(result, Result):
        if format == "labels":
            for failure in write_labels(Path(result), path, overwrite):
                logging.getLogger(__name__).warning("Left out: %s", failure)
            return path
        results = Path(result).absolute().parent
        result = reopen(result)
    elif format == "labels":
        raise errors.SettingsError(
            "Labels come from the folder of all results, not from one result."
        )
    if annotations:
        added = (*result.review.annotations, *coloured(annotations_for(result.slide, annotations)))
        result = replace(result, review=replace(result.review, annotations=added))
    opener = partial(slide_of, result.slide, slide, results)
    require_not_slide(path, Path(slide or result.slide.path))
    if overwrite or not path.exists():
        _write(result, format, path, opener, layers)
        return path
    with scratch(path.parent, path) as folder:
        _write(result, format, folder / path.name, opener, layers)
        if not filecmp.cmp(folder / path.name, path, shallow=False):
            raise errors.OccupiedError(path, "exists")
    return path


def require_not_slide(path: Path, slide: Path) -> None:
    if path.resolve() == slide.resolve():
        raise errors.StorageError(f"{path}: is the slide itself. Choose another name.")


def _write(
    result: Result,
    format: Format,
    path: Path,
    opener: Callable[[], tuple[Slide, SlideInfo]],
    layers: Collection[str] | None,
) -> None:
    if format in ("geojson", "regions", "ome-zarr") and not result.slide.positioned:
        raise errors.SettingsError(
            f"{result.slide.path.name}: gives no positions, so it has no regions to export. "
            "Use the format csv, which has a line for each of its rows, or report."
        )
    if format == "geojson":
        write_annotations(regions(result, layers), path, result.slide.corner)
    elif format == "regions":
        write_region_table(regions(result, layers), path)
    elif format == "csv":
        write_parts(result, path)
    elif format == "hdf5":
        write_features(result, path)
    else:
        with opener()[0] as slide:
            require_not_slide(path, slide.path)
            if format == "png":
                layer = _named(result, list(layers)[-1]) if layers else main_layer(result)
                write_png(draw_figure(layer, backdrop(slide)), path)
            elif format == "report":
                write_report(result, slide, backdrop(slide), path, Progress())
            else:
                from napari_histograph.exports.ome_zarr import write_ome_zarr

                write_ome_zarr(result, slide, path)


def _named(result: Result, name: str) -> Layer:
    for layer in layers_of(result).values():
        if name in (layer.title, layer.key):
            return layer
    raise errors.SettingsError(f"There is no layer {name!r} to draw in a picture.")


def export_all(
    result: Result,
    folder: Path,
    view: Pixels,
    overwrite: bool = False,
    source: Path | None = None,
    progress: Progress | None = None,
) -> Path:
    """Add a slide to a folder as `predict` does, with its other exports. Returns its own folder.

    Args:
        view: a picture of the viewer.
        source: the result folder that it was opened from. There, the model's own result stays.
    """
    slide = result.slide
    if source and not _elsewhere(folder, source.parent):
        place = folder / source.name
    else:
        place = (
            folder
            / study.name_results(folder, [slide.path], lambda _: slide.fingerprint)[slide.path]
        )
        if source and not (
            place.exists() or study.holds_another_slide(folder / source.name, slide)
        ):
            place = folder / source.name
        if overwrite:
            study.spare_reviewed(place, slide.path, lambda _: slide.fingerprint)
    with _adding(folder, source and source.parent, result.require_call(), [place.name], overwrite):
        _export_slide(result, source, place, view, progress or Progress())
    return place


def export_folder(
    results: Path, folder: Path, overwrite: bool = False, progress: Progress | None = None
) -> list[str]:
    """`export_all` for each slide in a folder of results. Returns why any failed.

    To `overwrite` another study is to move its results to a folder beside this one.
    """
    found, progress = worklist(results), progress or Progress()
    if not found.items:
        raise errors.StorageError(f"{results}: holds no results.")
    failures, names = list(found.problems), [item.folder.name for item in found.items]
    slides = {item.folder.name: item.slide for item in found.items}
    if overwrite and _elsewhere(folder, results) and study.holds_another_study(folder, slides):
        study.set_aside(folder)
    with _adding(folder, results, found.items[0].call, names, overwrite):
        for index, name in enumerate(names):
            part = progress.part("Exporting", index, len(names))
            try:
                _export_slide(reopen(results / name), results / name, folder / name, None, part)
            except (errors.SlideError, errors.StorageError, errors.AnnotationError) as failure:
                failures.append(str(failure))
    return failures


def _elsewhere(place: Path, source: Path | None) -> bool:
    return source is None or place.resolve() != source.resolve()


@contextmanager
def _adding(
    folder: Path, results: Path | None, call: Call, names: list[str], overwrite: bool
) -> Iterator[None]:
    """Refuse to replace anything unasked. Afterwards, list whatever results were copied."""
    copied = _elsewhere(folder, results)
    if copied and not overwrite:
        study.require_own_folder(folder, call.model, call.classes)
    for place in () if overwrite else (folder / name for name in names):
        if any(path.exists() for path in _files(place)) or (copied and holds_result(place)):
            raise errors.OccupiedError(place, "already holds an export or a result")
    try:
        yield
    finally:
        if copied:
            study.update_predictions(folder, names, (), call.classes)
            known = reviews.patients_in(results) if results else {}
            slides = (record.slide.fingerprint for record in study.read_records(folder).values())
            reviews.add_patients(folder, {own: known[own] for own in slides if own in known})


def _files(place: Path) -> list[Path]:
    endings = ".geojson", "-regions.csv", ".html", "-view.png", ".h5"
    return [place / f"{place.name}{ending}" for ending in endings]


def _export_slide(
    result: Result, source: Path | None, place: Path, view: Pixels | None, progress: Progress
) -> None:
    """With no `view`, the picture is of the layer that says most."""
    geojson, table, report, picture, features = _files(place)
    progress.report("Exporting", 0)
    with slide_of(result.slide, results=source and source.parent)[0] as slide:
        if _elsewhere(place, source):
            save_result(result, place, slide.thumbnail())
            reviews.save_review(place, result.slide, result.require_call().model, result.review)
        progress.report("Exporting", 0.3)
        if result.slide.positioned:
            found = regions(result, progress=progress)
            write_annotations(found, geojson, result.slide.corner)
            write_region_table(found, table)
        progress.report("Exporting", 0.7)
        write_report(result, slide, whole := backdrop(slide), report, progress)
    progress.report("Exporting", 0.9)
    drawn = draw_figure(main_layer(result), whole) if view is None else Image.fromarray(view)
    write_png(drawn, picture)
    if result.features:
        write_features(result, features)
