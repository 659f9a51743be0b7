"""Small pieces that the dock widgets are built from."""

from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path

from qtpy.compat import isalive
from qtpy.QtCore import QEvent, QObject, QSize, Qt, QTimer, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSlider,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_histograph.rendering.colours import PROBLEM, Colour, css

_LAYOUT_MS, _UNBROKEN_LETTERS, _ANY_HEIGHT = 30, 26, 2**24 - 1


class TextLabel(QLabel):
    """Shows users' names as they were typed, never as markup, and takes no room when empty."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        # A long path must wrap or be cut, not widen the dock.
        policy = self.sizePolicy()
        policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
        self.setSizePolicy(policy)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(text)
        if self.parent():
            self.setVisible(bool(text))

    def set_problem(self, problem: bool) -> None:
        style = f"color: {css(PROBLEM)}" if problem else ""
        if style != self.styleSheet():
            self.setStyleSheet(style)


class Legend(TextLabel):
    def show_entries(self, entries: Iterable[tuple[Colour, str]]) -> None:
        self.setTextFormat(Qt.TextFormat.RichText)
        marks = []
        for colour, text in entries:
            name = escape(text) if len(text) > _UNBROKEN_LETTERS else f"<nobr>{escape(text)}</nobr>"
            marks.append(f'<span style="color: {css(colour)}">■</span>&nbsp;{name}')
        self.setText(" &nbsp; ".join(marks))


def button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    made = QPushButton(text, toolTip=tip)
    made.clicked.connect(lambda: action())
    return made


def open_outside(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path.absolute())))


def lay_out(holder: QWidget, *parts: QWidget, across: bool = False) -> QWidget:
    """Put the parts in `holder`, one under another or `across`, with no margin."""
    layout = (QHBoxLayout if across else QVBoxLayout)(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(part)
        if isinstance(part, TextLabel) and not part.text():
            part.hide()
    return holder


def column(*parts: QWidget) -> QWidget:
    return lay_out(QWidget(), *parts)


def row(*parts: QWidget) -> QWidget:
    return lay_out(QWidget(), *parts, across=True)


def in_front(dock: QWidget) -> bool:
    """Qt calls a dock visible even while another tab covers it."""
    return not dock.visibleRegion().isEmpty()


def scroll_to(part: QWidget) -> None:
    """Bring a part into view, once the layouts have made room for it."""

    def scroll() -> None:
        dock = part.parent() if isalive(part) else None
        while dock is not None and not isinstance(dock, QScrollArea):
            dock = dock.parent()
        if dock is not None:
            top = part.mapTo(dock.widget(), part.rect().topLeft()).y()
            for y in (top + part.height(), top):  # If it is too tall, its top wins.
                dock.ensureVisible(0, y, 0, 0)

    QTimer.singleShot(_LAYOUT_MS, scroll)


class Folding(QCollapsible):
    """Parts under a title that folds them away."""

    def __init__(self, title: str, *parts: QWidget) -> None:
        super().__init__(title)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.content().hide()
        self.setContent(column(*parts))
        self.setDuration(0)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self.toggleButton().setStyleSheet("text-align: left; background: none; padding: 2px")
        self.toggleButton().clicked.connect(lambda: scroll_to(self))
        self.toggled.connect(self._fit)
        self.set_open(False)

    def set_open(self, opened: bool) -> None:
        (self.expand if opened else self.collapse)(animate=False)

    def _fit(self, opened: bool) -> None:
        """superqt would keep the height that it opened with, and cut off parts that come later."""
        self.content().setVisible(opened)
        self.content().setMaximumHeight(_ANY_HEIGHT)

    def showEvent(self, _: object) -> None:
        """Only now do the arrows have the theme's colour."""
        self.setExpandedIcon("▼")
        self.setCollapsedIcon("▶")


class _WheelGuard(QObject):
    """Scrolling past a drop-down, a number or a slider must not change it."""

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if wheel := event.type() == QEvent.Type.Wheel:
            event.ignore()  # So that it goes on to the dock.
        return wheel


class Dock(QScrollArea):
    """A column that scrolls on a small screen."""

    def fill(self, *parts: QWidget) -> None:
        content = column(*parts)
        content.layout().setContentsMargins(6, 6, 6, 6)
        content.layout().addStretch()
        guard = _WheelGuard(self)
        choices = content.findChildren(QComboBox) + content.findChildren(QAbstractSpinBox)
        for control in choices + content.findChildren(QSlider):
            control.installEventFilter(guard)
        for choice in choices:  # A long entry is cut, and does not widen the dock.
            choice.setMinimumWidth(90)
            choice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setMinimumWidth(380)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def sizeHint(self) -> QSize:
        return QSize(400, 800)
