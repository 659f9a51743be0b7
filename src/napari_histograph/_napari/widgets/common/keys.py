"""Single keys for the widget that is in front.

napari gives the same keys to its brush and its drawing tools. So ours rest while the user has one
of those in hand, and a key that was meant for the eraser never overrides a call.
"""

from collections.abc import Callable, Mapping
from functools import partial

from qtpy.compat import isalive
from qtpy.QtCore import QObject
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QApplication, QListView, QWidget

from napari_histograph._napari.layers.tags import has_tools
from napari_histograph._napari.widgets.common.parts import in_front
from napari_histograph._napari.workspace import Workspace

_Binding = tuple[QShortcut, str, QWidget, Callable[[], object]]


class Keys(QObject):
    @classmethod
    def of(cls, workspace: Workspace) -> "Keys":
        return workspace.findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._layers = workspace.viewer.layers
        self._bound: list[_Binding] = []
        self._layers.selection.events.active.connect(self._update)
        QApplication.instance().focusChanged.connect(self._update)

    def bind(self, dock: QWidget, actions: Mapping[str, Callable[[], object]]) -> None:
        for key, action in actions.items():
            shortcut = QShortcut(QKeySequence(key), dock)
            shortcut.setAutoRepeat(False)  # A key that is held must not decide slide after slide.
            # Where two widgets have a key, Qt offers it to each in turn as ambiguous.
            for signal in (shortcut.activated, shortcut.activatedAmbiguously):
                signal.connect(partial(self._press, key))
            self._bound.append((shortcut, key, dock, action))

    def _living(self) -> list[_Binding]:
        self._bound = [binding for binding in self._bound if isalive(binding[0])]
        return self._bound

    def _press(self, pressed: str) -> None:
        for _, key, dock, action in self._living():
            if key == pressed and in_front(dock):
                action()
                return

    def _update(self, *_: object) -> None:
        tool, focus = has_tools(self._layers.selection.active), QApplication.focusWidget()
        for shortcut, _key, dock, _action in self._living():
            shortcut.setEnabled(
                not tool or (isinstance(focus, QListView) and dock.isAncestorOf(focus))
            )
