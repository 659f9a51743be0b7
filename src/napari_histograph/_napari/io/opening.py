"""A slide, or a result folder, as the layers that it opens with."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_histograph._napari.layers import data as layers
from napari_histograph._napari.layers.outlines import annotation_layers
from napari_histograph._napari.layers.placement import LayerData
from napari_histograph._napari.layers.tags import tagged
from napari_histograph._napari.state.document import Document
from napari_histograph._napari.state.state import first_shown
from napari_histograph.features.moved_slides import slide_of
from napari_histograph.features.sources import open_source
from napari_histograph.files.discovery import READABLE, is_slide_folder, is_zarr
from napari_histograph.results.review import Review
from napari_histograph.results.storage.result_folder import RECORD, result_folders
from napari_histograph.results.storage.reviews import outlines_folder, read_outlines
from napari_histograph.slides.slide import SlideInfo
from napari_histograph.workflows.review import reopen


@dataclass(frozen=True)
class Prepared:
    """All that can be done before there are layers. `overlays` are by key, bottom first."""

    document: Document
    slide: LayerData
    overlays: dict[str, LayerData]

    def all_layers(self) -> list[LayerData]:
        document, shown = self.document, first_shown(self.document.result)
        return [self.slide, *(tagged(document, *layer, shown) for layer in self.overlays.items())]


def can_read(path: str | Path) -> bool:
    path = Path(path)
    return (path / RECORD).is_file() or path.suffix.lower() in READABLE or is_slide_folder(path)


def is_worklist(path: str | Path) -> bool:
    return not can_read(path) and bool(result_folders(Path(path)))


def prepare(path: str | Path, moved: Path | None = None) -> Prepared:
    """Safe on any thread. `moved` is where a result's slide is now."""
    path = Path(path)
    if not path.is_dir() or is_slide_folder(path):
        document = Document(slide := open_source(path).image, slide.info())
        drawn = read_outlines(outlines_folder(document.info), document.info)
        document.review = Review(annotations=drawn)
        overlays = annotation_layers(document.info, drawn)
        return Prepared(document, layers.slide_layer(document), overlays)
    result = reopen(folder := path.absolute())
    slide, info = slide_of(result.slide, moved, folder.parent)
    info = info.model_copy(update={"mpp": result.slide.mpp})
    document = Document(slide, info, folder, result.review)
    document.take(replace(result, slide=document.info))
    document.slide.thumbnail()  # Decodes the level that is drawn first.
    overlays = layers.overlays(result) | annotation_layers(document.info, result.review.annotations)
    return Prepared(document, layers.slide_layer(document), overlays)


def ask_for_slide(parent: QWidget | None, title: str) -> Path | None:
    """Any file inside an OME-Zarr or of a DICOM series stands for it."""
    patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in READABLE)
    chosen, _ = QFileDialog.getOpenFileName(parent, title, "", f"Slides ({patterns});;All (*)")
    return next(filter(is_zarr, Path(chosen).parents), Path(chosen)) if chosen else None


def show_scale_bar(viewer: Any, slide: SlideInfo) -> None:
    viewer.canvas.overlays.scale_bar.visible = slide.positioned
    viewer.canvas.overlays.scale_bar.box = True
