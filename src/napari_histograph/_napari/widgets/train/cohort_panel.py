"""Choose a cohort, say where its patients come from, and read its check."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPlainTextEdit, QSizePolicy, QWidget
from superqt.utils import qdebounced

import napari_histograph as api
from napari_histograph._napari.widgets.common.forms import PathField, form, setting_field
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.parts import lay_out
from napari_histograph.cohort.patients import TCGA
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.cohort.sheet import Sheet
from napari_histograph.errors import CohortError
from napari_histograph.settings import CohortSettings

if TYPE_CHECKING:
    from napari_histograph.workflows.check import Check

UNANSWERED, OWN_PATTERN = "Choose…", "File name, by my own pattern"
AUTOMATIC, SUGGESTED = ("Automatic", ""), "File name, as suggested"
FROM_SHEET, FROM_SUBFOLDERS = "The sheet's patient column", "Subfolders: class/patient/slide"
PATIENTS: dict[str, dict[str, Any]] = {
    UNANSWERED: {},
    FROM_SHEET: {"patients": "sheet"},
    FROM_SUBFOLDERS: {"patients": "subfolders"},
    "File name, up to the first _": {"patient_pattern": "^[^_]+"},
    "File name, up to the first -": {"patient_pattern": "^[^-]+"},
    "TCGA barcode": {"patient_pattern": TCGA},
    OWN_PATTERN: {"patients": "pattern"},
    "Not known, or one slide each": {"patients": "none"},
}
_PAUSE_MS = 400


class CohortPanel(QWidget):
    """`chosen` tells of another folder or sheet, and `changed` of any other answer too."""

    chosen, changed = Signal(), Signal()

    def __init__(self) -> None:
        super().__init__()
        self.folder = PathField(
            "Slides folder",
            "a subfolder for each class",
            tooltip="With a subfolder for each class, unless you also give a label sheet. It may "
            "hold the feature files (.h5, .pt or .npy) of other tools instead of slides.",
        )
        tip = "With a column each for the slide, its label, its patient and, if needed, mpp."
        sheets = "Sheets (*.csv *.tsv *.txt *.xlsx *.xlsm *.xls)"
        self.sheet = PathField("Label sheet", "optional", sheets, tooltip=tip)
        self.columns = {
            f"{role}_column": ComboBox(label=f"{role.title()} column", choices=[AUTOMATIC])
            for role in ("slide", "label", "patient")
        }
        self.patients = ComboBox(
            label="Patients from",
            choices=list(PATIENTS),
            tooltip="A patient's slides are kept together, or the scores would be too high.",
        )
        self.pattern = LineEdit(label="Pattern", tooltip=r"A regular expression, such as ^S\d+-\d+")
        self.slide_mpp = setting_field("slide_mpp")
        answers = (*self.columns.values(), self.patients, self.pattern, self.slide_mpp)
        self._form = form(self.folder, self.sheet, *answers)
        self.report, self.checking = QPlainTextEdit(readOnly=True), JobBar()
        self.report.setFixedHeight(150)
        self.report.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        lay_out(self, self._form.native, self.report, self.checking)
        self.pattern.hide()
        self._offer_columns([])
        self.show_lines([])
        self._settle = qdebounced(self._check, _PAUSE_MS)
        self.sheet.changed.connect(lambda _: self._offer_columns([]))
        for field in (self.folder, self.sheet):
            field.changed.connect(self._source_changed)
        for field in answers:
            field.changed.connect(self._check_soon)

    @property
    def source(self) -> Path | None:
        return self.sheet.path or self.folder.path

    @property
    def _by_pattern(self) -> bool:
        return self.patients.value in (OWN_PATTERN, SUGGESTED)

    def arguments(self) -> dict[str, Any]:
        """For `check`, `train` and `evaluate`."""
        own = {"patient_pattern": self.pattern.value} if self._by_pattern else {}
        return {
            "cohort": self.source,
            "slides": self.folder.path if self.sheet.path else None,
            "slide_mpp": self.slide_mpp.value,
            **{name: picker.value or None for name, picker in self.columns.items()},
            **PATIENTS.get(self.patients.value, PATIENTS[OWN_PATTERN]),
            **own,
        }

    def lock(self, busy: bool) -> None:
        """A check that is under way would only slow the real work."""
        self._form.native.setEnabled(not busy)
        self._settle.cancel()
        if busy and self.checking.busy:
            self.checking.abandon()

    def show_lines(self, lines: list[str]) -> None:
        self.report.setPlainText("\n".join(lines))
        self.report.setVisible(bool(lines))

    def _source_changed(self) -> None:
        with self.patients.changed.blocked():  # The last cohort's answer would pass unseen.
            self.patients.value = UNANSWERED
            self.patients.choices = list(PATIENTS)
        self.chosen.emit()
        self._check_soon()

    def _check_soon(self) -> None:
        self.pattern.visible = self._by_pattern
        self.checking.abandon()
        self._settle()
        self.changed.emit()

    def _check(self) -> None:
        self.show_lines([])
        if (sheet := self.sheet.path) and len(self.columns["slide_column"].choices) == 1:
            # The headers come first, because the check may be refused for want of a column.
            self.checking.start(lambda _: Sheet.read(sheet, CohortSettings()), self._sheet_read)
        else:
            self._start_check()

    def _sheet_read(self, sheet: Sheet) -> None:
        self._offer_columns(sheet.header)
        self._start_check()

    def _offer_columns(self, header: list[str]) -> None:
        for picker in self.columns.values():
            with picker.changed.blocked():
                picker.choices = [AUTOMATIC, *((name, name) for name in header if name)]
            picker.visible = bool(header)

    def _start_check(self) -> None:
        if self.source:
            arguments = self.arguments()
            self.checking.start(lambda p: api.check(progress=p, **arguments), self._checked)

    def _checked(self, check: "Check") -> None:
        self.show_lines(check.summary())
        if check.problems:
            self.checking.say(f"Problems: {len(check.problems)}. Read them above.", problem=True)
        for name, picker in self.columns.items():
            used = not picker.value and check.columns.get(name.removesuffix("_column"))
            picker.native.setItemText(0, AUTOMATIC[0] + (f": {used}" if used else ""))
        if check.likely_pattern and self.patients.value == UNANSWERED:
            with self.patients.changed.blocked(), self.pattern.changed.blocked():
                self.patients.choices = [UNANSWERED, SUGGESTED, *list(PATIENTS)[1:]]
                self.pattern.value = check.likely_pattern
        if check.patients and self.patients.value == UNANSWERED:
            with self.patients.changed.blocked():
                self.patients.value = FROM_SHEET if self.sheet.path else FROM_SUBFOLDERS


def require_patients(arguments: dict[str, Any]) -> None:
    """Unless the user has answered, the cohort itself must say. Safe on any thread."""
    if {"patients", "patient_pattern"} & set(arguments):
        return
    columns = CohortSettings(**{k: v for k, v in arguments.items() if k.endswith("_column")})
    if not read_cohort(arguments["cohort"], arguments["slides"], columns).patients_known:
        raise CohortError(
            'Answer "Patients from" first. If one patient\'s slides are used both to train and '
            "to test, the scores will be too high."
        )
