"""Layers as GeoJSON annotations that QuPath imports, in level-0 pixels from its own origin."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_histograph.exports import colours
from napari_histograph.exports.names import (
    EDGES,
    NODES,
    PATCHES,
    REGION,
    TISSUE,
    clusters_name,
    evidence_name,
    votes_name,
)
from napari_histograph.exports.outlines import outline
from napari_histograph.files.atomic import whole_file
from napari_histograph.imaging.patch_map import paint
from napari_histograph.result import Ballot, Result

# A patch is outlined as evidence from this share of the model's scale.
EVIDENCE_SHARE = 0.25

Feature = tuple[shapely.Geometry, dict[str, Any]]


def write_geojson(result: Result, path: Path, layers: Collection[str] | None = None) -> None:
    """`layers` are layer names. By default all but the graph, which would bury the rest."""

    def wanted(name: str) -> bool:
        return name not in (NODES, EDGES) if layers is None else name in layers

    features = []
    if wanted(TISSUE):
        features.append(_tissue(result))
    if wanted(REGION) and result.region:
        x, y, width, height = result.region
        box = shapely.box(x, y, x + width, y + height)
        features.append(_feature(box, REGION, colours.REGION, _area(result, box) | _call(result)))
    if wanted(PATCHES) and not result.votes:
        everything = np.ones(len(result.grid), bool)
        features.append(_region(result, everything, PATCHES, colours.PATCHES))
    if wanted(NODES):
        features.append(_feature(shapely.MultiPoint(result.grid.centres), NODES, colours.NODES, {}))
    if wanted(EDGES) and result.graph:
        lines = shapely.linestrings(result.grid.centres[result.graph.edges()])
        features.append(_feature(shapely.MultiLineString(list(lines)), EDGES, colours.ALIKE, {}))
    for layer, name, chosen, colour in _explained(result):
        if wanted(layer):
            features.append(_region(result, chosen, name, colour))
    for level, ballot in enumerate(result.ballots):
        if wanted(votes_name(level)):
            features.extend(_votes(result, ballot))
    texts = []
    for shape, properties in features:
        if not shape.is_empty:
            # QuPath counts from the corner of the scanned area, which MRXS and SCN files move.
            geometry = shapely.to_geojson(
                shapely.transform(shape, lambda at: at - result.slide.corner)
            )
            described = json.dumps(properties, allow_nan=False)
            texts.append(
                f'{{"type": "Feature", "geometry": {geometry}, "properties": {described}}}'
            )
    with whole_file(path) as temporary:
        collection = f'{{"type": "FeatureCollection", "features": [{", ".join(texts)}]}}'
        temporary.write_text(collection, encoding="utf-8")


def _explained(result: Result) -> Iterator[tuple[str, str, NDArray[np.bool_], colours.Colour]]:
    """The layer, name, patches and colour of each cluster and of each class's evidence."""
    if not (result.call and (explanation := result.explanation)):
        return
    for level, clusters in enumerate(explanation.clusters.T, 1):
        for number, colour in colours.cluster_palette(clusters).items():
            name = f"Level {level} cluster {number}"
            yield clusters_name(level), name, clusters == number, colour
    strong = explanation.evidence >= EVIDENCE_SHARE * explanation.evidence_scale
    for index, label in enumerate(result.call.classes):
        name = evidence_name(label)
        yield name, name, strong[:, index], colours.class_colours(result.call.classes)[index]


def _votes(result: Result, ballot: Ballot) -> Iterator[Feature]:
    """The tiles that voted for each class, and those that made the call if not all did."""
    classes, level = result.require_call().classes, ballot.tiling.level
    groups = [
        (f"Level {level} votes for {label}", ballot.winners == index, colour)
        for index, (label, colour) in enumerate(
            zip(classes, colours.class_colours(classes), strict=True)
        )
    ]
    if not ballot.deciding.all() and not level:
        groups.append(("Fields that decided the call", ballot.deciding, colours.DECIDING))
    for name, chosen, colour in groups:
        if chosen.any():
            shape, means = (
                outline(ballot.tiling.paint(chosen)),
                ballot.probabilities[chosen].mean(axis=0),
            )
            measurements = {"Tiles": float(chosen.sum())} | _area(result, shape)
            measurements |= {
                f"Mean probability of {c}": float(p) for c, p in zip(classes, means, strict=True)
            }
            yield _feature(shape, name, colour, measurements)


def _tissue(result: Result) -> Feature:
    shape = outline(result.tissue_raster)
    measurements = _area(result, shape) | ({} if result.region else _call(result))
    return _feature(shape, TISSUE, colours.TISSUE, measurements)


def _call(result: Result) -> dict[str, float]:
    chances = result.call.by_class if result.call else {}
    return {f"Probability of {label}": chance for label, chance in chances.items()}


def _region(
    result: Result, chosen: NDArray[np.bool_], name: str, colour: colours.Colour
) -> Feature:
    if not chosen.any():
        return shapely.Polygon(), {}
    shape = outline(paint(result.grid, chosen))
    measurements = {"Patches": float(chosen.sum())} | _area(result, shape)
    if result.call and result.explanation:
        means = result.explanation.evidence[chosen].mean(axis=0).tolist()
        names = (f"Mean evidence for {label}" for label in result.call.classes)
        measurements |= dict(zip(names, means, strict=True))
    return _feature(shape, name, colour, measurements)


def _area(result: Result, shape: shapely.Geometry) -> dict[str, float]:
    mpp = result.slide.mpp
    return {"Area mm^2": shape.area * mpp**2 / 1e6} if mpp else {"Area px^2": shape.area}


def _feature(
    shape: shapely.Geometry, name: str, colour: colours.Colour, measurements: dict[str, float]
) -> Feature:
    return shape, {
        "objectType": "annotation",
        "name": name,
        "classification": {"name": name, "color": list(colour)},
        "measurements": measurements,
    }
