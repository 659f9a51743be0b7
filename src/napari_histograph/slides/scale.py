"""The pixel size to work at. It is true or unknown, never assumed."""

from collections.abc import Sequence
from statistics import median

from napari_histograph.errors import SlideError
from napari_histograph.settings import DEFAULT_MPP
from napari_histograph.slides.slide import SlideInfo

_MOST_ENLARGEMENT = 2.1


def default_mpp(pixel_sizes: Sequence[float | None]) -> float | None:
    """For a cohort: pixels if no size is known, its own if too coarse for the usual, else that."""
    known = [size for size in pixel_sizes if size]
    if not known:
        return None
    typical = median(known)
    return typical if typical > DEFAULT_MPP * _MOST_ENLARGEMENT else DEFAULT_MPP


def scale_of(slide: SlideInfo, mpp: float | None) -> float:
    """Level-0 pixels per working pixel. An `mpp` of None works in the photograph's own pixels."""
    if slide.mpp is None:
        if mpp is None and not slide.scanned:
            return 1.0
        raise SlideError(
            slide.path,
            "has no pixel size, so its magnification is unknown. "
            'Give it in µm ("Pixel size if missing", or --slide-mpp).',
        )
    if mpp is None:
        raise SlideError(
            slide.path,
            f"has pixels of {slide.mpp:.3g} µm, but the model learnt from images with no pixel "
            "size, so their magnifications may differ. Give the training images' pixel size in µm "
            '("Training pixel size", or --model-mpp).',
        )
    if slide.mpp > mpp * _MOST_ENLARGEMENT:
        raise SlideError(
            slide.path,
            f"has pixels of {slide.mpp:.3g} µm, too coarse to work at {mpp:.3g} µm. "
            "Use a finer scan, or extract and train at a larger pixel size (--mpp).",
        )
    return mpp / slide.mpp
