"""A result's layers as outlines with classes, colours and measurements."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_histograph import findings
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.exports import colours, names
from napari_histograph.exports.legends import disagreements
from napari_histograph.exports.outlines import outline
from napari_histograph.files.tables import write_table
from napari_histograph.imaging.patch_map import paint
from napari_histograph.result import Ballot, Result


def regions(result: Result, layers: Collection[str] | None = None) -> list[Annotation]:
    """`layers` are layer names. By default all but the graph, which would bury the rest."""

    def wanted(name: str) -> bool:
        return name not in (names.NODES, names.EDGES) if layers is None else name in layers

    found = []
    if wanted(names.TISSUE):
        said = {} if result.region else _call(result)
        found.append(_named(outline(result.tissue_raster), names.TISSUE, colours.TISSUE, said))
    if wanted(names.REGION) and result.region:
        x, y, width, height = result.region
        box = shapely.box(x, y, x + width, y + height)
        found.append(_named(box, names.REGION, colours.REGION, _call(result)))
    if wanted(names.PATCHES) and not result.votes:
        everything = np.ones(len(result.grid), bool)
        found.append(_patches(result, everything, names.PATCHES, colours.PATCHES))
    if wanted(names.NODES):
        found.append(_named(shapely.multipoints(result.grid.centres), names.NODES, colours.NODES))
    if wanted(names.EDGES) and result.graph and len(edges := result.graph.edges()):
        lines = shapely.multilinestrings(shapely.linestrings(result.grid.centres[edges]))
        found.append(_named(lines, names.EDGES, colours.ALIKE))
    for layer, name, chosen, colour in _explained(result):
        if wanted(layer) and chosen.any():
            found.append(_patches(result, chosen, name, colour))
    for level, ballot in enumerate(result.ballots):
        if wanted(names.votes_name(level)):
            found.extend(_votes(result, ballot))
    if result.second and wanted(names.SECOND):
        for region in regions(result.second, [names.main_layer(result.second)]):
            found.append(
                replace(region, label=(label := f"{names.SECOND}: {region.label}"), name=label)
            )
    if result.second and wanted(names.DISAGREEMENT):
        kinds = findings.disagreement(result)
        for kind, (colour, text) in disagreements(result).items():
            shape = outline(findings.spread_out(result, kinds == kind))
            found.append(_named(shape, f"{names.DISAGREEMENT}: {text}", colour))
    found += [a for a in result.review.annotations if wanted(names.annotations_name(a.group))]
    return [_measured(result, region) for region in found if not region.shape.is_empty]


def write_region_table(result: Result, path: Path, layers: Collection[str] | None) -> None:
    found = regions(result, layers)
    measures = list(dict.fromkeys(name for region in found for name in region.measurements))
    rows = (
        [region.label, region.name, *region.shape.bounds, *map(region.measurements.get, measures)]
        for region in found
    )
    write_table(path, ["class", "name", "left", "top", "right", "bottom", *measures], rows)


def _explained(result: Result) -> Iterator[tuple[str, str, NDArray[np.bool_], colours.Colour]]:
    """The layer, name, patches and colour of each cluster and of each class's evidence."""
    if not (result.call and (explanation := result.explanation)):
        return
    for level, clusters in enumerate(explanation.clusters.T, 1):
        for number, colour in colours.cluster_palette(clusters).items():
            name = f"Level {level} cluster {result.review.cluster_title(level, number)}"
            yield names.clusters_name(level), name, clusters == number, colour
    strong = findings.strengths(result) >= findings.EVIDENCE_SHARE
    for index, label in enumerate(result.call.classes):
        name = names.evidence_name(label)
        yield name, name, strong[:, index], colours.class_colours(result.call.classes)[index]


def _votes(result: Result, ballot: Ballot) -> Iterator[Annotation]:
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
            means = zip(classes, ballot.probabilities[chosen].mean(axis=0).tolist(), strict=True)
            said = {"Tiles": float(chosen.sum())} | {
                f"Mean probability of {c}": p for c, p in means
            }
            yield _named(outline(ballot.tiling.paint(chosen)), name, colour, said)


def _call(result: Result) -> dict[str, float]:
    chances = result.call.by_class if result.call else {}
    return {f"Probability of {label}": chance for label, chance in chances.items()}


def _patches(
    result: Result, chosen: NDArray[np.bool_], name: str, colour: colours.Colour
) -> Annotation:
    said = {"Patches": float(chosen.sum())}
    if result.call and result.explanation:
        means = result.explanation.evidence[chosen].mean(axis=0).tolist()
        said |= {
            f"Mean evidence for {c}": m for c, m in zip(result.call.classes, means, strict=True)
        }
    return _named(outline(paint(result.grid, chosen)), name, colour, said)


def _named(
    shape: shapely.Geometry, name: str, colour: colours.Colour, said: dict[str, float] | None = None
) -> Annotation:
    return Annotation(shape, name, name, colour, said or {})


def _measured(result: Result, region: Annotation) -> Annotation:
    area, mpp = region.shape.area, result.slide.mpp
    measure = {"Area mm^2": area * mpp**2 / 1e6} if mpp else {"Area px^2": area}
    return replace(region, measurements={**region.measurements, **measure}) if area else region
