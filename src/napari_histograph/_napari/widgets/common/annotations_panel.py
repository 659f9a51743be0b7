"""Import annotations, draw some, and use them to choose the tissue that is classified."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QComboBox, QFileDialog, QLineEdit, QMessageBox

from napari_histograph._napari.state.workspace import Workspace
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.parts import Folding, button, row
from napari_histograph._napari.widgets.common.tools import Tool
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.annotations.reading import FORMATS, SUFFIXES, annotations_for
from napari_histograph.errors import SettingsError
from napari_histograph.files.discovery import tidy
from napari_histograph.rendering.colours import coloured, group_colours
from napari_histograph.rendering.names import TISSUE
from napari_histograph.workflows.correct import restrict


class AnnotationsPanel(Folding):
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.review_store, self.jobs = workspace, workspace.review_store, JobBar()
        self.label, self.groups = QLineEdit(placeholderText="Class to draw"), QComboBox()

        def action(text: str, work: Callable[[], None], tip: str) -> object:
            return button(text, lambda: self.jobs.attempt(work), tip)

        self.import_button = action("Import…", self._choose_file, f"{FORMATS}.")
        self.draw_button = Tool(
            workspace, "Draw", "add_polygon_lasso", self._layer, "Then drag round an area."
        )
        self.only_button = action(
            "Only here",
            lambda: self._restrict("include"),
            "Keep just the tissue inside this class.",
        )
        self.without_button = action(
            "Leave out", lambda: self._restrict("exclude"), "Take this class out of the tissue."
        )
        self.remove_button = action(
            "Delete", self._remove, "Delete this class's outlines for good."
        )
        self._uses = row(self.groups, self.only_button, self.without_button, self.remove_button)
        super().__init__(
            "Annotations",
            row(self.label, self.draw_button, self.import_button),
            self._uses,
            self.jobs,
        )
        workspace.invalidated.connect(self.jobs.abandon)
        workspace.changed.connect(self._refresh)
        self.review_store.changed.connect(self._refresh)
        self._refresh()

    def load(self, path: str) -> None:
        info = self.workspace.overlays.require_document().info

        def loaded(found: list[Annotation]) -> None:
            self.review_store.add(found)
            repaired = sum(annotation.repaired for annotation in found)
            mended = f" Mended, because they crossed themselves: {repaired}." * bool(repaired)
            self.jobs.say(f"Outlines read: {len(found):,}.{mended}")

        self.jobs.start(lambda _: coloured(annotations_for(info, path)), loaded)

    def _refresh(self) -> None:
        document, chosen = self.workspace.document, self.groups.currentText()
        self.groups.clear()
        self.groups.addItems(list(group_colours(document.annotations if document else ())))
        self.groups.setCurrentText(chosen)
        self.draw_button.setEnabled(document is not None)
        self._uses.setEnabled(self.groups.count() > 0)

    def _choose_file(self) -> None:
        self.workspace.overlays.require_document()
        patterns = " ".join(f"*{suffix}" for suffix in SUFFIXES)
        path, _ = QFileDialog.getOpenFileName(
            self, "Import annotations", "", f"Outlines ({patterns})"
        )
        if path:
            self.load(path)

    def _layer(self) -> Any:
        return self.review_store.drawing_layer(tidy(self.label.text()) or "Drawing")

    def _remove(self) -> None:
        question = "Delete all of this class's outlines? It cannot be undone."
        if QMessageBox.question(self, "Delete", question) == QMessageBox.StandardButton.Yes:
            self.review_store.remove(self.groups.currentText())

    def _restrict(self, how: str) -> None:
        self.review_store.gather()
        document, group = self.workspace.overlays.require_document(), self.groups.currentText()
        if (result := document.result) is None or self.workspace.layer(TISSUE) is None:
            raise SettingsError("Find the tissue, or classify the slide, first.")
        if not (chosen := [a for a in document.annotations if a.group == group and a.shape.area]):
            raise SettingsError(f"{group} has only points and lines, which enclose no tissue.")
        self.jobs.start(
            lambda _: restrict(result, **{how: chosen}).mask, self.workspace.painting.replace_mask
        )
