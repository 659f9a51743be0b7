"""Import annotations, draw some, and use them to choose the tissue that is classified."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QComboBox, QFileDialog, QLineEdit, QMessageBox

from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.parts import Folding, row
from napari_histograph._napari.widgets.common.tools import Tool
from napari_histograph._napari.workspace import Workspace
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.annotations.reading import FORMATS, SUFFIXES, annotations_for
from napari_histograph.errors import SettingsError
from napari_histograph.files.discovery import tidy
from napari_histograph.rendering.colours import coloured, group_colours
from napari_histograph.slides.tissue.detection import Tissue
from napari_histograph.workflows.correct import restrict


class AnnotationsPanel(Folding):
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.state, self.jobs = workspace, workspace.state, JobBar()
        self.label, self.groups = QLineEdit(placeholderText="Class to draw"), QComboBox()
        button, only = self.jobs.button, partial(self._restrict, "include")
        self.import_button = button("Import…", self._choose_file, f"{FORMATS}.")
        tip = "Then drag round an area."
        self.draw_button = Tool(workspace, "Draw", "add_polygon_lasso", self._layer, tip)
        self.only_button = button("Only here", only, "Keep just the tissue inside this class.")
        tip = "Take this class out of the tissue."
        self.without_button = button("Leave out", partial(self._restrict, "exclude"), tip)
        self.remove_button = button("Delete", self._remove, "Delete this class's outlines.")
        self._uses = row(self.groups, self.only_button, self.without_button, self.remove_button)
        adding = row(self.label, self.draw_button, self.import_button)
        super().__init__("Annotations", adding, self._uses, self.jobs)
        workspace.state.invalidated.connect(self.jobs.abandon)
        workspace.state.changed.connect(self._refresh)
        self.state.review_changed.connect(self._refresh)
        self._refresh()

    def load(self, path: str) -> None:
        info = self.state.require_document().info

        def loaded(found: list[Annotation]) -> None:
            self.state.add_annotations(found)
            repaired = sum(annotation.repaired for annotation in found)
            mended = f" Mended, because they crossed themselves: {repaired}." * bool(repaired)
            self.jobs.say(f"Outlines read: {len(found):,}.{mended}")

        self.jobs.start(lambda _: coloured(annotations_for(info, path)), loaded)

    def _refresh(self) -> None:
        document, chosen = self.state.document, self.groups.currentText()
        self.groups.clear()
        self.groups.addItems(list(group_colours(document.annotations if document else ())))
        self.groups.setCurrentText(chosen)
        self.draw_button.setEnabled(document is not None)
        self._uses.setEnabled(self.groups.count() > 0)

    def _choose_file(self) -> None:
        self.state.require_document()
        patterns = " ".join(f"*{suffix}" for suffix in SUFFIXES)
        path, _ = QFileDialog.getOpenFileName(
            self, "Import annotations", "", f"Outlines ({patterns})"
        )
        if path:
            self.load(path)

    def _layer(self) -> Any:
        return self.workspace.drawings.layer_for(tidy(self.label.text()) or "Drawing")

    def _remove(self) -> None:
        question = "Delete all of this class's outlines? It cannot be undone."
        if QMessageBox.question(self, "Delete", question) == QMessageBox.StandardButton.Yes:
            self.workspace.drawings.remove(self.groups.currentText())

    def _restrict(self, how: str) -> None:
        self.workspace.drawings.gather()
        document, group = self.state.require_document(), self.groups.currentText()
        if (result := document.result) is None:
            raise SettingsError("Find the tissue, or classify the slide, first.")
        if not (chosen := [a for a in document.annotations if a.group == group and a.shape.area]):
            raise SettingsError(f"{group} has only points and lines, which enclose no tissue.")

        def restricted(tissue: Tissue) -> None:
            if not np.array_equal(tissue.mask, result.tissue.mask):
                self.state.paint(tissue.mask)

        self.jobs.start(lambda _: restrict(result, **{how: chosen}), restricted)
