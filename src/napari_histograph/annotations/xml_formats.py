"""The XML of ASAP, and of ImageScope and HALO, which share one layout."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import ImageColor

from napari_histograph.annotations.annotation import Annotation, ellipse, mend, through
from napari_histograph.annotations.strokes import Stroke, joined

# The kinds of region, by ImageScope's numbers and HALO's words. Any other is drawn with the pen.
_RECTANGLE, _ELLIPSE = ("1", "Rectangle"), ("2", "Ellipse")
_LINES = ("3", "4", "Ruler", "Pin")
_UNNAMED = re.compile(r"|Description|Layer \d+")


def parse(text: str) -> list[Annotation]:
    root = fromstring(text)
    if root.tag == "ASAP_Annotations":
        return list(_asap(root))
    layers = [
        (list(_regions(layer, negative=False)), list(_regions(layer, negative=True)))
        for layer in root.iterfind("Annotation")
    ]
    labels = {region.label for drawn, _ in layers for region in drawn}
    found = [region for drawn, negative in layers for region in _cut(drawn, negative, labels)]
    if root.tag != "Annotations" or (not found and root.find(".//*[@X]") is not None):
        raise ValueError(f"it is XML of another kind, {root.tag}")
    return found


def _points(vertices: list[Element]) -> NDArray[np.float64]:
    """The programs write a decimal comma where the computer's language has one."""
    pairs = [[float(at.attrib[axis].replace(",", ".")) for axis in "XY"] for at in vertices]
    return np.array(pairs).reshape(-1, 2)


def _asap(root: Element) -> Iterator[Annotation]:
    """A spline is taken as the polygon through its points."""
    colours = {group.get("Name"): group.get("Color") for group in root.iter("Group")}
    for drawn in root.iter("Annotation"):
        kind, group = drawn.get("Type"), drawn.get("PartOfGroup", "None")
        ordered = sorted(drawn.iter("Coordinate"), key=lambda at: int(at.get("Order", 0)))
        points = _points(ordered)
        red, green, blue, *_ = ImageColor.getrgb(
            colours.get(group) or drawn.get("Color") or "yellow"
        )
        yield Annotation(
            shapely.MultiPoint(points)
            if kind == "PointSet"
            else through(points, kind != "Measurement"),
            None if group in ("None", "") else group,
            drawn.get("Name"),
            (red, green, blue),
        )


def _cut(
    drawn: list[Annotation], negative: list[Annotation], labels: set[str | None]
) -> Iterator[Annotation]:
    """A layer's negative regions are holes in its others.

    One that cuts nothing is kept, but never as one of the `labels` that are drawn in earnest.
    """
    holes = shapely.STRtree([hole.shape for hole in negative])
    unused = set(range(len(negative)))
    for region in drawn:
        shape = region.shape
        for index in sorted(holes.query(shape, "intersects")) if shape.area else ():
            if not negative[index].shape.covers(region.shape):  # An island within a hole stays.
                shape = shape.difference(negative[index].shape)
                unused.discard(index)
        yield replace(region, shape=shape)
    for hole in (negative[index] for index in sorted(unused)):
        yield replace(hole, label=f"{hole.label} (negative)") if hole.label in labels else hole


def _regions(layer: Element, negative: bool) -> Iterator[Annotation]:
    """A layer's name is the class. Where it has none, each region may give its own."""
    attributes = [a.get("Value") or a.get("Name") for a in layer.iterfind("Attributes/Attribute")]
    names = [(name or "").strip() for name in (layer.get("Name"), *attributes)]
    named = next((name for name in names if not _UNNAMED.fullmatch(name)), "")
    label = named or names[0] or f"Layer {layer.get('Id', 1)}"
    blue, green, red = (int(layer.get("LineColor", 65280)) & 0xFFFFFF).to_bytes(3)
    regions = [
        region
        for region in layer.iterfind("Regions/Region")
        if (region.get("NegativeROA", "").lower() in ("1", "true")) == negative
    ]
    for stroke in joined([_stroke(region, classed=not named) for region in regions]):
        if not (drawn := through(stroke.points, stroke.encloses)).is_empty:
            colour = None if stroke.label else (red, green, blue)
            name, repaired = stroke.name or None, not drawn.is_valid
            yield Annotation(mend(drawn), stroke.label or label, name, colour, repaired=repaired)


def _stroke(region: Element, classed: bool) -> Stroke:
    kind, points = region.get("Type"), _points([*region.iter("Vertex"), *region.iter("V")])
    if len(points) == 2 and kind in _ELLIPSE:
        axes = np.diag(np.ptp(points, axis=0) / 2)
        points = shapely.get_coordinates(ellipse(points.mean(axis=0), axes))
    elif len(points) == 2 and kind in _RECTANGLE:
        points = shapely.get_coordinates(shapely.box(*points.min(axis=0), *points.max(axis=0)))
    values = (a.get("Value", "").strip() for a in region.iterfind("Attributes/Attribute"))
    described, text = next(filter(None, values), ""), region.get("Text", "").strip()
    label = (described or text) if classed else ""
    pen = kind not in _RECTANGLE + _ELLIPSE + _LINES
    return Stroke(points, label, text or described, pen, encloses=kind not in _LINES)
