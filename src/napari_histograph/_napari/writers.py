"""napari's Save menu. The dialog has already asked before replacing a file."""

from pathlib import Path

import napari
import numpy as np
from PIL import Image

from napari_histograph._napari.layers import SLIDE, tag_of
from napari_histograph._napari.placement import LayerData
from napari_histograph.errors import StorageError
from napari_histograph.exports.figure import write_png
from napari_histograph.exports.names import TISSUE
from napari_histograph.workflows.export import Format, export, require_not_slide
from napari_histograph.workflows.survey import repaint


def write_geojson(path: str, layers: list[LayerData]) -> list[str]:
    return _write("geojson", path, layers)


def write_csv(path: str, layers: list[LayerData]) -> list[str]:
    return _write("csv", path, layers)


def write_hdf5(path: str, layers: list[LayerData]) -> list[str]:
    return _write("hdf5", path, layers)


def write_view(path: str, layers: list[LayerData]) -> list[str]:
    viewer = napari.current_viewer()
    if viewer is None:
        raise StorageError("There is no open viewer to take a picture of.")
    for layer in viewer.layers:
        if document := tag_of(layer.metadata)[0]:
            require_not_slide(Path(path), document.info.path)
    write_png(Image.fromarray(viewer.screenshot(flash=False)), Path(path))
    return [path]


def _write(format: Format, path: str, layers: list[LayerData]) -> list[str]:
    tags = [tag_of(style["metadata"]) for _, style, _ in layers]
    document = tags[0][0]
    if document is None or any(other is not document for other, _ in tags):
        raise StorageError("Select only the Histograph layers of one slide, and save again.")
    if (result := document.result) is None:
        raise StorageError("There is nothing to save yet. Find the tissue or classify the slide.")
    roles = [role or "" for _, role in tags]
    if TISSUE in roles:
        mask = layers[roles.index(TISSUE)][0] != 0
        result = result if np.array_equal(mask, result.tissue.mask) else repaint(result, mask)
    chosen = roles if roles != [SLIDE] else None
    return [str(export(result, format, path, layers=chosen, overwrite=True))]
