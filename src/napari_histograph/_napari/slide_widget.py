"""The Slide widget: size and pixel size, tissue, patches and the graph."""

from typing import TYPE_CHECKING, Any

from napari_histograph._napari.annotations_panel import AnnotationsPanel
from napari_histograph._napari.edge_slider import EdgeSlider
from napari_histograph._napari.forms import Advanced, form
from napari_histograph._napari.opening import ask_for_slide
from napari_histograph._napari.parts import Legend, TextLabel, button
from napari_histograph._napari.slide_dock import SlideDock, imported_late
from napari_histograph._napari.tools import Brushes
from napari_histograph.exports.legends import FIXED
from napari_histograph.exports.names import PATCHES, TISSUE
from napari_histograph.result import Result

if TYPE_CHECKING:
    import napari


class SlideWidget(SlideDock):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        self.header, self.summary, self.legend = TextLabel(), TextLabel(), Legend()
        self.open_button = button("Open a slide…", self._choose_slide)
        self.tissue_button = button("Find tissue", self.find_tissue)
        self.graph_button = button("Extract features and build graph", self._build_graph)
        self.brushes = Brushes(self.workspace, self.reset_painting)
        self.annotations = AnnotationsPanel(self.workspace)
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
            self.annotations,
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
        self.edges.refresh()

    def _choose_slide(self) -> None:
        if path := ask_for_slide(self, "Open a slide"):
            self.jobs.attempt(lambda: self.workspace.open(path))

    def _build_graph(self) -> None:
        self.analyse(imported_late("patch_graph"), **self._survey_options())

    def _survey_options(self) -> dict[str, Any]:
        return self.advanced.options()


def _describe(result: Result) -> str:
    share, slide = result.tissue.mask.mean(), result.slide
    if not share:
        return "No tissue was found. If some was missed, paint it in."
    area = (
        f"{share * slide.width * slide.height * slide.mpp**2 / 1e6:,.2f} mm², " if slide.mpp else ""
    )
    parts = f"Tiles: {len(result.tiling):,}" if result.tiling else f"Patches: {len(result.grid):,}"
    call = f" Call: {result.call.summary()}." if result.call else ""
    return f"Tissue: {area}{share:.0%} of the slide. {parts}.{call}"
