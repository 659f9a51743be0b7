"""Make the pictures in docs/images. It needs a display and the public sample data.

They show only the CC0 slide and drawn tissue.
"""

import contextlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from benchmarks.common import SHARED
from PIL import Image
from qtpy.QtWidgets import QApplication

import napari_histograph as hg
from napari_histograph._napari.jobs import JobBar
from napari_histograph._napari.window import furnish
from napari_histograph.imaging.synthetic import draw_field, write_pyramid

IMAGES = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs/images").resolve()


def main():
    viewer = napari.Viewer(title="Histograph")
    viewer.window.resize(1400, 860)
    widgets = furnish(viewer, SHARED / "data/slides/cmu-1-small-region.svs", None)
    slide, train, classify, review = widgets.values()

    def settle(seconds=0.5):
        end = time.monotonic() + seconds
        bars = [bar for widget in widgets.values() for bar in widget.findChildren(JobBar)]
        while time.monotonic() < end or any(
            bar.busy for bar in [*bars, slide.workspace, review.queue]
        ):
            QApplication.processEvents()
            time.sleep(0.01)

    def press(button):
        button.click()
        settle()

    def shoot(name, widget):
        widget.parent().raise_()
        settle()
        picture = Image.fromarray(viewer.window.screenshot(flash=False)).convert("RGB")
        picture.save(IMAGES / f"{name}.jpg", quality=85)

    press(slide.graph_button)
    shoot("graph", slide)

    Path("breast").symlink_to(SHARED / "data/ucsb")
    train.folder.line_edit.value, train.slide_mpp.value = "breast", "0.5"
    train.patients.value = "File name, up to the first _"
    settle(1)
    press(train.train_button)
    shoot("train", train)
    press(classify.classify_button)
    classify.evidence.shown.setCurrentText("Clusters, level 1")
    classify.evidence.gallery.pick(classify.evidence.gallery.clusters.item(0).data(256))
    shoot("clusters", classify)

    for done, name in zip(hg.demo("demo"), ("evidence", "votes"), strict=True):
        slide.workspace.open(done.result)
        slide.workspace.choose_model(done.model)
        shoot(name, classify)
    for number in range(6):
        pixels = draw_field(1120, number % 2 == 1, np.random.default_rng(100 + number))
        write_pyramid(pixels, Path(f"new/synthetic-{number}.ome.tif"))
    shutil.copy("demo/synthetic-slide.ome.tif", "new")
    review.batch.slides.line_edit.value = "new"
    review.batch.model.line_edit.value = "demo/diffpool/model"
    review.parent().raise_()
    press(review.batch.start_button)
    while review.workspace.result.slide.path.name != "synthetic-slide.ome.tif":
        press(review.accept_button)
    press(review.evidence.top_button)
    review.verticalScrollBar().setValue(0)
    shoot("review", review)
    viewer.close()


if __name__ == "__main__":
    IMAGES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
