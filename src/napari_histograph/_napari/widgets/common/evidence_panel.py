"""A call, and the ways to look into it. Classify and Review each have one."""

from qtpy.QtWidgets import QComboBox, QWidget

from napari_histograph._napari.state.workspace import Workspace
from napari_histograph._napari.widgets.common.call_panel import CallPanel
from napari_histograph._napari.widgets.common.gallery import Gallery
from napari_histograph._napari.widgets.common.keys import Keys
from napari_histograph._napari.widgets.common.overview import Overview
from napari_histograph._napari.widgets.common.parts import (
    Legend,
    TextLabel,
    button,
    column,
    in_front,
    lay_out,
    row,
)
from napari_histograph._napari.widgets.common.votes_panel import VotesPanel
from napari_histograph.rendering import names
from napari_histograph.rendering.legends import legend
from napari_histograph.results import findings
from napari_histograph.slides.slide import NO_POSITIONS

_SLIDE_ALONE = "The slide alone"


class EvidencePanel(QWidget):
    def __init__(self, workspace: Workspace, dock: QWidget) -> None:
        super().__init__()
        self.workspace, self._dock = workspace, dock
        self.call_panel, self.second, self.legend = CallPanel(), TextLabel(), Legend()
        self.shown, self.overview, self.place = QComboBox(), Overview(workspace), TextLabel()
        self.shown.setToolTip("What is drawn. S shows the slide alone, and goes back.")
        self.gallery, self.votes_panel = Gallery(workspace), VotesPanel(workspace)
        self.back_button = button("◀", lambda: self._jump(-1), "The region before (Shift+R).")
        self.next_button = button("▶", lambda: self._jump(1), "The next strongest region (R).")
        self.top_button = button("Top patches", lambda: self.gallery.show_strongest(self._label()))
        jumps = row(self.back_button, self.next_button, self.top_button)
        beside = row(self.overview, column(self.shown, self.legend, self.place, jumps))
        self.unplaced = TextLabel()
        lay_out(
            self,
            self.call_panel,
            self.second,
            self.unplaced,
            beside,
            self.gallery,
            self.votes_panel,
        )
        self._peaks: list[int] = []
        self._at, self._covered, self._marked = -1, "", ""
        actions = {"R": lambda: self._jump(1), "Shift+R": lambda: self._jump(-1), "S": self._peek}
        Keys.of(workspace).bind(dock, actions)
        self.shown.currentTextChanged.connect(workspace.overlays.show_only)
        workspace.changed.connect(self._refresh)
        workspace.overlays.shown_changed.connect(self._follow)
        workspace.view.clicked.connect(self._clicked)
        self.setParent(dock)  # Shown with none, it would be a window of its own.
        self._refresh()

    def _refresh(self) -> None:
        result = self.workspace.result
        call = result.call if result else None
        self.setVisible(call is not None)
        self.call_panel.show_call(call)
        self.second.setText(findings.second_opinion(result) if result else "")
        placed = result is None or result.slide.positioned
        self.unplaced.setText("" if placed else NO_POSITIONS)
        for part in (self.overview, self.back_button, self.next_button):
            part.setVisible(placed)
        self.votes_panel.refresh()
        self.shown.blockSignals(True)
        self.shown.clear()
        self.shown.addItem(_SLIDE_ALONE)
        if result and call:
            self.shown.addItems(
                [names.votes_name(level) for level in range(len(result.vote_levels))]
            )
            if result.explanation:
                self.shown.addItems([names.evidence_name(label) for label in call.classes])
                for level in range(1, result.explanation.clusters.shape[1] + 1):
                    self.shown.addItem(names.clusters_name(level), level)
                self.shown.addItem(names.EDGES)
            self.shown.addItem(names.TISSUE)
            self.shown.addItems([names.SECOND, names.DISAGREEMENT] * bool(result.second))
        self.shown.blockSignals(False)
        self._marked = ""
        self._follow()

    def _follow(self) -> None:
        """Explain what is drawn, whichever widget chose it."""
        result, role = self.workspace.result, self.workspace.overlays.shown
        self.shown.blockSignals(True)
        self.shown.setCurrentIndex(
            max(self.shown.findText(names.TISSUE if role == names.PATCHES else role), 0)
        )
        self.shown.blockSignals(False)
        level = self.shown.currentData()  # Clusters have a legend of their own, to click on.
        self.legend.show_entries(legend(result, role) if result and not level else [])
        if level != self.gallery.level or not self._marked:
            self.gallery.show_level(level)
        if result and result.call and self._marked != self._label():
            self._marked, self._at = self._label(), -1
            self._peaks = findings.strongest_regions(result, self._marked)
            strong = findings.strengths(result)[:, result.call.classes.index(self._marked)]
            peaks = [peak for peak in self._peaks if strong[peak] >= findings.EVIDENCE_SHARE]
            self.overview.mark(findings.centres(result)[peaks])
            count = f"Strong regions: {len(peaks) or 'none'}"
            self.place.setText(count if result.slide.positioned else "")

    def _label(self) -> str:
        """The class whose evidence is drawn, or else the likeliest finding."""
        assert self.workspace.result is not None
        call, role = self.workspace.result.require_call(), self.workspace.overlays.shown
        drawn = (label for label in call.classes if role == names.evidence_name(label))
        return next(drawn, self._marked or call.finding)

    def _jump(self, step: int) -> None:
        if (result := self.workspace.result) and result.call and result.slide.positioned:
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
        now = self.workspace.overlays.shown
        self.workspace.overlays.show_only(self._covered if now == _SLIDE_ALONE else _SLIDE_ALONE)
        self._covered = now

    def _clicked(self, x: float, y: float) -> None:
        if in_front(self._dock):
            self.gallery.clicked(x, y)
