"""Drive a real window as a user does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from qtpy.QtCore import QPoint, Qt

from napari_histograph._napari.jobs import JobBar


@dataclass
class Window:
    viewer: Any
    qtbot: Any
    slide: Any
    train: Any
    classify: Any

    @property
    def result(self):
        return self.slide.workspace.result

    def shown(self):
        return {layer.name for layer in list(self.viewer.layers)[1:] if layer.visible}

    def drop(self, path, plugin="napari-histograph"):
        self.viewer.open(str(path), plugin=plugin)
        self.settle()

    def click(self, button, wait=True):
        dock = next(d for d in (self.slide, self.train, self.classify) if d.isAncestorOf(button))
        dock.parent().raise_()
        assert button.isVisible()
        assert button.isEnabled()
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
        if wait:
            self.settle()

    def settle(self, pause=30):
        self.qtbot.wait(pause)
        docks = self.slide, self.train, self.classify
        bars = [bar for dock in docks for bar in dock.findChildren(JobBar)]
        bars.append(self.slide.workspace)
        self.qtbot.waitUntil(lambda: not any(bar.busy for bar in bars), timeout=300_000)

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
        self.settle(400)

    def colour_at(self, x, y):
        point = self.on_canvas(x, y)[1]
        picture = self.viewer.screenshot(flash=False)
        return picture[point.y() - 4 : point.y() + 4, point.x() - 4 : point.x() + 4, :3].mean(
            (0, 1)
        )
