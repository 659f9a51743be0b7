"""Slides, result folders and the sample slide, for napari's Open and for drag and drop."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QTimer

from napari_histograph._napari.io.opening import (
    ask_for_slide,
    can_read,
    is_worklist,
    prepare,
    show_scale_bar,
)
from napari_histograph._napari.layers.placement import LayerData
from napari_histograph._napari.workspace import Workspace
from napari_histograph.errors import MovedError
from napari_histograph.slides.synthetic import sample_slide, samples_folder


def get_reader(path: str | Path | list[str]) -> Callable[[str], list[LayerData]] | None:
    """A list of paths is a stack, which no slide is."""
    if isinstance(path, list):
        return None
    return _read_for_viewer if can_read(path) else _review if is_worklist(path) else None


def sample_data() -> list[LayerData]:
    return _read_for_viewer(sample_slide(samples_folder()))


def _classified_sample(method: str) -> list[LayerData]:
    """The slide shows at once. Its model is really trained, in the Classify widget's background."""
    found = sample_data()
    if viewer := napari.current_viewer():
        widget = _raise(viewer, "Classify")
        QTimer.singleShot(0, lambda: widget.run_demo(method))  # Once napari has added the slide.
    return found


diffpool_sample = partial(_classified_sample, "diffpool")
hcgcn_sample = partial(_classified_sample, "hcgcn")


def _raise(viewer: Any, name: str) -> Any:
    dock, widget = viewer.window.add_plugin_dock_widget("napari-histograph", name, tabify=True)
    dock.raise_()
    return widget


def _review(results: str | Path) -> list[Any]:
    if viewer := napari.current_viewer():
        _raise(viewer, "Review").batch.choose(Path(results))
    return [(None,)]  # napari's word for "read, with no layers to add".


def _read_for_viewer(path: str | Path) -> list[LayerData]:
    viewer = napari.current_viewer()
    if workspace := viewer and Workspace.of(viewer):
        workspace.drawings.gather()
        workspace.state.wait_for_disk()
    try:
        prepared = prepare(path)
    except MovedError as error:
        if not (moved := viewer and ask_for_slide(None, f"Where is {error.path.name} now?")):
            raise
        prepared = prepare(path, moved)
    if viewer:
        show_scale_bar(viewer, prepared.document.info)
    if workspace:
        workspace.close_slide()
    return prepared.all_layers()
