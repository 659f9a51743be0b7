"""A call and its probabilities."""

from qtpy.QtWidgets import QGridLayout, QProgressBar, QWidget

from napari_histograph._napari.parts import TextLabel
from napari_histograph.result import Call, percent


class Verdict(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.headline, self._rows = TextLabel(), QGridLayout(self)
        self.headline.setStyleSheet("font-size: 15pt; font-weight: bold")
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.addWidget(self.headline, 0, 0, 1, 3)
        for index, stretch in enumerate((2, 1, 1)):
            self._rows.setColumnStretch(index, stretch)
        self._cells: list[QWidget] = []

    def show_call(self, call: Call | None) -> None:
        while self._cells:
            cell = self._cells.pop()
            cell.hide()
            cell.deleteLater()
        self.headline.setText(call.summary() if call else "")
        for row, (label, probability) in enumerate(call.by_class.items() if call else (), 1):
            bar = QProgressBar(textVisible=False)
            bar.setFixedHeight(10)
            bar.setValue(round(100 * probability))
            for index, cell in enumerate((TextLabel(label), bar, TextLabel(percent(probability)))):
                self._rows.addWidget(cell, row, index)
                self._cells.append(cell)
