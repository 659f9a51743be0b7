"""A slide and its result as napari layer data."""

import numpy as np
from napari.utils import Colormap, DirectLabelColormap

from napari_histograph._napari.layers.graph import graph_layer
from napari_histograph._napari.layers.placement import LayerData, at_points, placement, raster_layer
from napari_histograph._napari.layers.tags import SLIDE, height, tag
from napari_histograph._napari.state.document import Document
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers import layers_of, main_layer
from napari_histograph.rendering.layers.graph import Edges, Nodes
from napari_histograph.rendering.layers.layer import TISSUE, GradedMap, LabelMap, Layer
from napari_histograph.rendering.layers.tissue import Box
from napari_histograph.results.result import Region, Result
from napari_histograph.slides.pyramid import lazy_pyramid
from napari_histograph.slides.slide import SlideInfo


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


def overlays(result: Result, skip: str = "") -> dict[str, LayerData]:
    """By key, bottom first. This is slow for a large slide, and safe on any thread."""
    layers = {key: layer_data(layer) for key, layer in layers_of(result).items() if key != skip}
    return dict(sorted(layers.items(), key=lambda entry: height(entry[0])))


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
            data, style, kind = graph_layer(layer)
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
