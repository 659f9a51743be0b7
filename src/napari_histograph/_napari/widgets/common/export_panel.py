"""Export the open slide, or in Review all the slides of a folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_histograph._napari.widgets.common import parts
from napari_histograph._napari.widgets.common.forms import PathField, form
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.workspace import Workspace
from napari_histograph.errors import SettingsError
from napari_histograph.exports.labels import write_labels
from napari_histograph.progress import Progress
from napari_histograph.workflows.export import export_all, export_folder

_MOST_LISTED = 5


class ExportPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.state, self.jobs = workspace, workspace.state, JobBar()
        self.folder = PathField("Export to")
        tip = "A report, a picture, tables, and GeoJSON for QuPath."
        self.button = self.jobs.button("Export this slide", self._export, tip)
        self.show_button = parts.button("Show the files", lambda: parts.open_outside(self._saved))
        self._form, self._saved = form(self.folder), Path()
        self._buttons = parts.column(self.button)
        parts.lay_out(self, self._form.native, self._buttons, self.jobs, self.show_button)
        self.jobs.busy_changed.connect(self._lock)
        workspace.state.changed.connect(self._refresh)
        self._refresh()

    def _lock(self, busy: bool) -> None:
        self._buttons.setDisabled(busy)
        self.show_button.hide()
        parts.scroll_to(self)

    def _refresh(self) -> None:
        document = self.state.document
        at_home = "the folder of results" if document and document.folder else ""
        self.folder.line_edit.native.setPlaceholderText(at_home)
        if not self.jobs.busy:
            self.jobs.say("")
            self.show_button.hide()

    def _export(self, overwrite: bool = False) -> None:
        document, viewer = self.state.document, self.workspace.viewer
        if document is None or document.result is None or document.result.call is None:
            raise SettingsError("There is no call to export yet.")
        source = document.folder
        at_home = source.parent if source and not self.folder.path else None
        folder = at_home or self.folder.require("Choose a folder to export to.")
        self.workspace.drawings.gather()
        result = replace(document.result, review=document.review_with_drawings)
        view = viewer.screenshot(flash=False)
        self.jobs.start(
            lambda progress: export_all(result, folder, view, overwrite, source, progress),
            self._announce,
            replace=self._export,
        )

    def _announce(self, saved: Path) -> None:
        self._saved = saved if saved.is_dir() else saved.parent
        self.jobs.say(f"Saved in {saved}")
        self.show_button.show()


class FolderExportPanel(ExportPanel):
    """`results` gives the folder that is being reviewed."""

    def __init__(self, workspace: Workspace, results: Callable[[], Path]) -> None:
        super().__init__(workspace)
        self._results = results
        tip = "The same files for each slide in the list."
        self.all_button = self.jobs.button("Export all slides", self._export_folder, tip)
        tip = "Your decisions beside the model's calls, as a sheet that Train accepts."
        self.labels_button = self.jobs.button("Save reviewed labels…", self._save_labels, tip)
        self._buttons.layout().addWidget(parts.row(self.all_button, self.labels_button))

    def _export_folder(self, overwrite: bool = False) -> None:
        results = self._results()
        folder = self.folder.path or results
        self.workspace.drawings.gather()

        def work(progress: Progress) -> list[str]:
            self.state.wait_for_disk()
            return export_folder(results, folder, overwrite, progress)

        self.jobs.start(work, partial(self._saved_in, folder), replace=self._export_folder)

    def _saved_in(self, place: Path, failures: Sequence[object]) -> None:
        self._announce(place)
        if failures:
            count = f"Saved in {place}, but for {len(failures)}:"
            self.jobs.say("\n".join([count, *map(str, failures[:_MOST_LISTED])]), problem=True)

    def _save_labels(self) -> None:
        results = self._results()
        suggested = str((self.folder.path or results) / "reviewed-labels.csv")
        # The dialog asks before it lets a file be replaced.
        path, _ = QFileDialog.getSaveFileName(self, "Reviewed labels", suggested, "CSV (*.csv)")
        if path:
            self.jobs.start(
                lambda _: write_labels(results, Path(path), overwrite=True),
                partial(self._saved_in, Path(path)),
            )
