"""The list of slides to review."""

from functools import lru_cache
from html import escape
from pathlib import Path
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QSize, Qt, Signal
from qtpy.QtGui import QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QListView
from superqt.utils import signals_blocked

from napari_histograph._napari.widgets.common.patch_strip import true_icon
from napari_histograph.results import findings
from napari_histograph.results.storage.result_folder import THUMBNAIL
from napari_histograph.results.storage.worklist import Item

_ICON = QSize(56, 40)
_MARKS = {"accepted": "✓", "overridden": "✎", "deferred": "…", "noted": "•"}


@lru_cache(maxsize=64)
def _icon(folder: Path, _key: str) -> QIcon:
    """All of one size, so that the texts line up."""
    (framed := QPixmap(2 * _ICON)).fill(Qt.GlobalColor.white)
    if not (picture := QPixmap(str(folder / THUMBNAIL), "JPEG")).isNull():
        smooth = Qt.TransformationMode.SmoothTransformation
        picture = picture.scaled(framed.size(), Qt.AspectRatioMode.KeepAspectRatio, smooth)
        with QPainter(framed) as painter:
            painter.drawPixmap(framed.rect().center() - picture.rect().center(), picture)
    return true_icon(framed)


def _lines(item: Item, mixed: bool) -> list[str]:
    """The flags have lines of their own: at the end of a long one they would be cut off."""
    said = item.decision
    decision = f"{_MARKS[said.status]} {said.label or said.status}: " if said else ""
    model = f"{item.call.method} {item.call.model[:6]}" if mixed else "Model"
    flags = list(item.call.flags)
    if said and said.status != "noted" and not item.decided:
        decision, flags = "", [*flags, f"call changed since {said.summary()}"]
    call = f"{model}: {findings.headline(item.call)}"
    return [decision + item.folder.name, call, *(f"⚠ {flag}" for flag in flags)]


class _Rows(QAbstractListModel):
    def __init__(self, owner: QListView) -> None:
        super().__init__(owner)
        self.items: list[Item] = []
        self.mixed = False  # Whether more than one model made the calls.

    def rowCount(self, _: object = None) -> int:
        return len(self.items)

    def data(self, index: QModelIndex, role: int) -> Any:
        item = self.items[index.row()]
        lines = _lines(item, self.mixed)
        if role == Qt.ItemDataRole.DecorationRole:
            return _icon(item.folder, item.call.key)
        if role == Qt.ItemDataRole.DisplayRole:
            return "\n".join(lines)
        if role == Qt.ItemDataRole.ToolTipRole:
            return f"<nobr>{'<br>'.join(map(escape, lines))}</nobr>"
        if role == Qt.ItemDataRole.SizeHintRole:  # Or Qt would read every thumbnail to find it.
            text = len(lines) * self.parent().fontMetrics().lineSpacing()
            return QSize(_ICON.width(), max(text + 4, _ICON.height()) + 3)
        return None


class WorklistTable(QListView):
    """`chosen` gives the folder of a row that the user went to."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._rows = _Rows(self)
        self.setModel(self._rows)
        self.setIconSize(_ICON)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedHeight(4 * (_ICON.height() + 3))
        self.setStyleSheet("QListView::item { padding: 1px; margin: 0; border: 0 }")
        self.selectionModel().currentChanged.connect(self._moved)
        self.clicked.connect(self._moved)

    @property
    def items(self) -> list[Item]:
        return self._rows.items

    def show_items(self, items: list[Item]) -> None:
        """The current slide stays current, wherever the new ones put it."""
        current = self.current()
        self._rows.beginResetModel()
        self._rows.items = sorted(items, key=lambda item: item.rank)
        self._rows.mixed = len({item.call.model for item in items}) > 1
        self._rows.endResetModel()
        self.point_at(current)

    def update_item(self, item: Item) -> None:
        """In place: the list must not move under the reviewer."""
        if (index := self._row_of(item.folder)) is not None:
            self.items[index] = item
            self._rows.dataChanged.emit(self._rows.index(index), self._rows.index(index))

    def current(self) -> Path | None:
        index = self.currentIndex().row()
        return self.items[index].folder if index >= 0 else None

    def point_at(self, folder: Path | None) -> None:
        index = self._row_of(folder)
        with signals_blocked(self):
            self.setCurrentIndex(QModelIndex() if index is None else self._rows.index(index))

    def beside(self, step: int) -> Path | None:
        index = self.currentIndex().row() + step
        return self.items[index].folder if 0 <= index < len(self.items) else None

    def next_undecided(self) -> Path | None:
        """The most doubtful of the others that have no decision."""
        waiting = (item.folder for item in self.items if not item.decided)
        return next((folder for folder in waiting if folder != self.current()), None)

    def _row_of(self, folder: Path | None) -> int | None:
        return next((row for row, item in enumerate(self.items) if item.folder == folder), None)

    def _moved(self) -> None:
        if folder := self.current():
            self.chosen.emit(folder)

    def keyboardSearch(self, _: str) -> None:
        """Letters are for deciding."""
