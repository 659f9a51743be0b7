"""Patches to look at: the strongest, a cluster's most typical, and those like a clicked one."""

from typing import Any

from qtpy.QtGui import QColor, QPixmap
from qtpy.QtWidgets import QLineEdit, QWidget

from napari_histograph._napari.layers.outlines import neighbours_layer
from napari_histograph._napari.layers.tags import NEIGHBOURS
from napari_histograph._napari.widgets.common import patch_strip
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.parts import TextLabel, column, lay_out
from napari_histograph._napari.widgets.common.patch_strip import COUNT, NUMBER, PIXELS, read_boxes
from napari_histograph._napari.workspace import Workspace
from napari_histograph.files.discovery import tidy
from napari_histograph.models.similar import like_it, like_it_in_training, with_cached_features
from napari_histograph.rendering.colours import category_colour
from napari_histograph.results import findings
from napari_histograph.slides.tiling.patch_map import patch_at

_SWATCH = 14


class Gallery(QWidget):
    """A level's list of clusters is their legend. A click on it, or on the slide, picks one."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.state, self.jobs = workspace, workspace.state, JobBar(quiet=True)
        self.clusters, self.collapsed = patch_strip.icon_list(_SWATCH), TextLabel()
        self.clusters.setFixedHeight(78)
        self.collapsed.set_problem(True)
        self.name = QLineEdit(placeholderText="Name this cluster", maxLength=60)
        self.patches, self.training = patch_strip.PatchStrip(), patch_strip.PatchStrip()
        self._legend = column(self.clusters, self.collapsed, self.name)
        lay_out(self, self._legend, self.patches, self.training, self.jobs)
        self.level: int | None = None
        self._found: dict[int, findings.Cluster] = {}
        self._picked: int | None = None
        self.clusters.itemClicked.connect(lambda item: self.pick(item.data(NUMBER)))
        self.name.editingFinished.connect(self._rename)
        self.patches.chosen.connect(workspace.view.go_to)

    def show_level(self, level: int | None) -> None:
        self.jobs.abandon()
        self.level, self._picked, result = level, None, self.state.result
        for part in (self.patches, self.training, self.name):
            part.hide()
        self._legend.setVisible(level is not None)
        if level and result and result.explanation:
            found = findings.clusters(result, level)
            self._found = {cluster.number: cluster for cluster in found}
            self.collapsed.setText(findings.collapse_warning(found))
            self.patches.fill("Click a cluster, here or on the slide, to see typical patches.", [])
            self._list_clusters()

    def show_strongest(self, label: str) -> None:
        if (result := self.state.result) and result.call:
            parts = result.parts.noun
            self._show(f"The {parts} most like {label}:", findings.strongest(result, label, COUNT))

    def pick(self, cluster: int) -> None:
        result, level = self.state.result, self.level
        if result and result.explanation and level:
            self._picked, found = cluster, self._found[cluster]
            self.clusters.setCurrentRow(list(self._found).index(cluster))
            names = self.state.require_document().review.cluster_names
            self.name.setText(names.get((level, cluster), ""))
            self.name.show()
            self._show(
                f"Cluster {cluster} has {found.patches:,} of {len(result.grid):,} patches, "
                f"{found.extent()} in all. The most typical:",
                result.explanation.typical_patches(level, cluster, COUNT),
            )

    def clicked(self, x: float, y: float) -> None:
        result = self.state.result
        if not (result and result.explanation):
            return
        if (patch := patch_at(result.grid, x, y)) is None:
            self.workspace.overlays.drop(NEIGHBOURS)
        elif self.level:
            self.pick(int(result.explanation.clusters[patch, self.level - 1]))
        else:
            self._show_alike(patch)

    def _list_clusters(self) -> None:
        self.clusters.clear()
        review = self.state.require_document().review
        for number, cluster in self._found.items():
            (swatch := QPixmap(_SWATCH, _SWATCH)).fill(QColor(*category_colour(number)))
            title = review.cluster_title(self.level or 0, number)
            patch_strip.add_icon(self.clusters, swatch, f"{title}: {cluster.extent()} ", number)

    def _rename(self) -> None:
        if self.level and self._picked and self.name.isModified():
            self.name.setModified(False)
            self.state.name_cluster(self.level, self._picked, tidy(self.name.text()))
            self._list_clusters()
            self.clusters.setCurrentRow(list(self._found).index(self._picked))

    def _show(self, caption: str, chosen: Any) -> None:
        document = self.state.require_document()
        assert document.result is not None
        boxes = document.result.parts.boxes
        self.training.hide()
        self.workspace.overlays.drop(NEIGHBOURS)
        self.jobs.start(
            lambda _: read_boxes(document.slide, boxes, chosen),
            lambda pictures: self.patches.fill(caption, pictures),
        )

    def _show_alike(self, patch: int) -> None:
        document = self.state.require_document()
        if (result := document.result) is None or result.graph is None:
            return
        self.workspace.overlays.put({NEIGHBOURS: neighbours_layer(result, patch)})
        self.workspace.view.redraw_soon()
        joined = len(result.graph.neighbours(patch))

        def search(_: object) -> tuple[Any, ...]:
            described = with_cached_features(result)
            chosen = [patch, *like_it(described, patch, COUNT - 1)]
            pictures = read_boxes(document.slide, result.parts.boxes, chosen)
            return described, pictures, like_it_in_training(described, patch, COUNT // 2, PIXELS)

        def show(found: tuple[Any, ...]) -> None:
            described, pictures, learnt = found
            self.state.keep_features(result, described)
            caption = f"This patch, with {joined} neighbours in the graph, then its look-alikes:"
            self.patches.fill(caption, pictures)
            self.training.fill(
                "Look-alikes in the training set, with their slides' labels:"
                if learnt
                else "The training slides are not on this machine, so cannot be searched.",
                [(number, like.pixels, like.label) for number, like in enumerate(learnt)],
            )

        self.jobs.start(search, show)
