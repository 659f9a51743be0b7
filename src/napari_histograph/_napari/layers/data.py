"""A slide and its result as napari layer data."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Points, Shapes
from napari.utils import Colormap, DirectLabelColormap

from napari_histograph._napari.layers.graph import graph_data
from napari_histograph._napari.layers.outlines import drawn_on
from napari_histograph._napari.layers.placement import LayerData, at_points, placement, raster_layer
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.rendering import colours, names
from napari_histograph.rendering.layers import layers_of, main_layer
from napari_histograph.rendering.layers.graph import Edges, Nodes
from napari_histograph.rendering.layers.layer import (
    LEFT_OUT,
    PATCHES,
    TISSUE,
    GradedMap,
    LabelMap,
    Layer,
)
from napari_histograph.rendering.layers.tissue import Box
from napari_histograph.results.result import Region, Result
from napari_histograph.results.review import Review
from napari_histograph.slides.pyramid import lazy_pyramid
from napari_histograph.slides.slide import Slide, SlideInfo

SLIDE, DRAWING = "Slide", "Drawing"
_KEY = "histograph"


@dataclass(eq=False)
class Document:
    """An open slide and what is known of it so far. All of its layers point here.

    Attributes:
        info: the slide's header, with any pixel size that the user gave.
        folder: the result folder that it was opened from.
        called: the last result that had a call. Painting takes the call out of `result`.
        drawn: what is on each layer that the user draws on, by the layer's role.
    """

    slide: Slide
    info: SlideInfo
    folder: Path | None = None
    review: Review = field(default_factory=Review)
    result: Result | None = None
    called: Result | None = None
    drawn: dict[str, list[Annotation]] = field(default_factory=dict)

    @property
    def awaits_call(self) -> bool:
        """It had a call, and has been painted since."""
        return bool(self.called and self.result and not self.result.call)

    @property
    def annotations(self) -> tuple[Annotation, ...]:
        return (*self.review.annotations, *(a for drawn in self.drawn.values() for a in drawn))

    def review_with(self, others: Iterable[Any]) -> Review:
        """With the drawings, also those on any of these layers that are not Histograph's."""
        foreign = (
            annotation
            for layer in others
            if is_foreign_drawing(layer)
            for annotation in drawn_on(layer, self.info)
        )
        return replace(self.review, annotations=(*self.annotations, *foreign))

    def take(self, result: Result | None) -> None:
        self.result, self.called = result, result if result and result.call else None

    def __deepcopy__(self, _: object) -> "Document":
        """napari copies a layer's metadata with the layer. There is still one slide."""
        return self


def tag(document: Document, role: str) -> dict[str, Any]:
    return {_KEY: (document, role)}


def is_users(role: str) -> bool:
    """The user's own layers stay, and stay as they were shown, whatever the result."""
    return role.startswith((DRAWING, names.annotations_name("")))


def tag_of(metadata: dict[str, Any]) -> tuple[Document | None, str | None]:
    """A layer's document and its role there, which outlives a change of its name."""
    return metadata.get(_KEY, (None, None))


def is_foreign_drawing(layer: Any) -> bool:
    """One that the user made with napari's own buttons."""
    return isinstance(layer, Shapes | Points) and tag_of(layer.metadata)[0] is None


def has_tools(layer: Any) -> bool:
    """Whether the user can paint or draw on it."""
    return isinstance(layer, Labels | Shapes | Points) and layer.editable


def slide_layer(document: Document) -> LayerData:
    levels = lazy_pyramid(document.slide)
    style = {
        "name": document.info.path.name,
        "rgb": True,
        "multiscale": len(levels) > 1,
        "contrast_limits": (0, 255),  # Or napari would read pixels to find them.
        "interpolation2d": "linear",
        "cache": False,  # The slide keeps its own tiles. napari would keep closed slides' too.
        "metadata": tag(document, SLIDE),
    }
    return levels if len(levels) > 1 else levels[0], style | placement(document.info), "image"


def overlays(result: Result) -> dict[str, LayerData]:
    """This is slow for a large slide, and safe on any thread."""
    layers = {layer.title: layer_data(layer) for layer in layers_of(result).values()}  # by title
    return dict(sorted(layers.items(), key=lambda entry: height(entry[0])))


