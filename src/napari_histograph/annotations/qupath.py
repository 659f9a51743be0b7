"""QuPath's GeoJSON, in and out. It counts from the `corner` of the scanned area."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import shapely

from napari_histograph.annotations.annotation import Annotation, Colour
from napari_histograph.files.atomic import whole_file


def parse(content: bytes) -> Iterator[Annotation]:
    """A collection, a bare list, one feature or one geometry."""
    top = json.loads(content)
    for feature in top if isinstance(top, list) else top.get("features", [top]):
        geometry = feature["geometry"] if feature["type"] == "Feature" else feature
        if geometry is None:
            continue
        said = feature.get("properties") or {}
        kind = said.get("classification") or {}
        kind = {"name": kind} if isinstance(kind, str) else kind
        label = kind.get("name") or ": ".join(kind.get("names", ()))
        yield Annotation(
            shapely.geometry.shape(geometry),
            str(label) or None,
            None if said.get("name") is None else str(said["name"]),
            _colour(kind) or _colour(said),
            _measurements(said.get("measurements") or {}),
        )


def _colour(owner: dict[str, Any]) -> Colour | None:
    """Three numbers, or before QuPath 0.4 one that packs them."""
    colour = owner.get("color", owner.get("colorRGB"))
    if isinstance(colour, int):
        colour = [colour >> shift for shift in (16, 8, 0)]
    if not isinstance(colour, list):
        return None
    red, green, blue = (int(part) & 255 for part in colour[:3])
    return red, green, blue


def _measurements(listed: Any) -> dict[str, float]:
    pairs = (
        listed.items() if isinstance(listed, dict) else ((m["name"], m["value"]) for m in listed)
    )
    return {
        str(name): float(value)
        for name, value in pairs
        if isinstance(value, int | float) and math.isfinite(value)
    }


def write_annotations(
    annotations: Iterable[Annotation], path: str | Path, corner: tuple[int, int] = (0, 0)
) -> None:
    """As GeoJSON that QuPath imports. It replaces any file at `path`."""
    features = []
    for annotation in annotations:
        # GEOS writes the geometry: through Python's lists, a large one would take far longer.
        geometry = shapely.to_geojson(annotation.moved(-corner[0], -corner[1]).shape)
        said = json.dumps(_properties(annotation), allow_nan=False)
        features.append(f'{{"type": "Feature", "geometry": {geometry}, "properties": {said}}}')
    with whole_file(Path(path)) as temporary:
        text = f'{{"type": "FeatureCollection", "features": [{", ".join(features)}]}}'
        temporary.write_text(text, encoding="utf-8")


def _properties(annotation: Annotation) -> dict[str, Any]:
    said: dict[str, Any] = {"objectType": "annotation"}
    if annotation.name:
        said["name"] = annotation.name
    if annotation.label:
        said["classification"] = {
            "name": annotation.label,
            "color": annotation.colour or (128,) * 3,
        }
    elif annotation.colour:
        said["color"] = annotation.colour
    return said | {"measurements": dict(annotation.measurements)}
