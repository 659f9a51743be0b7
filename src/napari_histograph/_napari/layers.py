"""A slide and its result as napari layer data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.utils import Colormap, DirectLabelColormap
from numpy.typing import NDArray

from napari_histograph._napari.graph_layers import graph_layers
from napari_histograph._napari.placement import LayerData, at_points, placement
from napari_histograph.exports import colours, names
from napari_histograph.exports.figure import main_layer, overlay
from napari_histograph.exports.votes import draw_votes
from napari_histograph.imaging.patch_map import paint
from napari_histograph.imaging.pyramid import lazy_pyramid
from napari_histograph.imaging.slide import Slide, SlideInfo
from napari_histograph.result import Region, Result

SLIDE = "Slide"
_KEY = "histograph"


@dataclass(eq=False)
class Document:
    """An open slide and what is known of it so far. All of its layers point here."""

    slide: Slide
    result: Result | None = None
    info: SlideInfo = field(init=False)  # With any pixel size that the user gave.

    def __post_init__(self) -> None:
        self.info = self.slide.info()

    def __deepcopy__(self, _: object) -> "Document":
        """napari copies a layer's metadata with the layer. There is still one slide."""
        return self


def tag_of(metadata: dict[str, Any]) -> tuple[Document | None, str | None]:
    """A layer's document and its role there, which outlives a change of its name."""
    return metadata.get(_KEY, (None, None))


def slide_layer(document: Document) -> LayerData:
    levels = lazy_pyramid(document.slide)
    style = {
        "name": document.info.path.name,
        "rgb": True,
        "multiscale": len(levels) > 1,
        "contrast_limits": (0, 255),  # Or napari would read pixels to find them.
        "interpolation2d": "linear",
        "metadata": {_KEY: (document, SLIDE)},
    }
    return levels if len(levels) > 1 else levels[0], style | placement(document.info), "image"


def overlays(result: Result) -> dict[str, LayerData]:
    """By role, bottom first. This is slow for a large slide, and safe on any thread."""
    layers = {names.TISSUE: _tissue(result)}
    if not result.votes:
        layers[names.PATCHES] = patches(result)
    for level, ballot in enumerate(result.ballots):
        raster = draw_votes(ballot, result.require_call().classes)
        style = {"rgb": True, "blending": "translucent"} | placement(result.slide, raster.cell)
        layers[names.votes_name(level)] = raster.values, style, "image"
    if result.call and (explanation := result.explanation):
        for level, clusters in enumerate(explanation.clusters.T, 1):
            palette = colours.cluster_palette(clusters)
            layers[names.clusters_name(level)] = _regions(result, clusters, palette)
        for index, label in enumerate(result.call.classes):
            scale = float(explanation.evidence_scale[index])
            layers[names.evidence_name(label)] = _evidence(result, index, scale)
    if result.graph:
        layers |= graph_layers(result)
    if result.region:
        layers[names.REGION] = region(result.slide, result.region)
    return layers


def so_far(result: Result) -> LayerData:
    """What says most about an unfinished result, as one picture."""
    raster = overlay(result, main_layer(result))
    style = {"rgb": True, "blending": "translucent", "contrast_limits": (0, 255)}
    return raster.values, style | placement(result.slide, raster.cell), "image"


def region(info: SlideInfo, box: Region | None) -> LayerData:
    x, y, width, height = box or (0, 0, 0, 0)
    corners = np.array([y, x]) + np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * (height, width)
    style = {
        "ndim": 2,
        "face_color": "transparent",
        "edge_color": colours.css(colours.REGION),
        "edge_width": max(info.width, info.height) / 400,
        "opacity": 1.0,
    }
    return [corners] if box else [], style | at_points(info), "shapes"


def height(role: str) -> int:
    """Where a layer goes in the stack. The model's own layers lie above the patches."""
    order = [names.TISSUE, names.PATCHES, "", names.EDGES, names.NODES, names.SO_FAR, names.REGION]
    return order.index(role if role in order else "")


def first_shown(result: Result) -> str:
    return names.EDGES if result.graph and not result.call else main_layer(result)


def is_shown(role: str, chosen: str) -> bool:
    pairs = ({names.EDGES, names.NODES}, {names.TISSUE, names.PATCHES})
    return role in (chosen, names.REGION) or {role, chosen} in pairs


def tagged(document: Document, layers: dict[str, LayerData], shown: str) -> list[LayerData]:
    return [
        (
            data,
            style
            | {
                "name": role,
                "visible": is_shown(role, shown),
                "metadata": {_KEY: (document, role)},
            },
            kind,
        )
        for role, (data, style, kind) in layers.items()
    ]


def _palette(palette: dict[int, colours.Colour], other: str = "transparent") -> Any:
    listed: dict[int | None, str] = {
        number: colours.css(colour) for number, colour in palette.items()
    }
    return DirectLabelColormap(color_dict={None: other, 0: "transparent", **listed})


def _tissue(result: Result) -> LayerData:
    mask = result.tissue_raster
    style = {
        "colormap": _palette({1: colours.TISSUE}, colours.css(colours.TISSUE)),
        "opacity": 0.25,
    }
    return mask.values.astype(np.uint8), style | placement(result.slide, mask.cell), "labels"


def patches(result: Result) -> LayerData:
    """A chequerboard, in which each square is the part of the slide nearest to one patch."""
    shade = 1 + np.ceil(result.grid.origins / result.grid.stride).sum(axis=1).astype(int) % 2
    return _regions(result, shade, {1: colours.PATCHES, 2: colours.ALIKE}, opacity=0.15)


def _regions(
    result: Result,
    values: NDArray[Any],
    palette: dict[int, colours.Colour],
    opacity: float = colours.CLUSTER_OPACITY,
) -> LayerData:
    raster = paint(result.grid, values.astype(np.min_scalar_type(values.max(initial=0))))
    style = {"colormap": _palette(palette), "opacity": opacity}
    return raster.values, style | placement(result.slide, raster.cell), "labels"


def _evidence(result: Result, index: int, scale: float) -> LayerData:
    assert result.explanation is not None
    colormap = Colormap(
        colours.EVIDENCE_COLOURS / 255, controls=(colours.EVIDENCE_STOPS + 1) / 2, name="evidence"
    )
    style = {"colormap": colormap, "contrast_limits": (-scale, scale), "blending": "translucent"}
    raster = paint(result.grid, result.explanation.evidence[:, index])
    return raster.values, style | placement(result.slide, raster.cell), "image"
