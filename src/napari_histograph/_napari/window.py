"""A napari window with Histograph's widgets docked."""

import sys
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from napari_histograph.errors import SettingsError

WIDGETS = ("Slide", "Train", "Classify", "Review")
_ROOM_FOR_TWO_DOCKS = 1600


def view(slide: str | Path | None = None, *, model: str | Path | None = None) -> None:
    """Open the viewer on a slide, its result or a folder of results, until it is closed."""
    _require_qt()
    import napari
    from qtpy.QtCore import QTimer
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer(title="Histograph")
    # napari's own first size leaves little room for a slide between two docks.
    screen = QApplication.primaryScreen().availableGeometry().adjusted(20, 40, -20, -20)
    viewer.window.set_geometry(*screen.getRect())
    furnish(viewer, slide, model)
    QTimer.singleShot(0, viewer.reset_view)
    napari.run()


def furnish(viewer: Any, slide: str | Path | None, model: str | Path | None) -> dict[str, Any]:
    """Dock the widgets as tabs, and return them by name."""
    from napari_histograph._napari.io.opening import is_worklist
    from napari_histograph._napari.workspace import Workspace

    docked = {
        name: viewer.window.add_plugin_dock_widget("napari-histograph", name, tabify=True)
        for name in WIDGETS
    }
    for name, (dock, _) in docked.items():
        dock.setWindowTitle(name)  # With the plugin's name after it, a tab cannot be read.
    _arrange(docked["Review"][0])
    workspace = Workspace.of(viewer)
    reviewing = bool(slide and is_worklist(slide))
    if slide and reviewing:
        docked["Review"][1].batch.choose(Path(slide))
    elif slide:
        workspace.open(slide)
    if model:
        workspace.state.choose_model(Path(model))
    first = "Review" if reviewing else "Classify" if model or workspace.state.result else "Slide"
    docked[first][0].raise_()
    return {name: widget for name, (_, widget) in docked.items()}


def _arrange(last: Any) -> None:
    """On a laptop, napari's own two docks become tabs beside ours, so the slide has the window."""
    from qtpy.QtWidgets import QApplication, QDockWidget, QTabWidget

    window = last.parent()
    window.setTabPosition(window.dockWidgetArea(last), QTabWidget.TabPosition.North)
    if window.width() < _ROOM_FOR_TWO_DOCKS:
        for name, title in ("layer list", "Layers"), ("layer controls", "Tools"):
            if dock := window.findChild(QDockWidget, name):
                window.addDockWidget(window.dockWidgetArea(last), dock)
                window.tabifyDockWidget(last, last := dock)
                dock.setWindowTitle(title)
    QApplication.processEvents()  # Until the tabs are laid out, none can be raised.


def _require_qt() -> None:
    """Qt itself would end the process, with no word on what to install."""
    if not any(map(find_spec, ("PyQt6", "PySide6", "PyQt5"))):
        raise SettingsError("The viewer needs Qt. Install it with: pip install 'napari[pyqt6]'")
    if sys.platform == "linux" and not all(map(find_library, ("GL", "EGL", "xcb-cursor"))):
        raise SettingsError(
            "The viewer needs system libraries. On Debian or Ubuntu: sudo apt install "
            "libgl1 libegl1 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxkbcommon-x11-0"
        )
