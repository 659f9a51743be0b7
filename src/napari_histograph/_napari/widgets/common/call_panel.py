"""A call, its flags and its probabilities."""

from qtpy.QtWidgets import QGridLayout, QProgressBar, QWidget

from napari_histograph._napari.widgets.common.parts import TextLabel, lay_out
from napari_histograph.rendering.colours import class_colours, css
from napari_histograph.results import findings
from napari_histograph.results.result import Call, percent


class CallPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.headline, self.flags, table = TextLabel(), TextLabel(), QWidget()
        self.headline.setStyleSheet("font-size: 15pt; font-weight: bold")
        self.flags.set_problem(True)
        self._rows = QGridLayout(table)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.setVerticalSpacing(0)
        for index, stretch in enumerate((2, 1, 1)):
            self._rows.setColumnStretch(index, stretch)
        lay_out(self, self.headline, self.flags, table).layout().setSpacing(2)
        self._cells: list[QWidget] = []

    def show_call(self, call: Call | None) -> None:
        while self._cells:
            cell = self._cells.pop()
            cell.hide()
            cell.deleteLater()
        self.headline.setText(findings.headline(call) if call else "")
        self.flags.setText("\n".join(f"⚠ {flag}" for flag in call.flags) if call else "")
        if call:
            self._list_classes(call)

    def _list_classes(self, call: Call) -> None:
        """The likeliest first, each in the colour of its votes."""
        classes = zip(call.probabilities, call.classes, class_colours(call), strict=True)
        for row, (probability, label, colour) in enumerate(sorted(classes, reverse=True)):
            bar = QProgressBar(textVisible=False, value=round(100 * probability))
            bar.setFixedHeight(10)
            bar.setStyleSheet(f"QProgressBar::chunk {{ background: {css(colour)} }}")
            for index, cell in enumerate((TextLabel(label), bar, TextLabel(percent(probability)))):
                self._rows.addWidget(cell, row, index)
                self._cells.append(cell)
