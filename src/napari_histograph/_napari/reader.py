"""Slides, result folders and the sample slide, for napari's Open and for drag and drop."""

from collections.abc import Callable
from pathlib import Path

import napari

from napari_histograph._napari.layers import LayerData
from napari_histograph._napari.opening import can_read, read, show_scale_bar
from napari_histograph._napari.workspace import Workspace
from napari_histograph.workflows.samples import sample_slide, samples_folder


def get_reader(path: str | Path | list[str]) -> Callable[[str], list[LayerData]] | None:
    """A list of paths is a stack, which no slide is."""
    return _read_for_viewer if not isinstance(path, list) and can_read(path) else None


def sample_data() -> list[LayerData]:
    return _read_for_viewer(sample_slide(samples_folder()))


def _read_for_viewer(path: str | Path) -> list[LayerData]:
    found = read(path)
    if viewer := napari.current_viewer():
        show_scale_bar(viewer)
        if workspace := Workspace.existing(viewer):
            workspace.close_slide()
    return found
