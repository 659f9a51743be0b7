"""napari's Save menu. The dialog has already asked before replacing a file."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import napari
import numpy as np
from PIL import Image

from napari_histograph._napari.layers.outlines import drawn_on
from napari_histograph._napari.layers.placement import LayerData
from napari_histograph._napari.layers.tags import DRAWING, SLIDE, tag_of
from napari_histograph._napari.workspace import Workspace
from napari_histograph.annotations.qupath import write_annotations
from napari_histograph.errors import StorageError
from napari_histograph.features.preprocessing import repaint
from napari_histograph.rendering.figure import write_png
from napari_histograph.rendering.layers.layer import TISSUE, annotations_key
from napari_histograph.workflows.export import Format, export, require_not_slide


def write_view(path: str, layers: list[LayerData]) -> list[str]:
    viewer = napari.current_viewer()
    opened = [tag_of(layer.metadata)[0] for layer in viewer.layers] if viewer else []
    # napari comes here for any layers that nothing else can save as PNG.
    if not (viewer and any(opened)):
        raise StorageError("Histograph saves a picture only of a slide that it has open.")
    for document in filter(None, opened):
        require_not_slide(Path(path), document.info.path)
    write_png(Image.fromarray(viewer.screenshot(flash=False)), Path(path))
    return [path]


def _write(format: Format, path: str, layers: list[LayerData]) -> list[str]:
    viewer = napari.current_viewer()
    present = list(viewer.layers) if viewer else []
    tags = [tag_of(style["metadata"]) for _, style, _ in layers]
    owners = {document for document, _ in tags if document}
    owners = owners or set(filter(None, (tag_of(layer.metadata)[0] for layer in present)))
    foreign = {style["name"]: kind for _, style, kind in layers if not tag_of(style["metadata"])[0]}
    if len(owners) != 1 or set(foreign.values()) - {"shapes", "points"}:
        raise StorageError("Select only one slide's layers and your drawings, and save again.")
    if viewer:
        Workspace.of(viewer).drawings.gather()
    (document,) = owners
    drawings = [a for it in present if it.name in foreign for a in drawn_on(it, document.info)]
    # The slide may have them too.
    once = {(a.shape.wkb, a.group): a for a in (*document.annotations, *drawings)}
    review = replace(document.review, annotations=tuple(once.values()))
    keys = [
        key if key and not key.startswith(DRAWING) else annotations_key(style["name"])
        for (_, key), (_, style, _) in zip(tags, layers, strict=True)
    ]
    if (result := document.result) is None:
        drawn = [
            a for a in review.annotations if keys == [SLIDE] or annotations_key(a.group) in keys
        ]
        if format != "geojson" or not drawn:
            raise StorageError(
                "There is nothing to save yet. Find the tissue or classify the slide."
            )
        write_annotations(drawn, path, document.info.corner)
        return [path]
    if TISSUE in keys:
        mask = layers[keys.index(TISSUE)][0] != 0
        result = result if np.array_equal(mask, result.tissue.mask) else repaint(result, mask)
    chosen = keys if keys != [SLIDE] else None
    export(replace(result, review=review), format, path, layers=chosen, overwrite=True)
    return [path]


write_geojson = partial(_write, "geojson")
write_ome_zarr = partial(_write, "ome-zarr")
write_report = partial(_write, "report")
write_csv = partial(_write, "csv")
write_hdf5 = partial(_write, "hdf5")
