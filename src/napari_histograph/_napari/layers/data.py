"""A slide and its result as napari layer data."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Points, Shapes
from napari.utils import Colormap, DirectLabelColormap

from napari_histograph._napari.layers.graph import graph_layers
from napari_histograph._napari.layers.outlines import drawn_on
from napari_histograph._napari.layers.placement import LayerData, at_points, placement, raster_layer
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.rendering import colours, names
from napari_histograph.rendering.figure import overlay
from napari_histograph.results import findings
from napari_histograph.results.result import Region, Result
from napari_histograph.results.review import Review
from napari_histograph.slides.pyramid import lazy_pyramid
from napari_histograph.slides.slide import Slide, SlideInfo
from napari_histograph.slides.tiling.patch_map import Raster, paint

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
    """By role, bottom first. This is slow for a large slide, and safe on any thread."""
    layers = {names.TISSUE: _tissue(result)} | following_mask(result)
    for role in map(names.votes_name, range(len(result.vote_levels))):
        layers[role] = _picture(result, role)
    if result.call and (explanation := result.explanation):
        for level, clusters in enumerate(explanation.clusters.T, 1):
            raster = findings.rasterise(result, clusters.astype(np.min_scalar_type(clusters.max())))
            palette = colours.cluster_palette(clusters)
            layers[names.clusters_name(level)] = _regions(result, raster, palette)
        for index, label in enumerate(result.call.classes):
            scale = float(explanation.evidence_scale[index])
            layers[names.evidence_name(label)] = _evidence(result, index, scale)
    for role in (names.SECOND, names.DISAGREEMENT) if result.second else ():
        layers[role] = _picture(result, role)
    if result.graph:
        layers |= graph_layers(result)
    if result.region:
        layers[names.REGION] = region(result.slide, result.region)
    return layers


def so_far(result: Result) -> LayerData:
    """What says most about an unfinished result, as one picture."""
    return _picture(result, names.main_layer(result))


def _picture(result: Result, role: str) -> LayerData:
    raster = overlay(result, role)
    style = {"rgb": True, "blending": "translucent", "contrast_limits": (0, 255)}
    return raster_layer(result.slide, raster, style, "image")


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


def following_mask(result: Result) -> dict[str, LayerData]:
    """The layers that are drawn again when the user paints."""
    layers = {} if result.votes else {names.PATCHES: patches(result)}
    if result.tissue.artefacts.any():
        raster = replace(result.tissue_raster, values=result.tissue.left_out)
        layers[names.LEFT_OUT] = _regions(result, raster, colours.LEFT_OUT)
    return layers


def patches(result: Result) -> LayerData:
    """A chequerboard, in which each square is the part of the slide nearest to one patch."""
    shade = 1 + np.ceil(result.grid.origins / result.grid.stride).sum(axis=1).astype(int) % 2
    raster = paint(result.grid, shade.astype(np.uint8))
    return _regions(result, raster, {1: colours.PATCHES, 2: colours.ALIKE}, opacity=0.15)


def _regions(
    result: Result,
    raster: Raster,
    palette: dict[int, colours.Colour],
    opacity: float = colours.CLUSTER_OPACITY,
) -> LayerData:
    style = {"colormap": _palette(palette), "opacity": opacity}
    return raster_layer(result.slide, raster, style, "labels")


def _evidence(result: Result, index: int, scale: float) -> LayerData:
    assert result.explanation is not None
    colormap = Colormap(
        colours.EVIDENCE_COLOURS / 255, controls=(colours.EVIDENCE_STOPS + 1) / 2, name="evidence"
    )
    style = {"colormap": colormap, "contrast_limits": (-scale, scale), "blending": "translucent"}
    raster = findings.rasterise(result, result.explanation.evidence[:, index])
    return raster_layer(result.slide, raster, style, "image")
