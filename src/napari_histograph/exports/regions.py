"""A result's layers as outlines with classes, colours and measurements."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from napari_histograph.annotations.annotation import Annotation
from napari_histograph.files.tables import write_table
from napari_histograph.progress import Progress
from napari_histograph.rendering.layers import layers_of
from napari_histograph.rendering.layers.layer import annotations_key, annotations_title
from napari_histograph.results.result import Result


def regions(
    result: Result, chosen: Collection[str] | None = None, progress: Progress | None = None
) -> list[Annotation]:
    """`chosen` are layers' titles or keys."""

    def wanted(key: str, title: str, by_default: bool = True) -> bool:
        return by_default if chosen is None else key in chosen or title in chosen

    layers = [it for it in layers_of(result).values() if wanted(it.key, it.title, it.exported)]
    drawn = [
        annotation
        for annotation in result.review.annotations
        if wanted(annotations_key(annotation.group), annotations_title(annotation.group))
    ]
    found = []
    for region in chain((region for layer in layers for region in layer.regions()), drawn):
        (progress or Progress()).check()
        if not region.shape.is_empty:
            found.append(_measured(result, region))
    return found


def write_region_table(found: Sequence[Annotation], path: Path) -> None:
    measures = list(dict.fromkeys(name for region in found for name in region.measurements))
    rows = (
        [region.label, region.name, *region.shape.bounds, *map(region.measurements.get, measures)]
        for region in found
    )
    write_table(path, ["class", "name", "left", "top", "right", "bottom", *measures], rows)


def _measured(result: Result, region: Annotation) -> Annotation:
    area, mpp = region.shape.area, result.slide.mpp
    measure = {"Area mm^2": area * mpp**2 / 1e6} if mpp else {"Area px^2": area}
    return replace(region, measurements={**region.measurements, **measure}) if area else region
