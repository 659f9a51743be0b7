"""A call, and the ways to look into it. Classify and Review each have one."""

from qtpy.QtWidgets import QComboBox, QWidget
from superqt.utils import signals_blocked

from napari_histograph._napari.widgets.common import parts
from napari_histograph._napari.widgets.common.call_panel import CallPanel
from napari_histograph._napari.widgets.common.gallery import Gallery
from napari_histograph._napari.widgets.common.keys import Keys
from napari_histograph._napari.widgets.common.overview import Overview
from napari_histograph._napari.widgets.common.parts import TextLabel, button, row
from napari_histograph._napari.widgets.common.votes_panel import VotesPanel
from napari_histograph._napari.workspace import Workspace
from napari_histograph.rendering.layers import choices, layers_of
from napari_histograph.rendering.layers.evidence import Clusters
from napari_histograph.rendering.layers.layer import PATCHES, TISSUE, GradedMap, Layer
from napari_histograph.results import findings
from napari_histograph.results.parts import EVIDENCE_SHARE
from napari_histograph.slides.slide import NO_POSITIONS


class EvidencePanel(QWidget):
    def __init__(self, workspace: Workspace, dock: QWidget) -> None:
        super().__init__()
        self.workspace, self.state, self._dock = workspace, workspace.state, dock
        self.call_panel, self.second, self.legend = CallPanel(), TextLabel(), parts.Legend()
        self.shown, self.overview, self.place = QComboBox(), Overview(workspace), TextLabel()
        self.shown.setToolTip("What is drawn. S shows the slide alone, and goes back.")
        self.gallery, self.votes_panel = Gallery(workspace), VotesPanel(workspace)
        self.back_button = button("◀", lambda: self._jump(-1), "The region before (Shift+R).")
        self.next_button = button("▶", lambda: self._jump(1), "The next strongest region (R).")
        self.top_button = button("Top patches", lambda: self.gallery.show_strongest(self._label()))
        jumps = row(self.back_button, self.next_button, self.top_button)
        beside = row(self.overview, parts.column(self.shown, self.legend, self.place, jumps))
        self.unplaced = TextLabel()
        said = self.call_panel, self.second, self.unplaced
        parts.lay_out(self, *said, beside, self.gallery, self.votes_panel)
        self._peaks: list[int] = []
        self._at, self._covered, self._marked = -1, "", ""
        actions = {"R": lambda: self._jump(1), "Shift+R": lambda: self._jump(-1), "S": self._peek}
        Keys.of(workspace).bind(dock, actions)
        self.shown.currentIndexChanged.connect(lambda: self.state.show(self.shown.currentData()))
        workspace.state.changed.connect(self._refresh)
        workspace.state.shown_changed.connect(self._follow)
        workspace.view.clicked.connect(self._clicked)
        self.setParent(dock)  # Shown with none, it would be a window of its own.
        self._refresh()

    def _refresh(self) -> None:
        result = self.state.result
        call = result.call if result else None
        self.setVisible(call is not None)
        self.call_panel.show_call(call)
        self.second.setText(findings.second_opinion(result) if result else "")
        placed = result is None or result.slide.positioned
        self.unplaced.setText("" if placed else NO_POSITIONS)
        for part in (self.overview, self.back_button, self.next_button):
            part.setVisible(placed)
        self.votes_panel.refresh()
        with signals_blocked(self.shown):
            self.shown.clear()
            self.shown.addItem("The slide alone", "")
            for layer in choices(result) if result and call else ():
                self.shown.addItem(layer.title, layer.key)
        self._marked = ""
        self._follow()

    @property
    def _layer(self) -> Layer | None:
        return layers_of(self.state.result).get(self.state.shown) if self.state.result else None

    def _follow(self) -> None:
        """Explain what is drawn, whichever widget chose it."""
        result, key, layer = self.state.result, self.state.shown, self._layer
        with signals_blocked(self.shown):
            index = self.shown.findData(TISSUE if key == PATCHES else key)
            self.shown.setCurrentIndex(max(index, 0))
        # Clusters have a legend of their own, to click on.
        level = layer.number if isinstance(layer, Clusters) else None
        self.legend.show_entries(layer.legend() if layer and not level else [])
        if level != self.gallery.level or not self._marked:
            self.gallery.show_level(level)
        if result and result.call and self._marked != self._label():
            self._marked, self._at = self._label(), -1
            self._peaks = findings.strongest_regions(result, self._marked)
            strong = result.parts.strengths[:, result.call.classes.index(self._marked)]
            peaks = [peak for peak in self._peaks if strong[peak] >= EVIDENCE_SHARE]
            self.overview.mark(result.parts.centres[peaks])
            count = f"Strong regions: {len(peaks) or 'none'}"
            self.place.setText(count if result.slide.positioned else "")

    def _label(self) -> str:
        """The class whose evidence is drawn, or else the likeliest finding."""
        if isinstance(layer := self._layer, GradedMap):
            return layer.category().name
        assert self.state.result is not None
        return self._marked or self.state.result.require_call().finding

    def _jump(self, step: int) -> None:
        if (result := self.state.result) and result.call and result.slide.positioned:
            self._at = (max(self._at, 0) if step < 0 else self._at) + step
            self._at %= len(self._peaks)
            self.workspace.view.go_to(self._peaks[self._at])
            number, strong = self._at + 1, len(self.overview.marks)
            self.place.setText(
                f"Strong region {number} of {strong}"
                if number <= strong
                else f"Weak region {number - strong}"
            )

    def _peek(self) -> None:
        now = self.state.shown
        self.state.show("" if now else self._covered)
        self._covered = now

    def _clicked(self, x: float, y: float) -> None:
        if parts.in_front(self._dock):
            self.gallery.clicked(x, y)