def following_mask(result: Result) -> dict[str, LayerData]:
    """The layers that are drawn again when the user paints."""
    following = (it for it in layers_of(result).values() if it.key in (PATCHES, LEFT_OUT))
    return {layer.title: layer_data(layer) for layer in following}  # by title


def so_far(result: Result) -> LayerData:
    """What says most about an unfinished result, as one picture."""
    data, style, kind = _picture(main_layer(result))
    return data, style | {"name": "So far (provisional)"}, kind


def layer_data(layer: Layer) -> LayerData:
    match layer:
        case LabelMap() if layer.opacity:
            data, style, kind = _labels(layer)
        case GradedMap():
            data, style, kind = _graded(layer)
        case Nodes() | Edges():
            data, style, kind = graph_data(layer)
        case Box():
            data, style, kind = region(layer.result.slide, layer.result.region)
        case _:
            data, style, kind = _picture(layer)
    return data, style | {"name": layer.title}, kind


def _labels(layer: LabelMap) -> LayerData:
    palette = {n: colours.css(colour) for n, (colour, _) in layer.categories().items()}
    raster = layer.spread(layer.values().astype(np.min_scalar_type(max(palette, default=0))))
    # The user paints the mask itself, cell for cell, and with any label.
    painted, info = layer.key == TISSUE, layer.result.slide
    others = {None: palette[1] if painted else "transparent", 0: "transparent"}
    style = {"colormap": DirectLabelColormap(color_dict=others | palette), "opacity": layer.opacity}
    if painted:
        return raster.values, style | placement(info, raster.cell), "labels"
    return raster_layer(info, raster, style, "labels")


def _graded(layer: GradedMap) -> LayerData:
    low, high = layer.stops[[0, -1]].tolist()
    controls, name = (layer.stops - low) / (high - low), layer.key.partition(":")[0]
    style = {
        "colormap": Colormap(layer.tints / 255, controls=controls, name=name),
        "contrast_limits": (low * layer.scale(), high * layer.scale()),
        "blending": "translucent",
    }
    return raster_layer(layer.result.slide, layer.spread(layer.values()), style, "image")


def _picture(layer: Layer) -> LayerData:
    style = {"rgb": True, "blending": "translucent", "contrast_limits": (0, 255)}
    return raster_layer(layer.result.slide, layer.picture(), style, "image")


def region(info: SlideInfo, box: Region | None) -> LayerData:
    x, y, width, height = box or (0, 0, 0, 0)
    corners = np.array([y, x]) + np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * (height, width)
    style = {
        "name": "Region",
        "ndim": 2,
        "face_color": "transparent",
        "edge_color": colours.css(colours.REGION),
        "edge_width": max(info.width, info.height) / 400,
        "opacity": 1.0,
    }
    return [corners] if box else [], style | at_points(info), "shapes"


def height(role: str) -> int:
    """Where a layer goes in the stack. The model's own layers lie above the patches."""
    order = [
        names.TISSUE,
        names.LEFT_OUT,
        names.PATCHES,
        "",
        names.EDGES,
        names.NODES,
        names.SO_FAR,
    ]
    if role in (names.REGION, names.NEIGHBOURS) or is_users(role):
        return len(order)
    return order.index(role if role in order else "")


def first_shown(result: Result) -> str:
    if result.second:
        return names.DISAGREEMENT
    return names.EDGES if result.graph and not result.call else names.main_layer(result)


def is_shown(role: str, chosen: str) -> bool:
    together = ({names.EDGES, names.NODES}, {names.TISSUE, names.LEFT_OUT, names.PATCHES})
    return (
        role in (chosen, names.REGION, names.NEIGHBOURS)
        or is_users(role)
        or any({role, chosen} <= group for group in together)
    )


def tagged(document: Document, layers: dict[str, LayerData], shown: str) -> list[LayerData]:
    return [
        (
            data,
            style
            | {
                "name": role,
                "visible": is_shown(role, shown),
                "metadata": tag(document, role),
            },
            kind,
        )
        for role, (data, style, kind) in layers.items()
    ]
