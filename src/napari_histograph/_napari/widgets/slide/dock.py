"""The Slide widget: size and pixel size, tissue, patches and the graph."""

from typing import Any

import napari_histograph as api
from napari_histograph._napari.widgets.common.annotations_panel import AnnotationsPanel
from napari_histograph._napari.widgets.common.forms import Advanced, form
from napari_histograph._napari.widgets.common.parts import Legend, TextLabel, button
from napari_histograph._napari.widgets.common.slide_dock import SlideDock
from napari_histograph._napari.widgets.common.tools import Brushes
from napari_histograph._napari.widgets.slide.edge_slider import EdgeSlider
from napari_histograph.rendering.layers import layers_of
from napari_histograph.rendering.layers.layer import PATCHES, TISSUE
from napari_histograph.rendering.layers.tissue import left_out
from napari_histograph.results.result import Result

_WELCOME = (
    "New here? Train learns from a folder of labelled slides. Classify then calls one slide, and "
    "Review a whole folder. To try it with no data: File > Open Sample > Histograph."
)


class SlideWidget(SlideDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.summary, self.legend = TextLabel(), Legend()
        self.tissue_button = button("Find tissue", self.find_tissue)
        self.graph_button = button("Extract features and build graph", self._build_graph)
        self.brushes = Brushes(self.workspace, self.reset_painting)
        self.annotations = AnnotationsPanel(self.workspace)
        self.edges = EdgeSlider(self.state)
        self.advanced = Advanced(
            *("mpp", "patch_size", "overlap", "min_tissue", "background"),
            *("stain", "encoder", "graph", "device", "weights"),
        )
        self._form, self._welcome = form(self.slide_mpp), TextLabel()
        self.fill(
            *(self.open_button, self.header, self._welcome, self._form.native),
            *(self.tissue_button, self.summary, self.legend, self.brushes),
            *(self.graph_button, self.edges, self.jobs, self.annotations, self.advanced),
        )
        self.refresh()

    def refresh(self) -> None:
        super().refresh()
        result = self.state.result
        self.summary.setText(_describe(result) if result else "")
        layers = layers_of(result) if result else {}
        found = [layers[key] for key in (TISSUE, PATCHES) if key in layers]
        self.legend.show_entries(entry for layer in found for entry in layer.legend())
        opened = bool(self.state.document or self.workspace.picture_in_view)
        self._welcome.setText("" if opened else _WELCOME)
        for part in (self.tissue_button, self.graph_button, self.annotations, self.advanced):
            part.setVisible(opened)
        self.brushes.setVisible(result is not None)
        self.edges.refresh()

    def find_tissue(self) -> None:
        self.analyse(api.find_patches, previewed=False, **self.advanced.options())

    def _build_graph(self) -> None:
        self.analyse(lambda **given: api.patch_graph(**given), **self.advanced.options())


def _describe(result: Result) -> str:
    share, slide = result.tissue.mask.mean(), result.slide
    why = ", ".join(why for _, why in left_out(result).values())
    omitted = f" Left out: {why}. Paint in what should count." if why else ""
    if not share:
        return f"No tissue was found.{omitted or ' If some was missed, paint it in.'}"
    area = (
        f"{share * slide.width * slide.height * slide.mpp**2 / 1e6:,.2f} mm², " if slide.mpp else ""
    )
    parts = f"{result.parts.noun.title()}: {len(result.parts):,}"
    call = f" Call: {result.call.summary()}." if result.call else ""
    tissue = f"Tissue: {area}{share:.0%} of the slide. " if slide.positioned else ""
    return f"{tissue}{parts}.{call}{omitted}"
