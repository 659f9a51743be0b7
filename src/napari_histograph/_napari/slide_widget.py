"""The Slide widget: size and pixel size, tissue, patches and the graph."""

from typing import TYPE_CHECKING

from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QWidget

from napari_histograph._napari.edge_slider import EdgeSlider
from napari_histograph._napari.forms import Advanced, form
from napari_histograph._napari.parts import Legend, TextLabel, button
from napari_histograph._napari.slide_dock import SlideDock
from napari_histograph.exports.legends import FIXED
from napari_histograph.exports.names import PATCHES, TISSUE
from napari_histograph.files.discovery import READABLE
from napari_histograph.result import Result

if TYPE_CHECKING:
    import napari


class SlideWidget(SlideDock):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        self.header, self.summary, self.legend = TextLabel(), TextLabel(), Legend()
        self.open_button = button("Open a slide…", self._choose_slide)
        self.tissue_button = button("Find tissue", lambda: self._run("find_patches"))
        self.graph_button = button(
            "Extract features and build graph", lambda: self._run("patch_graph")
        )
        self.paint_button = button("Paint in", lambda: self._take_brush("paint"))
        self.erase_button = button("Paint out", lambda: self._take_brush("erase"))
        self.reset_button = button("Undo all painting", self._reset)
        self.brushes = QWidget()
        row = QHBoxLayout(self.brushes)
        row.setContentsMargins(0, 0, 0, 0)
        for brush in (self.paint_button, self.erase_button, self.reset_button):
            row.addWidget(brush)
        self.edges = EdgeSlider(self.workspace)
        self.advanced = Advanced(
            *("mpp", "patch_size", "overlap", "min_tissue", "background"),
            *("stain", "encoder", "graph", "device", "weights"),
        )
        self._form = form(self.slide_mpp)
        self.fill(
            self.open_button,
            self.header,
            self._form.native,
            self.tissue_button,
            self.summary,
            self.legend,
            self.brushes,
            self.graph_button,
            self.edges,
            self.jobs,
            self.advanced,
        )
        self.refresh()

    def refresh(self) -> None:
        super().refresh()
        document, result = self.workspace.document, self.workspace.result
        self.header.setText(
            f"{document.info.path.name}\n{document.info.summary()}"
            if document
            else "Drop a slide or a photograph on the window."
        )
        self.summary.setText(_describe(result) if result else "")
        self.legend.show_entries(FIXED[TISSUE] + FIXED[PATCHES] if result else [])
        self.brushes.setVisible(result is not None)
        self.reset_button.setEnabled(result is not None and result.tissue.repainted)
        self.edges.refresh()

    def _choose_slide(self) -> None:
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in READABLE)
        path, _ = QFileDialog.getOpenFileName(self, "Open a slide", "", f"Slides ({patterns})")
        if path:
            self.attempt(lambda: self.workspace.open(path))

    def _run(self, workflow: str) -> None:
        self.analyse(workflow, **self.advanced.options())

    def _reset(self) -> None:
        self.workspace.forget_painting()
        self._run("find_patches")

    def _take_brush(self, mode: str) -> None:
        if layer := self.workspace.layer(TISSUE):
            self.workspace.show_only(TISSUE)
            self.workspace.viewer.layers.selection.active = layer
            layer.brush_size = max(layer.data.shape) // 20 + 1
            layer.mode = mode


def _describe(result: Result) -> str:
    share, slide = result.tissue.mask.mean(), result.slide
    if not share:
        return "No tissue was found. If some was missed, paint it in."
    area = (
        f"{share * slide.width * slide.height * slide.mpp**2 / 1e6:,.2f} mm², " if slide.mpp else ""
    )
    parts = f"Tiles: {len(result.tiling):,}" if result.tiling else f"Patches: {len(result.grid):,}"
    return f"Tissue: {area}{share:.0%} of the slide. {parts}."
