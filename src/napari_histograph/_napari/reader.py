"""Slides, result folders and the sample slide, for napari's Open and for drag and drop."""

from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtCore import QTimer

from napari_histograph._napari.opening import can_read, read, show_scale_bar
from napari_histograph._napari.placement import LayerData
from napari_histograph._napari.workspace import Workspace
from napari_histograph.workflows.samples import sample_slide, samples_folder


def get_reader(path: str | Path | list[str]) -> Callable[[str], list[LayerData]] | None:
    """A list of paths is a stack, which no slide is."""
    return _read_for_viewer if not isinstance(path, list) and can_read(path) else None


def sample_data() -> list[LayerData]:
    return _read_for_viewer(sample_slide(samples_folder()))


def diffpool_sample() -> list[LayerData]:
    return _classified_sample("diffpool")


def hcgcn_sample() -> list[LayerData]:
    return _classified_sample("hcgcn")


def _classified_sample(method: str) -> list[LayerData]:
    """The slide shows at once. Its model is really trained, in the Classify widget's background."""
    found = sample_data()
    if viewer := napari.current_viewer():
        dock, widget = viewer.window.add_plugin_dock_widget(
            "napari-histograph", "Classify", tabify=True
        )
        dock.raise_()
        QTimer.singleShot(0, lambda: widget.run_demo(method))  # Once napari has added the slide.
    return found


def _read_for_viewer(path: str | Path) -> list[LayerData]:
    found = read(path)
    if viewer := napari.current_viewer():
        show_scale_bar(viewer)
        if workspace := Workspace.existing(viewer):
            workspace.close_slide()
    return found
