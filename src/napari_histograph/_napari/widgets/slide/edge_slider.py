"""The slider that moves the edge threshold of the graph on view."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSlider, QWidget
from superqt.utils import qdebounced

from napari_histograph._napari.layers.graph import MOST_DRAWN
from napari_histograph._napari.state.state import State
from napari_histograph._napari.widgets.common.parts import Legend, TextLabel, lay_out
from napari_histograph.rendering.layers.graph import LEGEND

_STEPS, _PAUSE_MS, _SAMPLED_EDGES = 100, 60, 100_000


class EdgeSlider(QWidget):
    """Its travel is in percentiles of the candidate edges, so that every step changes the view."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.caption, legend = TextLabel(), Legend()
        self.slider.setRange(0, _STEPS)
        self.slider.setToolTip("Join patches whose features are at most this far apart.")
        legend.show_entries(LEGEND)
        lay_out(self, self.caption, self.slider, legend)
        self._stops = np.zeros(_STEPS + 1)
        self._settle = qdebounced(self._move, _PAUSE_MS)
        self.slider.valueChanged.connect(self._settle)

    def refresh(self) -> None:
        graph = self.state.result.graph if self.state.result else None
        self.setVisible(graph is not None)
        if graph is None:
            return
        sample = graph.distances[:: len(graph.distances) // _SAMPLED_EDGES + 1]
        lengths = sample[sample > 0]
        self.slider.setEnabled(len(lengths) > 0)
        if len(lengths):
            self._stops[1:] = np.quantile(lengths, np.linspace(0, 1, _STEPS + 1)[1:])
        self.slider.setValue(int(np.searchsorted(self._stops, graph.threshold, "right")) - 1)
        self._settle.cancel()
        self._describe()

    def _move(self) -> None:
        self.state.move_threshold(float(self._stops[self.slider.value()]))
        self._describe()

    def _describe(self) -> None:
        if self.state.result and (graph := self.state.result.graph):
            count = np.count_nonzero(graph.joined)
            sampled = ". Zoom in to see them all" if count > MOST_DRAWN else ""
            self.caption.setText(f"Edge threshold {graph.threshold:.3g}: {count:,} edges{sampled}")
