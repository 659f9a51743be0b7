"""QuPath's GeoJSON, in and out. It counts from the `corner` of the scanned area."""

import ast
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import shapely

from napari_histograph.annotations.annotation import Annotation, Colour
from napari_histograph.files.atomic import whole_file


def parse(node: Any) -> Iterator[Annotation]:
    """Decoded JSON: a collection, a bare list, one feature or one geometry."""
    if isinstance(node, list) or "features" in node:
        for member in node if isinstance(node, list) else node["features"]:
            yield from parse(member)
        return
    geometry = node.get("geometry") if node["type"] == "Feature" else node
    said = node.get("properties") or {}
    if geometry and said.get("objectType") != "root":
        kind = _decoded(said.get("classification"), "{") or {}
        yield Annotation(
            shapely.geometry.shape(geometry),
            _label(kind) or None,
            None if said.get("name") is None else str(said["name"]),
            (_colour(kind) if isinstance(kind, dict) else None) or _colour(said),
            _measurements(_decoded(said.get("measurements")) or {}),
        )
    yield from parse(_decoded(said.get("childObjects")) or [])


def _decoded(value: Any, brackets: str = "{[") -> Any:
    """GDAL and GeoPandas save a nested property as text, in JSON's syntax or in Python's."""
    if isinstance(value, str) and value.lstrip().startswith(tuple(brackets)):
        with suppress(ValueError):
            return json.loads(value)
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(value.strip())
    return value


def _label(kind: Any) -> str:
    """A derived class is named after its parents, as in `Tumor: Positive`."""
    if isinstance(kind, dict):
        return _label([kind.get("parentClass"), kind.get("name") or kind.get("names")])
    if isinstance(kind, list):
        return ": ".join(filter(None, map(_label, kind)))
    return "" if kind is None else str(kind)


def _colour(owner: dict[str, Any]) -> Colour | None:
    """Three numbers, or before QuPath 0.4 one that packs them."""
    colour = _decoded(owner.get("color", owner.get("colorRGB")))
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
