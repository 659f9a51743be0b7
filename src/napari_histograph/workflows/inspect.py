"""One slide's header, tissue and patches. Nothing here imports torch."""

from contextlib import closing
from pathlib import Path
from typing import Any

from napari_histograph.features.preprocessing import Preprocessor
from napari_histograph.features.sources import open_source
from napari_histograph.keywords import takes
from napari_histograph.progress import Progress
from napari_histograph.results.result import Result
from napari_histograph.settings import Runtime, Settings, resolve
from napari_histograph.slides.slide import SlideInfo
from napari_histograph.slides.tissue.detection import Tissue


def info(slide: str | Path, *, slide_mpp: float | None = None) -> SlideInfo:
    """A slide's size, levels and pixel size. No pixels are decoded."""
    with closing(open_source(slide, resolve(Runtime, slide_mpp=slide_mpp).slide_mpp)) as source:
        return source.info()


@takes(Settings)
def find_patches(
    slide: str | Path,
    *,
    tissue: Tissue | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """A slide's tissue, found or given, and the patches on it. There may be none."""
    settings = resolve(Settings, **options)
    (progress or Progress()).report("Finding tissue", 0)
    with closing(open_source(slide, settings.slide_mpp)) as source:
        return Preprocessor(settings, any_scale=True).find_patches(source, tissue)
