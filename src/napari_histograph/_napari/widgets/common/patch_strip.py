"""A caption over a few pictures of patches."""

from collections.abc import Sequence

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from napari_histograph._napari.widgets.common.parts import TextLabel, lay_out, scroll_to
from napari_histograph.slides.slide import Level, Pixels, Slide
from napari_histograph.slides.tiling.grid import Integers

COUNT, _SIDE = 8, 80
PIXELS = 2 * _SIDE  # Twice over, for sharp screens.
NUMBER = Qt.ItemDataRole.UserRole


class PatchStrip(QWidget):
    """`chosen` gives the number of the picture that was clicked."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.caption, self.pictures = TextLabel(), icon_list(_SIDE)
        self.pictures.setViewMode(QListWidget.ViewMode.IconMode)
        self.pictures.setMovement(QListWidget.Movement.Static)
        self.pictures.itemClicked.connect(lambda item: self.chosen.emit(item.data(NUMBER)))
        lay_out(self, self.caption, self.pictures)
        self.hide()

    def fill(self, caption: str, patches: Sequence[tuple[int, Pixels, str]]) -> None:
        """Each with its number and any text to go under it."""
        self.caption.setText(caption)
        self.pictures.clear()
        for number, pixels, text in patches:
            add_icon(self.pictures, pixmap(pixels), text, number)
        line = self.fontMetrics().height() + 4 if any(text for *_, text in patches) else 0
        self.pictures.setGridSize(QSize(_SIDE + 4, _SIDE + 4 + line))
        self.pictures.setFixedHeight(-(-len(patches) // 4) * (_SIDE + 4 + line) + 8)
        self.pictures.setVisible(bool(patches))
        self.show()
        if patches:
            scroll_to(self)


def read_boxes(
    slide: Slide, boxes: Integers, chosen: Sequence[int]
) -> list[tuple[int, Pixels, str]]:
    size = Level(PIXELS, PIXELS)
    return [(int(index), slide.picture(*boxes[index].tolist(), size=size), "") for index in chosen]  # type: ignore[misc]


def pixmap(pixels: Pixels) -> QPixmap:
    height, width = pixels.shape[:2]
    content = pixels.tobytes()
    return QPixmap.fromImage(QImage(content, width, height, 3 * width, QImage.Format.Format_RGB888))


def true_icon(picture: QPixmap) -> QIcon:
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)  # Or Qt would tint it, and change the stain.
    return icon


def icon_list(icon: int) -> QListWidget:
    made = QListWidget()
    made.setFlow(QListWidget.Flow.LeftToRight)
    made.setWrapping(True)
    made.setResizeMode(QListWidget.ResizeMode.Adjust)
    made.setIconSize(QSize(icon, icon))
    made.setStyleSheet("QListWidget::item { padding: 0; margin: 0; border: 0 }")
    return made


def add_icon(target: QListWidget, picture: QPixmap, text: str, number: int) -> None:
    item = QListWidgetItem(true_icon(picture), text)
    item.setData(NUMBER, number)
    target.addItem(item)
