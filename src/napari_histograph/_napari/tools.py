"""Controls that more than one widget offers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from magicgui.widgets import FileEdit
from qtpy.QtWidgets import QWidget

from napari_histograph._napari.forms import form, path_of
from napari_histograph._napari.jobs import JobBar
from napari_histograph._napari.parts import button, lay_out
from napari_histograph._napari.workspace import Workspace
from napari_histograph.exports.names import TISSUE
from napari_histograph.workflows.export import export_all

_BRUSH_PIXELS = 40  # On the screen.


class Brushes(QWidget):
    def __init__(self, workspace: Workspace, reset: Callable[[], None]) -> None:
        super().__init__()
        self.workspace = workspace
        self.paint_button = button("Paint in", lambda: self._take("paint"))
        self.erase_button = button("Paint out", lambda: self._take("erase"))
        self.reset_button = button("Undo all painting", reset)
        lay_out(self, self.paint_button, self.erase_button, self.reset_button, across=True)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        result = self.workspace.result
        self.setEnabled(result is not None)
        self.reset_button.setEnabled(result is not None and result.tissue.repainted)

    def _take(self, mode: str) -> None:
        if layer := self.workspace.layer(TISSUE):
            self.workspace.overlays.show_only(TISSUE)
            viewer = self.workspace.viewer
            viewer.layers.selection.active = layer
            layer.brush_size = int(_BRUSH_PIXELS / viewer.scene.camera.zoom / layer.scale[0]) + 1
            layer.mode = mode


class ExportPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.jobs = workspace, JobBar()
        self.folder = FileEdit(mode="d", label="Export to", nullable=True)
        self.button = button(
            "Export this slide", self._export, "GeoJSON, tables, a report and the view."
        )
        self._form = form(self.folder)
        lay_out(self, self._form.native, self.button, self.jobs)
        self.jobs.busy_changed.connect(self.button.setDisabled)
        workspace.changed.connect(self._refresh)

    def _refresh(self) -> None:
        document = self.workspace.document
        at_home = "the folder of results" if document and document.folder else ""
        self.folder.line_edit.native.setPlaceholderText(at_home)
        if not self.jobs.busy:
            self.jobs.say("")

    def _export(self, overwrite: bool = False) -> None:
        document, viewer = self.workspace.document, self.workspace.viewer
        if document is None or document.result is None or document.result.call is None:
            self.jobs.say("There is no call to export yet.", problem=True)
            return
        source = document.folder
        if (folder := path_of(self.folder) or (source and source.parent)) is None:
            self.jobs.say("Choose a folder to export to.", problem=True)
            return
        self.workspace.notebook.gather()
        result = replace(document.result, review=document.review_with(viewer.layers))
        view = viewer.screenshot(flash=False)
        self.jobs.start(
            lambda progress: export_all(result, folder, view, overwrite, source, progress),
            lambda place: self.jobs.say(f"Saved in {place}"),
            replace=partial(self._export, overwrite=True),
        )
