"""Annotations as layers, and layers that the user drew as annotations."""

from collections.abc import Container, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import shapely
from napari.layers import Points
from numpy.typing import NDArray

from napari_histograph._napari.layers.placement import LayerData, at_points
from napari_histograph.annotations.annotation import Annotation, ellipse, lines, through, valid
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers.layer import annotations_key, annotations_title
from napari_histograph.results.result import Result
from napari_histograph.slides.slide import SlideInfo

_DOT_MICRONS = 5


def annotation_layers(info: SlideInfo, annotations: Sequence[Annotation]) -> dict[str, LayerData]:
    """One for each class. They are vectors: napari's shapes take seconds for one long outline."""
    dot = _DOT_MICRONS / (info.mpp or 1)
    return {
        annotations_key(group): _strokes(
            annotations_title(group),
            info,
            [line for a in annotations if a.group == group for line in lines(a.shape, dot)],
            colour,
        )
        for group, colour in colours.group_colours(annotations).items()
    }


def neighbours_layer(result: Result, patch: int) -> LayerData:
    """A frame round a patch, and a line to each patch that the graph joins it to."""
    assert result.graph is not None
    (x, y), size, centres = result.grid.coords[patch], result.grid.size, result.grid.centres
    frame = shapely.get_coordinates(shapely.box(x, y, x + size, y + size))
    spokes = [centres[[patch, other]] for other in result.graph.neighbours(patch)]
    return _strokes("Neighbours", result.slide, [frame, *spokes], colours.NEIGHBOURS)


def _strokes(
    title: str, info: SlideInfo, paths: list[NDArray[np.float64]], colour: colours.Colour
) -> LayerData:
    steps = np.concatenate([np.stack([path[:-1], np.diff(path, axis=0)], axis=1) for path in paths])
    style = {
        "name": title,
        "edge_color": colours.css(colour),
        "edge_width": max(info.width, info.height) / 400,
        "vector_style": "line",
        "opacity": 1.0,
    }
    return steps[..., ::-1], style | at_points(info), "vectors"


def drawn_on(layer: Any, info: SlideInfo, skip: Container[bytes] = ()) -> list[Annotation]:
    """A Shapes or Points layer's drawings, but for the `shape_keys` in `skip`.

    The layer's name is their class.
    """
    wanted = [key not in skip for key in shape_keys(layer)]
    return list(valid(compress(_drawings(layer, info), wanted))) if any(wanted) else []


def shape_keys(layer: Any) -> list[bytes]:
    """What tells each shape or point from those of any layer, for as long as it is not edited."""
    return [str(layer.unique_id).encode() + np.float32(shape).tobytes() for shape in layer.data]


def _drawings(layer: Any, info: SlideInfo) -> Iterator[Annotation]:
    # The layer's own scale and shift, whatever they are, from where it puts three points.
    corner, down, across = (
        np.array(layer.data_to_world((0,) * (layer.ndim - 2) + at)[-2:]) / (info.mpp or 1)
        for at in ((0, 0), (1, 0), (0, 1))
    )

    def placed(points: NDArray[Any]) -> NDArray[np.float64]:
        return (corner + points[:, -2:].astype(float) @ [down - corner, across - corner])[:, ::-1]

    if isinstance(layer, Points):
        shapes, tints = list(shapely.points(placed(layer.data))), layer.face_color
    else:
        shapes = [
            _shape(placed(at), kind) for at, kind in zip(layer.data, layer.shape_type, strict=True)
        ]
        tints = layer.edge_color
    for shape, tint in zip(shapes, tints, strict=True):
        red, green, blue = (255 * tint[:3]).round().astype(int).tolist()
        yield Annotation(shape, layer.name, colour=(red, green, blue))


def _shape(points: NDArray[np.float64], kind: str) -> shapely.Geometry:
    if kind == "ellipse":  # napari keeps the corners of the box around it.
        return ellipse(points.mean(axis=0), (points[[1, 3]] - points[0]) / 2)
    return through(points, closed=kind not in ("line", "path"))
