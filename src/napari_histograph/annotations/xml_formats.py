"""ASAP's and ImageScope's XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import ImageColor

from napari_histograph.annotations.annotation import Annotation, ellipse, mend, through

# ImageScope's kinds of region.
_RECTANGLE, _ELLIPSE, _LINES = "1", "2", ("3", "4")


def parse(content: bytes) -> Iterator[Annotation]:
    root = fromstring(content)
    if root.tag == "ASAP_Annotations":
        return _asap(root)
    if root.tag == "Annotations":
        return (found for layer in root.iterfind("Annotation") for found in _imagescope(layer))
    raise ValueError(f"it is XML of another kind, {root.tag}")


def _points(vertices: list[Element]) -> NDArray[np.float64]:
    """Both programs write a decimal comma where the computer's language has one."""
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


def _imagescope(layer: Element) -> Iterator[Annotation]:
    """A layer is a class. Its negative regions are holes in the regions that they lie in."""
    attributes = [a.get("Value") or a.get("Name") for a in layer.iterfind("Attributes/Attribute")]
    names = [layer.get("Name"), *attributes, f"Layer {layer.get('Id')}"]
    label = next(name for name in names if name and name != "Description")
    blue, green, red = (int(layer.get("LineColor", 65280)) & 0xFFFFFF).to_bytes(3)
    regions = [(region, _region(region)) for region in layer.iterfind("Regions/Region")]
    holes = [mend(shape) for region, shape in regions if region.get("NegativeROA") == "1"]
    for region, drawn in regions:
        if region.get("NegativeROA") != "1":
            shape = mend(drawn)
            for hole in holes:
                if shape.area and not hole.covers(shape):  # An island within a hole stays.
                    shape = shape.difference(hole)
            name = region.get("Text") or None
            yield Annotation(shape, label, name, (red, green, blue), repaired=not drawn.is_valid)


def _region(region: Element) -> shapely.Geometry:
    kind, points = region.get("Type"), _points(list(region.iter("Vertex")))
    if len(points) == 2 and kind == _ELLIPSE:
        return ellipse(points.mean(axis=0), np.diag(np.ptp(points, axis=0) / 2))
    if len(points) == 2 and kind == _RECTANGLE:
        return shapely.box(*points.min(axis=0), *points.max(axis=0))
    return through(points, kind not in _LINES)
