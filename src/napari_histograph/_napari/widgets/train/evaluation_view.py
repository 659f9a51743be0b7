"""An evaluation's scores and confusion matrix. A click on a cell lists its slides and opens one."""

from html import escape
from typing import TYPE_CHECKING

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QComboBox,
    QHeaderView,
    QListWidget,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from napari_histograph._napari.widgets.common import parts
from napari_histograph._napari.widgets.common.parts import TextLabel, button, lay_out, scroll_to
from napari_histograph.rendering.colours import ALIKE, PROBLEM
from napari_histograph.results.result import UNFAMILIAR, percent

if TYPE_CHECKING:
    from napari_histograph.evaluation.comparison import Evaluation, Placed, Trial

_ROW_HEIGHT, _ROWS_LISTED, _HEADER_LETTERS = 24, 5, 14


class EvaluationView(QWidget):
    """`chosen` gives the slide, or its result folder, that the user went to."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.text, self.caveats, self.cell = TextLabel(), TextLabel(), TextLabel()
        self.method, self.matrix, self.slides = QComboBox(), QTableWidget(), QListWidget()
        self.report_button = button("Open the report", self._open_report, "Curves and all tables.")
        hint = TextLabel("Rows are labels, and columns are calls. Click a cell for its slides.")
        lay_out(
            self,
            *(self.text, self.method, hint, self.matrix, self.cell, self.slides),
            *(self.report_button, self.caveats),
        )
        self.matrix.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.matrix.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.matrix.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.matrix.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        self.slides.setFixedHeight(_ROWS_LISTED * _ROW_HEIGHT)
        self.slides.setWordWrap(True)
        self.slides.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.method.activated.connect(self._show_matrix)
        self.matrix.cellClicked.connect(self._list)
        self.slides.currentRowChanged.connect(self._open)
        self._listed: list[Placed] = []

    def show_evaluation(self, evaluation: "Evaluation") -> None:
        self._evaluation = evaluation
        self.text.setText("\n\n".join(evaluation.findings()))
        self.caveats.setText("\n".join([*evaluation.caveats, f"Saved in {evaluation.folder}"]))
        self.method.clear()
        self.method.addItems(list(evaluation.methods))
        self.method.setVisible(len(evaluation.methods) > 1)
        self._show_matrix()
        self.show()
        scroll_to(self)

    @property
    def _trial(self) -> "Trial":
        return self._evaluation.methods[self.method.currentText()].trial

    def _show_matrix(self) -> None:
        classes, counts = self._evaluation.classes, self._trial.pooled.calls.confusion()
        self.matrix.clear()
        self.matrix.setRowCount(len(classes))
        self.matrix.setColumnCount(len(classes))
        # Many classes leave no room for names over the columns, so they are numbered.
        numbered = sum(map(len, classes)) > 2 * _HEADER_LETTERS
        for row, name in enumerate(classes):
            short = name if len(name) <= _HEADER_LETTERS else f"{name[: _HEADER_LETTERS - 1]}…"
            down, across = (f"{row + 1} {short}", str(row + 1)) if numbered else (short, name)
            self.matrix.setVerticalHeaderItem(row, _item(down, name))
            self.matrix.setHorizontalHeaderItem(row, _item(across, name))
            for column, count in enumerate(counts[row].tolist()):
                cell = _item(str(count), f"{name}, called {classes[column]}")
                strength = round(220 * count / max(counts[row].sum(), 1))
                cell.setBackground(QColor(*(ALIKE if row == column else PROBLEM), strength))
                self.matrix.setItem(row, column, cell)
        header = self.matrix.horizontalHeader().sizeHint().height()
        self.matrix.setFixedHeight(self.matrix.verticalHeader().length() + header + 6)
        self.cell.setText("")
        self.slides.hide()

    def _list(self, label: int, call: int) -> None:
        evaluation, runs = self._evaluation, len(self._trial.runs)
        self.slides.clear()
        self._listed = self._trial.in_cell(label, call)
        for placed in self._listed:
            notes = [percent(placed.confidence), *[UNFAMILIAR] * placed.unfamiliar]
            notes += [f"in {placed.runs} of {runs} runs"] * (runs > 1)
            self.slides.addItem(f"{evaluation.records[placed.slide].name} ({'; '.join(notes)})")
        classes = evaluation.classes
        self.cell.setText(f"{classes[label]}, called {classes[call]}: {len(self._listed)}")
        self.slides.setVisible(bool(self._listed))
        self.slides.setCurrentRow(0)
        self.slides.setFocus()
        scroll_to(self.slides)

    def _open(self, row: int) -> None:
        if row >= 0:
            record = self._evaluation.records[self._listed[row].slide]
            results = self._trial.results
            self.chosen.emit(results / record.name if results else record.slide)

    def _open_report(self) -> None:
        parts.open_outside(self._evaluation.report)


def _item(text: str, tip: str) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
    item.setToolTip(f"<nobr>{escape(tip)}</nobr>")
    return item
