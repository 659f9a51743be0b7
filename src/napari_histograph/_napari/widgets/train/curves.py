"""The training curves."""

from typing import Any

import pyqtgraph

from napari_histograph.progress import Epoch
from napari_histograph.rendering.colours import PATCHES, SUPPORTS, TISSUE

_CURVES = {
    "training_loss": ("training loss", PATCHES),
    "validation_loss": ("validation loss", SUPPORTS),
    "validation_f1": ("validation F1", TISSUE),
}
LEGEND = [(colour, label) for label, colour in _CURVES.values()]


class Curves(pyqtgraph.PlotWidget):
    def __init__(self) -> None:
        super().__init__(background=None, enableMenu=False)
        self.setFixedHeight(190)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setLabel("bottom", "epoch")
        self.getPlotItem().setContentsMargins(0, 0, 4, 6)
        self.setLimits(yMin=0)
        self.epochs: list[Epoch] = []
        self.lines = {
            name: self.plot(
                pen=pyqtgraph.mkPen(colour, width=2),
                antialias=True,
                symbol="o",
                symbolSize=4,
                symbolPen=None,
                symbolBrush=colour,
            )
            for name, (_, colour) in _CURVES.items()
        }

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # So that the dock goes on scrolling under the pointer.

    def restart(self) -> None:
        self.epochs = []
        self._draw()

    def add_epoch(self, epoch: Epoch) -> None:
        self.epochs.append(epoch)
        self._draw()

    def _draw(self) -> None:
        for name, line in self.lines.items():
            known = [epoch for epoch in self.epochs if getattr(epoch, name) is not None]
            line.setData([e.number for e in known], [getattr(e, name) for e in known])
        step = len(self.epochs) // 10 + 1
        self.getAxis("bottom").setTickSpacing(levels=[(step, 0)])
