"""The user's layers, their outlines and their process are left as they were."""

import gc
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
from drawings import field, write_photo, write_tiff
from napari.layers._layer_actions import _duplicate_layer

import napari_histograph as hg
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.window import furnish
from napari_histograph._napari.workspace import Workspace

pytestmark = pytest.mark.slow

SQUARE = np.array([[20, 20], [20, 60], [60, 60], [60, 20]])


def state(layer):
    seen = np.array(layer.data)
    return layer.name, seen.dtype, seen.tobytes(), list(layer.scale), layer.visible, layer.metadata


def outlines(viewer):
    return [(a.group, a.shape.bounds) for a in Workspace.of(viewer).state.document.annotations]


def test_no_widget_and_no_slide_removes_or_changes_the_users_layers(
    new_viewer, qtbot, slide, tmp_path
):
    viewer = new_viewer()
    pictures = [write_tiff(tmp_path / "deep.tif", field()[..., 0].astype(np.uint16) * 200)]
    pictures += [write_photo(tmp_path / f"{n}.png", field(seed=n)) for n in range(2)]
    for path in pictures:
        viewer.open(str(path), plugin="napari")
    viewer.add_shapes([SQUARE], name="mine")
    own = list(viewer.layers)
    before = [state(layer) for layer in own]
    docks = furnish(viewer, None, None)
    qtbot.wait(50)
    assert list(viewer.layers) == own

    space = Workspace.of(viewer)
    docks["Slide"].find_tissue()
    qtbot.waitUntil(lambda: space.state.result is not None and not space.busy, timeout=30_000)
    assert space.state.result.slide.path == pictures[-1]
    viewer.layers.selection.active = viewer.layers["Tissue"]
    _duplicate_layer(viewer.layers)
    space.open(slide)
    qtbot.wait(50)
    names = [layer.name for layer in viewer.layers]
    assert names == ["deep", "0", "1", "biopsy.ome.tif", "Tissue copy", "mine"]
    assert ([state(layer) for layer in own], outlines(viewer)) == (before, [])


def test_shapes_drawn_in_review_stay_on_their_layer_and_are_saved_with_their_slide_alone(
    window, results
):
    window.reviewing(results)
    window.choose("p0_a")
    layer = window.viewer.add_shapes([SQUARE], name="mine", units="µm")
    window.choose("p1_a")
    layer.add_rectangles(SQUARE + 100)
    window.choose("p0_a")
    assert (layer in window.viewer.layers, len(layer.data), layer.metadata) == (True, 2, {})
    saved = [hg.reopen(results / name).review.annotations for name in ("p0_a", "p1_a")]
    assert [[a.shape.bounds for a in found] for found in saved] == [
        [(40, 40, 120, 120)],
        [(240, 240, 320, 320)],
    ]


@pytest.mark.parametrize("widgets", [True, False])
def test_outlines_on_any_slide_outlive_a_sudden_quit_a_move_and_the_cache(
    new_viewer, qtbot, tmp_path, empty_cache, widgets
):
    path, viewer = write_tiff(tmp_path / "a.tif", field(), 0.5), new_viewer()
    if widgets:
        furnish(viewer, None, None)
    viewer.open(str(path), plugin="napari-histograph")
    gc.collect()
    qtbot.wait(50)
    if widgets:
        Workspace.of(viewer).drawings.layer_for("fold").add_rectangles(SQUARE * 2)
    else:
        viewer.add_shapes([SQUARE], name="fold", units="µm")
    viewer.layers.clear()  # As napari does on closing.
    hg.cache(clear=True)

    viewer = new_viewer()
    viewer.open(str(path.rename(tmp_path / "b.tif")), plugin="napari-histograph")
    qtbot.wait(50)
    assert outlines(viewer) == [("fold", (40, 40, 120, 120))]
    assert [layer.name for layer in viewer.layers] == ["b.tif", "Annotations: fold"]


def test_an_outline_keeps_its_place_when_a_photograph_is_given_a_pixel_size(window, tmp_path):
    window.drop(write_photo(tmp_path / "a.png", field()))
    layer = window.viewer.add_shapes([SQUARE], name="mine")
    window.slide.workspace.state.give_mpp(0.25)
    window.slide.workspace.drawings.gather()
    assert (outlines(window.viewer), list(layer.scale)) == ([("mine", (20, 20, 60, 60))], [1, 1])


def test_jobs_run_side_by_side_and_leave_the_garbage_collector_and_warnings_alone(window):
    def host():
        return gc.get_freeze_count(), list(warnings.filters)

    before, during = host(), []
    bars = window.train.findChildren(JobBar) + window.classify.findChildren(JobBar)
    together = threading.Barrier(len(bars), lambda: during.append(host()))
    for bar in bars:
        bar.start(lambda _: together.wait(30), lambda _: None)
    window.settle()
    assert during == [before]


def test_closing_a_slide_leaves_frozen_only_what_the_host_froze(window, slide):
    window.drop(slide)
    window.drop(slide)
    assert gc.get_freeze_count() < 1000
    gc.freeze()
    try:
        window.drop(slide)
        assert gc.get_freeze_count() > 100_000
    finally:
        gc.unfreeze()


AFTER_A_WINDOW = """
import sys, time, napari, napari_histograph as hg
from qtpy.QtWidgets import QApplication
from napari_histograph._napari.state.runner import Runner
from napari_histograph._napari.window import furnish

def endless(progress):
    try:
        while True:
            progress.report("Working", 0.5)
            time.sleep(0.01)
    finally:
        print("stopped")

viewer = napari.Viewer()
viewer.screenshot(flash=False)
print(len(hg.patch_graph(sys.argv[1]).grid), sys.modules.get("triton", 1) is None)
jobs = furnish(viewer, None, None)["Train"].jobs
jobs.runner.stepped.connect(QApplication.quit)
jobs.start(endless, print)
napari.run()
runner = Runner(None)  # A script can also end with a job in hand.
runner.start(endless, print)
"""


def test_torch_loads_after_a_window_is_drawn_and_a_quit_stops_a_job_cleanly(tmp_path):
    path = write_tiff(tmp_path / "a.tif", field(224), 0.5)
    done = subprocess.run(
        [sys.executable, "-c", AFTER_A_WINDOW, path], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout.split()) == (0, ["1", "False", "stopped", "stopped"])
    assert "Traceback" not in done.stderr
