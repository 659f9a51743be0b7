"""Small pieces that the dock widgets are built from."""

from collections.abc import Callable, Iterable
from html import escape

from qtpy.QtCore import QObject, QSize, Qt, QTimer
from qtpy.QtWidgets import (
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_histograph.exports.colours import PROBLEM, Colour, css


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
        self.setText(
            " &nbsp; ".join(
                f'<span style="color: {css(colour)}">■</span>&nbsp;{escape(text)}'
                for colour, text in entries
            )
        )


def button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    made = QPushButton(text, toolTip=tip)
    made.clicked.connect(lambda: action())
    return made


_AWAITING_DESTRUCTION: set[Callable[..., None]] = set()


def when_destroyed(owner: QObject, action: Callable[[], object]) -> None:
    """`action` must not refer to `owner`.

    A slot that only its owner holds can be emptied by the garbage collector before Qt calls it,
    which crashes the process. So this one is held here.
    """

    def slot(*_: object) -> None:
        _AWAITING_DESTRUCTION.discard(slot)
        action()

    _AWAITING_DESTRUCTION.add(slot)
    owner.destroyed.connect(slot)


def pause(owner: QObject, action: Callable[[], object]) -> QTimer:
    """A timer that acts once, when it has stopped being restarted."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.timeout.connect(action)
    return timer


def column(*parts: QWidget) -> QWidget:
    return _holder(QVBoxLayout, parts)


def row(*parts: QWidget) -> QWidget:
    return _holder(QHBoxLayout, parts)


def _holder(kind: type, parts: Iterable[QWidget]) -> QWidget:
    holder = QWidget()
    layout = kind(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(part)
    return holder


def in_front(dock: QWidget) -> bool:
    """Qt calls a dock visible even while another tab covers it."""
    return not dock.visibleRegion().isEmpty()


def scroll_to(part: QWidget) -> None:
    holder = part.parent()
    while holder is not None and not isinstance(holder, QScrollArea):
        holder = holder.parent()
    if holder is not None:
        holder.ensureWidgetVisible(part, 0, 0)


class Folding(QWidget):
    """Parts under a title that folds them away. It grows with them, which superqt's does not."""

    def __init__(self, title: str, *parts: QWidget) -> None:
        super().__init__()
        self._title, self._content = title, column(*parts)
        self.toggle = button("", lambda: self.set_open(self._content.isHidden()))
        self.toggle.setStyleSheet("text-align: left; background: transparent; padding: 2px")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.toggle)
        layout.addWidget(self._content)
        self.set_open(False)

    def set_open(self, opened: bool) -> None:
        self._content.setVisible(opened)
        self.toggle.setText(f"{'▾' if opened else '▸'} {self._title}")


class Dock(QScrollArea):
    """A column that scrolls on a small screen."""

    def fill(self, *parts: QWidget) -> None:
        content = column(*parts)
        content.layout().setContentsMargins(6, 6, 6, 6)
        content.layout().addStretch()
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setMinimumWidth(380)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def sizeHint(self) -> QSize:
        return QSize(400, 800)
