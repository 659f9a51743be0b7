"""Make the pictures in docs/images. It needs a display and the public sample data.

They show only the CC0 slide and drawn tissue.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import napari
from benchmarks.common import SHARED
from PIL import Image
from qtpy.QtTest import QTest

import napari_histograph as hg
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.patch_strip import NUMBER
from napari_histograph._napari.window import furnish

IMAGES = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs/images").resolve()


class Desk:
    """A window, and a patient hand."""

    def __init__(self):
        self.viewer = napari.Viewer(title="Histograph")
        self.viewer.window.resize(1400, 860)
        self.widgets = list(furnish(self.viewer, None, None).values())
        self.slide, self.train, self.classify, self.review = self.widgets

    def settle(self, seconds=0.5):
        end = time.monotonic() + seconds
        parts = [bar for widget in self.widgets for bar in widget.findChildren(JobBar)]
        parts += [self.slide.workspace, self.review.queue]
        while time.monotonic() < end or any(part.busy for part in parts):
            QTest.qWait(10)

    def press(self, button):
        next(widget for widget in self.widgets if widget.isAncestorOf(button)).parent().raise_()
        button.click()
        self.settle()

    def learn(self, folder):
        self.train.cohort.folder.line_edit.value = folder
        self.settle(1)
        self.press(self.train.train_button)

    def shoot(self, name, widget):
        widget.parent().raise_()
        self.settle()
        picture = Image.fromarray(self.viewer.window.screenshot(flash=False)).convert("RGB")
        picture.save(IMAGES / f"{name}.jpg", quality=80)


def follow_the_tutorial(desk):
    slide, train, classify, review = desk.widgets
    _, voted = hg.demo("tutorial")
    slide.workspace.open("tutorial/synthetic-slide.ome.tif")
    desk.press(slide.tissue_button)
    desk.shoot("tissue", slide)
    desk.learn("tutorial/synthetic-cohort")
    desk.shoot("train", train)
    desk.press(train.evaluate_button)
    train.evaluation.matrix.cellClicked.emit(1, 1)
    desk.shoot("evaluate", train)
    slide.workspace.open("tutorial/synthetic-slide.ome.tif")
    desk.press(classify.classify_button)
    desk.press(classify.evidence.top_button)
    desk.shoot("evidence", classify)

    review.batch.slides.line_edit.value = "tutorial/synthetic-cohort"
    desk.press(review.batch.start_button)
    desk.press(review.accept_button)
    while review.workspace.state.result.call.prediction != "tumour":
        desk.press(review.accept_button)
    desk.press(review.exporting.toggleButton())
    review.export.folder.line_edit.value = "tutorial/exported"
    desk.press(review.export.all_button)
    desk.shoot("review", review)

    slide.workspace.open(voted.result)
    slide.workspace.state.choose_model(voted.model)
    desk.shoot("votes", classify)


def show_real_tissue(desk):
    """A breast model, whose own images are never shown, finds the clusters of the skin slide."""
    slide, train, classify, _ = desk.widgets
    slide.workspace.open(SHARED / "data/slides/cmu-1-small-region.svs")
    desk.press(slide.graph_button)
    desk.shoot("graph", slide)
    Path("breast").symlink_to(SHARED / "data/ucsb")
    train.cohort.folder.line_edit.value, train.cohort.slide_mpp.value = "breast", 0.5
    train.cohort.patients.value = "File name, up to the first _"
    desk.learn("breast")
    desk.press(classify.classify_button)
    classify.evidence.shown.setCurrentText("Clusters, level 1")
    classify.evidence.gallery.pick(classify.evidence.gallery.clusters.item(0).data(NUMBER))
    desk.shoot("clusters", classify)


def main():
    desk = Desk()
    follow_the_tutorial(desk)
    show_real_tissue(desk)
    desk.viewer.close()


if __name__ == "__main__":
    IMAGES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
