"""What each fusion rule said, and what the tile under the pointer said."""

from html import escape

from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QFormLayout, QToolTip, QWidget

from napari_histograph._napari.widgets.common.parts import TextLabel, lay_out
from napari_histograph._napari.workspace import Workspace
from napari_histograph.rendering.layers import layers_of
from napari_histograph.rendering.layers.votes import VoteMap
from napari_histograph.results.fusion import RULES
from napari_histograph.results.result import percent


class VotesPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.state = workspace, workspace.state
        self.basis, self.hovered = TextLabel(), TextLabel()
        self.said = {row: TextLabel() for row in (*RULES, "vote")}
        layout = QFormLayout(table := QWidget(), verticalSpacing=0)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for name, cell in self.said.items():
            layout.addRow("The vote" if name == "vote" else f"{name.title()} rule", cell)
        lay_out(self, table, self.basis, self.hovered)
        self.said["vote"].setStyleSheet("font-weight: bold")
        workspace.view.hovered.connect(self._hover)

    def refresh(self) -> None:
        result = self.state.result
        self.setVisible(bool(result and result.votes))
        if not (result and result.votes and result.call):
            return
        call, deciding = result.call, result.votes.deciding
        for rule, named in call.rules.items():
            self.said[rule].setText(named + " (disagrees)" * (named != call.prediction))
            self.said[rule].set_problem(named != call.prediction)
        self.said["vote"].setText(call.prediction)
        self.basis.setText(
            f"Tiles that voted: {len(deciding):,}."
            + f" The {deciding.sum():,} in the most suspicious fields decided."
            * (not deciding.all())
        )
        self.hovered.setText("Point at a tile to see its probabilities.")

    def _hover(self, x: float, y: float) -> None:
        result = self.state.result
        if not (result and result.call and result.votes):
            return
        for votes in reversed([it for it in layers_of(result).values() if isinstance(it, VoteMap)]):
            layer, level = self.workspace.overlays.find(votes.key), votes.votes
            if layer and layer.visible and (tile := level.tiling.tile_at(x, y)) is not None:
                probabilities = zip(result.call.classes, level.probabilities[tile], strict=True)
                lines = [f"{label}: {percent(chance)}" for label, chance in probabilities]
                self.hovered.setText(f"This tile: {', '.join(lines)}")
                QToolTip.showText(QCursor.pos(), f"<nobr>{'<br>'.join(map(escape, lines))}</nobr>")
                return
        QToolTip.hideText()
