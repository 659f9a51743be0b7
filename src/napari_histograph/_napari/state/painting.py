"""The tissue mask as the user paints it, and the patches that follow."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_histograph._napari.layers import data as layers
from napari_histograph._napari.layers.data import Document
from napari_histograph._napari.layers.overlays import Overlays
from napari_histograph._napari.layers.placement import LayerData
from napari_histograph._napari.state.runner import Runner, log_failure
from napari_histograph._napari.widgets.common.parts import pause
from napari_histograph.features.preprocessing import repaint
from napari_histograph.rendering.names import REGION, TISSUE
from napari_histograph.slides.tissue.detection import Mask, Tissue

_PAUSE_MS = 200


class Painting(QObject):
    """
    Signals:
        outdated: the mask has changed, so work in hand is stale.
        followed: the document's result has the new mask and its patches, and no call.
        repainted: the call needs bringing up to date. It carries a list, for offers to do that.
    """

    outdated = Signal()
    followed = Signal()
    repainted = Signal(object)

    def __init__(self, owner: QObject, overlays: Overlays) -> None:
        super().__init__(owner)
        self._overlays, self.patching = overlays, Runner(self)
        # By fingerprint, so that the user's painting is still there on coming back to a slide.
        self._tissues: dict[str, Tissue] = {}
        # By result folder: painting that was left before its call came, and so was not saved.
        self._unsaved: dict[Path | None, Mask] = {}
        self._settle = pause(self, self.catch_up)
        self.patching.failed.connect(log_failure)
        overlays.added.connect(self._watch)

    @property
    def brush_in_hand(self) -> bool:
        layer = self._overlays.find(TISSUE) if self._overlays.shown == TISSUE else None
        return layer is not None and layer.mode != "pan_zoom"

    def tissue_of(self, document: Document) -> Tissue | None:
        """None unless it was painted."""
        return self._tissues.get(document.info.fingerprint)

    def forget(self, document: Document) -> None:
        self._tissues.pop(document.info.fingerprint, None)

    def resume(self, document: Document) -> None:
        """The mask of a result that was reopened replaces one remembered."""
        if result := document.result:
            self.forget(document)
            if result.tissue.repainted:
                self._tissues[document.info.fingerprint] = result.tissue

    def set_aside(self, document: Document) -> None:
        """For a document that is closing."""
        if document.folder and document.awaits_call and document.result:
            self._unsaved[document.folder] = document.result.tissue.mask

    def replace_mask(self, mask: Mask) -> None:
        if layer := self._overlays.find(TISSUE):
            layer.data = mask.astype(np.uint8)
            self.catch_up()

    def catch_up(self) -> bool:
        """Follow the mask, and have the call follow it too."""
        if followed := self.follow():
            offers: list[Callable[[], None]] = []
            self.repainted.emit(offers)
            for rescore in offers[:1]:
                rescore()
        return followed

    def follow(self) -> bool:
        """Lay the patches again, and say so, if the mask is not the one that they were laid on."""
        overlays = self._overlays
        document, layer = overlays.document, overlays.find(TISSUE)
        if not (document and document.result and layer):
            return False
        if np.array_equal(mask := layer.data != 0, document.result.tissue.mask):
            return False
        self.outdated.emit()
        document.result = result = repaint(document.result, mask)
        self._tissues[result.slide.fingerprint] = result.tissue
        overlays.show_only(TISSUE)

        def redraw(following: dict[str, LayerData]) -> None:
            overlays.keep_only(TISSUE, REGION, *following)
            overlays.put(following)

        self.patching.start(lambda _: layers.following_mask(result), redraw)
        self.followed.emit()
        return True

    def _watch(self, layer: Any, role: str) -> None:
        if role == TISSUE:
            # Undo and redo announce themselves only by a redraw.
            layer.events.set_data.connect(self._painted)
            layer.events.paint.connect(self._painted)
            folder = self._overlays.require_document().folder
            if (mask := self._unsaved.pop(folder, None)) is not None:
                layer.data = mask.astype(np.uint8)
                self._painted(None)

    def _painted(self, _: object) -> None:
        self._settle.start(_PAUSE_MS)
