"""The button that gives a slide another class than the model's."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QInputDialog, QMenu, QPushButton

KEYS = "123456789"


class OverrideButton(QPushButton):
    """Its menu has the model's classes, each with its key. `chosen` gives a class."""

    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__("Override")
        self.setMenu(QMenu(self))
        self._classes: Sequence[str] = ()

    def offer(self, classes: Sequence[str]) -> None:
        if classes == self._classes:
            return
        self._classes, menu = classes, self.menu()
        menu.clear()
        for index, label in enumerate(classes):
            text = f"{label.replace('&', '&&')}\t{KEYS[index : index + 1]}"
            menu.addAction(text, partial(self.choose, index))
        menu.addAction("Another class…", self._ask)
        self.setText(f"Override (1-{min(len(classes), len(KEYS))})")

    def choose(self, index: int) -> None:
        if self.isEnabled() and index < len(self._classes):
            self.chosen.emit(self._classes[index])

    def _ask(self) -> None:
        label, given = QInputDialog.getText(self, "Override", "This slide's class:")
        if given:
            self.chosen.emit(label)
