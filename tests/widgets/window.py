"""Drive a real window as a user does."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication, QFileDialog
from superqt.utils._throttler import GenericSignalThrottler

from napari_histograph._napari.state.runner import Runner
from napari_histograph._napari.widgets.common.parts import Folding


def answer_dialog(monkeypatch, path):
    for dialog in ("getOpenFileName", "getSaveFileName"):
        monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))


@dataclass
class Window:
    viewer: Any
    qtbot: Any
    slide: Any
    train: Any
    classify: Any
    review: Any

    @property
    def result(self):
        return self.slide.workspace.state.result

    @property
    def docks(self):
        return self.slide, self.train, self.classify, self.review

    def shown(self):
        return {layer.name for layer in list(self.viewer.layers)[1:] if layer.visible}

    def drop(self, path, plugin="napari-histograph"):
        self.viewer.open(str(path), plugin=plugin)
        self.settle()

    def click(self, button, wait=True):
        dock = next(d for d in self.docks if d.isAncestorOf(button))
        dock.parent().raise_()
        for folding in dock.findChildren(Folding):
            if folding.isAncestorOf(button):
                folding.set_open(True)
        assert button.isVisible()
        assert button.isEnabled()
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
        if wait:
            self.settle()

    def settle(self):
        """Until no job runs and nothing that was put off is still to come."""
        owners = (*self.docks, self.slide.workspace)

        def idle():
            QApplication.processEvents()
            return not any(
                part.busy if isinstance(part, Runner) else part._hasPendingEmission
                for owner in owners
                for part in owner.findChildren((Runner, GenericSignalThrottler))
            )

        self.qtbot.waitUntil(idle, timeout=300_000)

    def reviewing(self, results):
        self.review.parent().raise_()
        self.viewer.window._qt_window.activateWindow()
        self.review.batch.results.value = results
        self.settle()
        return self.review

    def choose(self, name):
        """Click on a slide in Review's list."""
        worklist = self.review.worklist
        index = worklist.model().index([item.folder.name for item in worklist.items].index(name))
        worklist.scrollTo(index)
        place = worklist.visualRect(index).center()
        self.qtbot.mouseClick(worklist.viewport(), Qt.MouseButton.LeftButton, pos=place)
        self.settle()

    def press(self, keys):
        """To whatever has the focus, as a keyboard does."""
        self.qtbot.waitUntil(lambda: QApplication.focusWidget() is not None)
        self.qtbot.keyClick(QApplication.focusWidget(), keys)
        self.settle()

    def drag(self, *points):
        canvas, path = self.on_canvas(*points[0])[0], [self.on_canvas(*p)[1] for p in points]
        self.qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=path[0])
        for start, end in pairwise(path):
            for point in ((start + end) / 2, end):
                self.qtbot.wait(60)
                self.qtbot.mouseMove(canvas, point)
        self.qtbot.wait(60)
        self.qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=path[-1])

    def classified(self, slide, model):
        self.drop(slide)
        self.classify.model.value = model
        self.click(self.classify.classify_button)
        return self.result

    def on_canvas(self, x, y):
        """Where a level-0 position is on the screen."""
        canvas, camera = self.viewer.window._qt_viewer.canvas.native, self.viewer.scene.camera
        offset = np.array([x, y]) * (self.result.slide.mpp or 1) - camera.center[:0:-1]
        return canvas, canvas.rect().center() + QPoint(*(offset * camera.zoom).astype(int).tolist())

    def click_slide(self, x, y):
        canvas, point = self.on_canvas(x, y)
        self.qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=point)
        self.settle()

    def colour_at(self, x, y):
        point = self.on_canvas(x, y)[1]
        picture = self.viewer.screenshot(flash=False)
        return picture[point.y() - 4 : point.y() + 4, point.x() - 4 : point.x() + 4, :3].mean(
            (0, 1)
        )
