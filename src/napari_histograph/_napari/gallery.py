"""The most typical patches of a cluster, shown when it is clicked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from napari_histograph._napari.jobs import JobBar
from napari_histograph._napari.parts import TextLabel
from napari_histograph._napari.workspace import Workspace
from napari_histograph.exports.colours import cluster_palette
from napari_histograph.exports.names import clusters_name
from napari_histograph.imaging.patch_map import patch_at
from napari_histograph.imaging.slide import Level, Pixels

_PATCHES, _THUMBNAIL, _SWATCH = 8, 80, 14
_CLICK_SLOP = 4
_NUMBER = Qt.ItemDataRole.UserRole


class ClusterGallery(QWidget):
    """The clusters of one level as a legend. A click on it, or on the slide, picks one."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.jobs, self.caption = workspace, JobBar(), TextLabel()
        self.clusters, self.patches = (
            _icon_list(_SWATCH, 78),
            _icon_list(_THUMBNAIL, 2 * _THUMBNAIL + 16),
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (self.clusters, self.caption, self.patches, self.jobs):
            layout.addWidget(part)
        self.level: int | None = None
        self.clusters.itemClicked.connect(lambda item: self.pick(item.data(_NUMBER)))
        self.patches.itemClicked.connect(lambda item: self._go_to(item.data(_NUMBER)))
        callbacks, callback = workspace.viewer.mouse_drag_callbacks, self._clicked
        callbacks.append(callback)
        self.destroyed.connect(lambda: callback in callbacks and callbacks.remove(callback))

    def show_level(self, level: int | None) -> None:
        self.jobs.abandon()
        self.clusters.clear()
        self.patches.clear()
        self.patches.hide()
        self.level, result = level, self.workspace.result
        self.setVisible(level is not None)
        if level and result and result.explanation:
            self.caption.setText("Click a cluster, here or on the slide, to see typical patches.")
            for number, colour in cluster_palette(
                result.explanation.clusters[:, level - 1]
            ).items():
                swatch = QPixmap(_SWATCH, _SWATCH)
                swatch.fill(QColor(*colour))
                _add(self.clusters, swatch, str(number), number)

    def pick(self, cluster: int) -> None:
        document, result, level = self.workspace.document, self.workspace.result, self.level
        if not (document and result and result.explanation and level):
            return
        grid, chosen = result.grid, result.explanation.typical_patches(level, cluster, _PATCHES)
        count = np.count_nonzero(result.explanation.clusters[:, level - 1] == cluster)
        self.clusters.setCurrentItem(
            self.clusters.findItems(str(cluster), Qt.MatchFlag.MatchExactly)[0]
        )
        self.caption.setText(
            f"Cluster {cluster} has {count:,} of {len(grid):,} patches. The most typical:"
        )
        size = Level(2 * _THUMBNAIL, 2 * _THUMBNAIL)  # Twice over, for sharp screens.

        def read(_: object) -> list[Pixels]:
            corners = grid.coords[chosen].tolist()
            return [document.slide.picture(x, y, grid.size, grid.size, size) for x, y in corners]

        def show(pictures: list[Pixels]) -> None:
            self.patches.clear()
            self.patches.show()
            for index, pixels in zip(chosen.tolist(), pictures, strict=True):
                image = QImage(pixels.tobytes(), *pixels.shape[:2], QImage.Format.Format_RGB888)
                _add(self.patches, QPixmap.fromImage(image), "", index)

        self.jobs.start(read, show)

    def _clicked(self, viewer: Any, event: Any) -> Iterator[None]:
        """A press and a release in one place. A drag is the user panning."""
        pressed, (y, x) = np.array(event.pos), event.position[-2:]
        yield
        while event.type == "mouse_move":
            yield
        result, level = self.workspace.result, self.level
        if np.abs(event.pos - pressed).max() > _CLICK_SLOP or not (result and level):
            return
        layer, unit = self.workspace.layer(clusters_name(level)), result.slide.mpp or 1
        patch = patch_at(result.grid, x / unit, y / unit)
        if layer and layer.visible and result.explanation and patch is not None:
            self.pick(int(result.explanation.clusters[patch, level - 1]))

    def _go_to(self, patch: int) -> None:
        if result := self.workspace.result:
            unit, camera = result.slide.mpp or 1, self.workspace.viewer.scene.camera
            camera.center = tuple(result.grid.centres[patch, ::-1] * unit)
            camera.zoom = result.grid.patch_size / (result.grid.size * unit)


def _icon_list(icon: int, height: int) -> QListWidget:
    made = QListWidget()
    made.setFlow(QListWidget.Flow.LeftToRight)
    made.setWrapping(True)
    made.setResizeMode(QListWidget.ResizeMode.Adjust)
    made.setIconSize(QSize(icon, icon))
    made.setFixedHeight(height)
    made.setStyleSheet("QListWidget::item { padding: 0; margin: 0; border: 0 }")
    return made


def _add(target: QListWidget, picture: QPixmap, text: str, number: int) -> None:
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)  # Or Qt would tint it, and change the stain.
    item = QListWidgetItem(icon, text)
    item.setData(_NUMBER, number)
    target.addItem(item)
