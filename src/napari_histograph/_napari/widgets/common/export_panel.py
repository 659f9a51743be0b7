"""Export the open slide, or in Review all the slides of a folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_histograph._napari.state.workspace import Workspace
from napari_histograph._napari.widgets.common.forms import folder_field, form, path_of
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.parts import button, column, lay_out, row, scroll_to
from napari_histograph.errors import SettingsError
from napari_histograph.exports.labels import write_labels
from napari_histograph.progress import Progress
from napari_histograph.workflows.export import export_all, export_folder

_MOST_LISTED = 5


class ExportPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.jobs = workspace, JobBar()
        self.folder = folder_field("Export to")
        self.button = button(
            "Export this slide",
            lambda: self.jobs.attempt(self._export),
            "A report, a picture, tables, and GeoJSON for QuPath.",
        )
        self.show_button = button("Show the files", self._show_files)
        self._form, self._saved = form(self.folder), Path()
        self._buttons = column(self.button)
        lay_out(self, self._form.native, self._buttons, self.jobs, self.show_button)
        self.jobs.busy_changed.connect(self._lock)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def _lock(self, busy: bool) -> None:
        self._buttons.setDisabled(busy)
        self.show_button.hide()
        scroll_to(self)

    def _refresh(self) -> None:
        document = self.workspace.document
        at_home = "the folder of results" if document and document.folder else ""
        self.folder.line_edit.native.setPlaceholderText(at_home)
        if not self.jobs.busy:
            self.jobs.say("")
            self.show_button.hide()

    def _export(self, overwrite: bool = False) -> None:
        document, viewer = self.workspace.document, self.workspace.viewer
        if document is None or document.result is None or document.result.call is None:
            raise SettingsError("There is no call to export yet.")
        source = document.folder
        if (folder := path_of(self.folder) or (source and source.parent)) is None:
            raise SettingsError("Choose a folder to export to.")
        self.workspace.review_store.gather()
        result = replace(document.result, review=document.review_with(()))
        view = viewer.screenshot(flash=False)
        self.jobs.start(
            lambda progress: export_all(result, folder, view, overwrite, source, progress),
            self._announce,
            replace=lambda: self.jobs.attempt(partial(self._export, overwrite=True)),
        )

    def _announce(self, saved: Path) -> None:
        self._saved = saved if saved.is_dir() else saved.parent
        self.jobs.say(f"Saved in {saved}")
        self.show_button.show()

    def _show_files(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._saved.absolute())))


class FolderExportPanel(ExportPanel):
    """`results` gives the folder that is being reviewed."""

    def __init__(self, workspace: Workspace, results: Callable[[], Path]) -> None:
        super().__init__(workspace)
        self._results = results
        self.all_button = button(
            "Export all slides",
            lambda: self.jobs.attempt(self._export_folder),
            "The same files for each slide in the list.",
        )
        self.labels_button = button(
            "Save reviewed labels…",
            lambda: self.jobs.attempt(self._save_labels),
            "Your decisions beside the model's calls, as a sheet that Train accepts.",
        )
        self._buttons.layout().addWidget(row(self.all_button, self.labels_button))

    def _export_folder(self, overwrite: bool = False) -> None:
        results, review_store = self._results(), self.workspace.review_store
        folder = path_of(self.folder) or results
        review_store.gather()

        def work(progress: Progress) -> list[str]:
            review_store.wait_for_disk()
            return export_folder(results, folder, overwrite, progress)

        self.jobs.start(
            work, partial(self._saved_in, folder), replace=partial(self._export_folder, True)
        )

    def _saved_in(self, place: Path, failures: Sequence[object]) -> None:
        self._announce(place)
        if failures:
            count = f"Saved in {place}, but for {len(failures)}:"
            self.jobs.say("\n".join([count, *map(str, failures[:_MOST_LISTED])]), problem=True)

    def _save_labels(self) -> None:
        results = self._results()
        suggested = str((path_of(self.folder) or results) / "reviewed-labels.csv")
        # The dialog asks before it lets a file be replaced.
        path, _ = QFileDialog.getSaveFileName(self, "Reviewed labels", suggested, "CSV (*.csv)")
        if path:
            self.jobs.start(
                lambda _: write_labels(results, Path(path), overwrite=True),
                partial(self._saved_in, Path(path)),
            )
