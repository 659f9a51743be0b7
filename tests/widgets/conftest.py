import threading

import pytest
from window import Window

from napari_histograph._napari.window import furnish


@pytest.fixture
def window(make_napari_viewer, qtbot, npe2pm):
    """A real napari window with the widgets docked from the plugin's manifest."""
    for plugin in ("napari", "napari-histograph"):
        npe2pm.register(plugin)
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1400, 900)
    opened = Window(viewer, qtbot, **{k.lower(): v for k, v in furnish(viewer, None, None).items()})
    yield opened
    opened.settle()
    qtbot.waitUntil(
        lambda: not [t for t in threading.enumerate() if t.name.startswith("histograph")],
        timeout=30_000,
    )
