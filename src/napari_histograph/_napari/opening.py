"""A slide, or a result folder, as the layers that it opens with."""

from pathlib import Path
from typing import Any

from napari_histograph._napari import layers
from napari_histograph._napari.layers import Document
from napari_histograph._napari.placement import LayerData
from napari_histograph.files.discovery import READABLE, is_slide_folder
from napari_histograph.imaging.readers import open_slide
from napari_histograph.storage.results import RECORD, load_result
from napari_histograph.workflows.export import slide_of


def can_read(path: str | Path) -> bool:
    path = Path(path)
    return (path / RECORD).is_file() or path.suffix.lower() in READABLE or is_slide_folder(path)


def read(path: str | Path) -> list[LayerData]:
    if not Path(path).is_dir() or is_slide_folder(Path(path)):
        return [layers.slide_layer(Document(open_slide(path)))]
    result = load_result(path)
    document = Document(slide_of(result), result)
    overlays = layers.tagged(document, layers.overlays(result), layers.first_shown(result))
    return [layers.slide_layer(document), *overlays]


def show_scale_bar(viewer: Any) -> None:
    viewer.canvas.overlays.scale_bar.visible = True
    viewer.canvas.overlays.scale_bar.box = True
