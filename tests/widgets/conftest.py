import shutil
from functools import partial

import pytest
from qtpy.QtCore import QThreadPool
from window import Window

import napari_histograph as hg
from napari_histograph._napari.window import furnish


@pytest.fixture
def new_viewer(make_napari_viewer, npe2pm, tmp_path, monkeypatch):
    monkeypatch.setenv("HISTOGRAPH_DATA", str(tmp_path / "data"))
    for plugin in ("napari", "napari-histograph"):
        npe2pm.register(plugin)
    return partial(make_napari_viewer, show=True)


@pytest.fixture
def window(new_viewer, qtbot):
    """A real napari window with the widgets docked from the plugin's manifest."""
    viewer = new_viewer()
    viewer.window.resize(1200, 800)
    opened = Window(viewer, qtbot, **{k.lower(): v for k, v in furnish(viewer, None, None).items()})
    yield opened
    opened.settle()
    assert QThreadPool.globalInstance().waitForDone(60_000)


@pytest.fixture
def results(model, slide, cohort, tmp_path):
    """Of the biopsy and two small slides, all in a folder that can be moved."""
    (slides := tmp_path / "disk/slides").mkdir(parents=True)
    for path in (slide, *cohort.glob("*/p[01]/*")):
        shutil.copy(path, slides)
    hg.predict(model, slides, tmp_path / "a/b/c/results")
    return tmp_path / "a/b/c/results"
