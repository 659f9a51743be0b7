"""A result's layers as outlines with classes, colours and measurements."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_histograph.annotations.annotation import Annotation
from napari_histograph.files.tables import write_table
from napari_histograph.progress import Progress
from napari_histograph.rendering import colours, names
from napari_histograph.rendering.legends import disagreements, left_out
from napari_histograph.rendering.outlines import outline
from napari_histograph.results import findings
from napari_histograph.results.result import Result, VoteLevel
from napari_histograph.slides.tiling.patch_map import paint


def regions(
    result: Result, layers: Collection[str] | None = None, progress: Progress | None = None
) -> list[Annotation]:
    """`layers` are layer names. By default all but the graph, which would bury the rest."""
    found = []
    for region in _outlined(result, layers):
        (progress or Progress()).check()
        if not region.shape.is_empty:
            found.append(_measured(result, region))
    return found


def _outlined(result: Result, layers: Collection[str] | None) -> Iterator[Annotation]:
    def wanted(name: str) -> bool:
        return name not in (names.NODES, names.EDGES) if layers is None else name in layers

    if wanted(names.TISSUE):
        tissue = _named(outline(result.tissue_raster), names.TISSUE, colours.TISSUE)
        yield tissue if result.region else _with_call(tissue, result)
    for kind, (colour, why) in left_out(result).items() if wanted(names.LEFT_OUT) else ():
        shape = outline(replace(result.tissue_raster, values=result.tissue.left_out == kind))
        yield _named(shape, f"{names.LEFT_OUT}: {why}", colour)
    if wanted(names.REGION) and result.region:
        x, y, width, height = result.region
        box = shapely.box(x, y, x + width, y + height)
        yield _with_call(_named(box, names.REGION, colours.REGION), result)
    if wanted(names.PATCHES) and not result.votes:
        every = np.ones(len(result.grid), bool)
        shape = outline(paint(result.grid, every))
        yield _named(shape, names.PATCHES, colours.PATCHES, _of_patches(result, every))
    if wanted(names.NODES):
        yield _named(shapely.multipoints(result.grid.centres), names.NODES, colours.NODES)
    if wanted(names.EDGES) and result.graph and len(edges := result.graph.edges()):
        lines = shapely.multilinestrings(shapely.linestrings(result.grid.centres[edges]))
        yield _named(lines, names.EDGES, colours.ALIKE)
    for layer, name, chosen, colour in _explained(result):
        if wanted(layer) and chosen.any():
            shape = outline(findings.rasterise(result, chosen))
            yield _named(shape, name, colour, _of_patches(result, chosen))
    for level, votes_at in enumerate(result.vote_levels):
        if wanted(names.votes_name(level)):
            yield from _votes(result, votes_at)
    if (second := result.second) and wanted(names.SECOND):
        for region in _outlined(second, [names.TISSUE, names.REGION, names.main_layer(second)]):
            label, name = (f"{names.SECOND}: {text}" for text in (region.label, region.name))
            yield replace(region, label=label, name=name)
    if result.second and wanted(names.DISAGREEMENT):
        kinds = findings.disagreement(result)
        for kind, (colour, text) in disagreements(result).items():
            shape = outline(findings.rasterise(result, kinds == kind))
            yield _named(shape, f"{names.DISAGREEMENT}: {text}", colour)
    yield from (a for a in result.review.annotations if wanted(names.annotations_name(a.group)))


def write_region_table(found: Sequence[Annotation], path: Path) -> None:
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
        yield name, name, strong[:, index], colours.class_colours(result.call)[index]


def _votes(result: Result, votes_at: VoteLevel) -> Iterator[Annotation]:
    """The tiles that voted for each class, and those that made the call if not all did."""
    classes, level = result.require_call().classes, votes_at.tiling.level
    groups = [
        (f"Level {level} votes for {label}", votes_at.winners == index, colour)
        for index, (label, colour) in enumerate(
            zip(classes, colours.class_colours(result.require_call()), strict=True)
        )
    ]
    if not votes_at.deciding.all() and not level:
        groups.append(("Fields that decided the call", votes_at.deciding, colours.DECIDING))
    for name, chosen, colour in groups:
        if chosen.any():
            means = zip(classes, votes_at.probabilities[chosen].mean(axis=0).tolist(), strict=True)
            said = {"Tiles": float(chosen.sum())} | {
                f"Mean probability of {c}": p for c, p in means
            }
            yield _named(
                outline(findings.spread_ballot(result, votes_at, chosen)), name, colour, said
            )


def _with_call(region: Annotation, result: Result) -> Annotation:
    """The call and its flags go in the name, which QuPath shows on the slide."""
    if (call := result.call) is None:
        return region
    probabilities = {f"Probability of {label}": chance for label, chance in call.by_class.items()}
    name = f"{region.label}, called {call.summary()}"
    return replace(region, name=name, measurements=probabilities)


def _of_patches(result: Result, chosen: NDArray[np.bool_]) -> dict[str, float]:
    said = {"Patches": float(chosen.sum())}
    if result.call and result.explanation:
        means = result.explanation.evidence[chosen].mean(axis=0).tolist()
        said |= {
            f"Mean evidence for {c}": m for c, m in zip(result.call.classes, means, strict=True)
        }
    return said


def _named(
    shape: shapely.Geometry, name: str, colour: colours.Colour, said: dict[str, float] | None = None
) -> Annotation:
    return Annotation(shape, name, name, colour, said or {})


def _measured(result: Result, region: Annotation) -> Annotation:
    area, mpp = region.shape.area, result.slide.mpp
    measure = {"Area mm^2": area * mpp**2 / 1e6} if mpp else {"Area px^2": area}
    return replace(region, measurements={**region.measurements, **measure}) if area else region
