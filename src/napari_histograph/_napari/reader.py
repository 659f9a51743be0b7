"""Slides, result folders and the sample slide, for napari's Open and for drag and drop."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from napari_histograph._napari import layers
from napari_histograph._napari.layers import Document, LayerData
from napari_histograph.files.discovery import READABLE
from napari_histograph.imaging.readers import open_slide
from napari_histograph.storage.results import RECORD, load_result
from napari_histograph.workflows.export import slide_of
from napari_histograph.workflows.samples import sample_slide, samples_folder


def get_reader(path: str | Path | list[str]) -> Callable[[str], list[LayerData]] | None:
    if isinstance(path, list):  # A stack of files is not a slide.
        return None
    ours = (Path(path) / RECORD).is_file() or Path(path).suffix.lower() in READABLE
    return _read_for_viewer if ours else None


def read(path: str | Path) -> list[LayerData]:
    """A slide's layer; or, for a result folder, that and every layer of the result."""
    if not Path(path).is_dir():
        return [layers.slide_layer(Document(open_slide(path)))]
    result = load_result(path)
    document = Document(slide_of(result), result)
    overlays = layers.tagged(document, layers.overlays(result), layers.first_shown(result))
    return [layers.slide_layer(document), *overlays]


def _read_for_viewer(path: str | Path) -> list[LayerData]:
    found = read(path)
    if viewer := napari.current_viewer():
        show_scale_bar(viewer)
    return found


def show_scale_bar(viewer: Any) -> None:
    viewer.scale_bar.visible = True
    viewer.scale_bar.box = True


def sample_data() -> list[LayerData]:
    return _read_for_viewer(sample_slide(samples_folder()))
