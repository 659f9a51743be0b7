"""Tells the state what the user paints on the tissue layer."""

from typing import Any

import numpy as np
from qtpy.QtCore import QObject
from superqt.utils import qdebounced

from napari_histograph._napari.layers.overlays import Overlays
from napari_histograph._napari.state.state import State
from napari_histograph.rendering.layers.layer import TISSUE

_PAUSE_MS = 200


class Brush(QObject):
    def __init__(self, state: State, overlays: Overlays) -> None:
        super().__init__(overlays)
        self._state, self._overlays = state, overlays
        self._settle = qdebounced(self._settled, _PAUSE_MS)
        overlays.added.connect(self._watch)
        state.leaving.connect(self.gather)
        state.rescaling.connect(self.gather)

    @property
    def in_hand(self) -> bool:
        layer = self._overlays.find(TISSUE) if self._state.shown == TISSUE else None
        return layer is not None and layer.mode != "pan_zoom"

    def gather(self, rescore: bool = False) -> bool:
        """Hand in the mask, and say so, if it is not the one that the patches were laid on."""
        result, layer = self._state.result, self._overlays.find(TISSUE)
        if not (result and layer) or np.array_equal(mask := layer.data != 0, result.tissue.mask):
            return False
        self._state.paint(mask, rescore)
        return True

    def _settled(self) -> None:
        self.gather(rescore=True)

    def _watch(self, layer: Any, key: str) -> None:
        if key == TISSUE:
            # Undo and redo announce themselves only by a redraw.
            layer.events.set_data.connect(self._settle)
            layer.events.paint.connect(self._settle)
            if (mask := self._state.resume_painting()) is not None:
                layer.data = mask.astype(np.uint8)
                self._settle()
