"""A small map of the slide, with the view and the strongest regions on it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QWidget

from napari_histograph._napari.layers.placement import in_view
from napari_histograph._napari.state.runner import Runner
from napari_histograph._napari.widgets.common.patch_strip import pixmap
from napari_histograph._napari.workspace import Workspace
from napari_histograph.rendering import colours

_WIDTH, _HEIGHT, _DOT = 150, 104, 3.5


class Overview(QWidget):
    """A click or a drag moves the view there."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setFixedSize(_WIDTH, _HEIGHT)
        self.workspace, self.state, self._reading = workspace, workspace.state, Runner(self)
        self._picture: QPixmap | None = None
        self._of: object = None
        self.marks: NDArray[np.float64] = np.empty((0, 2))
        workspace.view.moved.connect(self.update)

    def mark(self, marks: NDArray[np.float64]) -> None:
        self.marks = marks
        self.update()

    def _take(self, pixels: Any) -> None:
        self._picture = pixmap(pixels)
        self.update()

    def _scale(self) -> float:
        info = self.state.require_document().info
        return min(_WIDTH / info.width, _HEIGHT / info.height)

    def paintEvent(self, _: object) -> None:
        if (document := self.state.document) is None:
            return
        if document.info is not self._of:  # Only now: a map under another tab needs no picture.
            self._of, self._picture = document.info, None
            self._reading.start(lambda _: document.slide.thumbnail(2 * _WIDTH), self._take)
        if self._picture is None:
            return
        painter, scale, info = QPainter(self), self._scale(), document.info
        painter.setRenderHints(
            QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
        )
        whole = QRectF(0, 0, info.width * scale, info.height * scale)
        painter.drawPixmap(whole, self._picture, QRectF(self._picture.rect()))
        painter.setPen(QPen(QColor("black"), 0.7))
        painter.setBrush(QColor(*colours.SUPPORTS))
        for x, y in (self.marks * scale).tolist():
            painter.drawEllipse(QPointF(x, y), _DOT, _DOT)
        painter.setPen(QPen(QColor(*colours.OPPOSES), 2))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        view = QRectF(*(scale * side for side in in_view(self.workspace.viewer, info)))
        painter.drawRect(view.adjusted(-1, -1, 1, 1) & whole)

    def mousePressEvent(self, event: Any) -> None:
        if self.state.document:
            self.workspace.view.centre_on(
                event.pos().x() / self._scale(), event.pos().y() / self._scale()
            )

    mouseMoveEvent = mousePressEvent
