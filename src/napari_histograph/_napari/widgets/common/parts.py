"""Small pieces that the dock widgets are built from."""

from collections.abc import Callable, Iterable
from html import escape

from qtpy.QtCore import QEvent, QObject, QSize, Qt, QTimer
from qtpy.QtWidgets import (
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

from napari_histograph.rendering.colours import PROBLEM, Colour, css

_LAYOUT_MS, _UNBROKEN_LETTERS = 30, 26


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
                f'<span style="color: {css(colour)}">■</span>&nbsp;'
                + (
                    f"<nobr>{escape(text)}</nobr>"
                    if len(text) <= _UNBROKEN_LETTERS
                    else escape(text)
                )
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
        timer.deleteLater()
        dock = part.parent()
        while dock is not None and not isinstance(dock, QScrollArea):
            dock = dock.parent()
        if dock is not None:
            top = part.mapTo(dock.widget(), part.rect().topLeft()).y()
            for y in (top + part.height(), top):  # If it is too tall, its top wins.
                dock.ensureVisible(0, y, 0, 0)

    (timer := pause(part, scroll)).start(_LAYOUT_MS)


class Folding(QWidget):
    """Parts under a title that folds them away. It grows with them, which superqt's does not."""

    def __init__(self, title: str, *parts: QWidget) -> None:
        super().__init__()
        self._title, self._content = title, column(*parts)
        self.toggle = button("", self._toggle)
        self.toggle.setStyleSheet(
            "text-align: left; background: transparent; border: 0; padding: 2px"
        )
        lay_out(self, self.toggle, self._content)
        self.set_open(False)

    def _toggle(self) -> None:
        self.set_open(self._content.isHidden())
        scroll_to(self)

    def set_open(self, opened: bool) -> None:
        self._content.setVisible(opened)
        self.toggle.setText(f"{'▾' if opened else '▸'} {self._title}")


class _WheelGuard(QObject):
    """Scrolling past a drop-down or a slider must not change it."""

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
        for control in (choices := content.findChildren(QComboBox)) + content.findChildren(QSlider):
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
