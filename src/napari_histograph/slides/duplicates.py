"""Recognise one image that was saved twice: in another format, at another size, or turned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.slides.slide import Level, Pixels, Slide
from napari_histograph.slides.tissue.detection import Mask

_SIDE, _COARSE = 64, 4
# Grey levels by which copies may differ, in a thumbnail and in its coarse summary.
_MOST_APART, _MOST_COARSELY_APART = 24, 2
_LEAST_PIXELS, _LEAST_CORRELATION = 30, 0.95


@dataclass(frozen=True, eq=False)
class Signature:
    """A square, grey thumbnail, and where it is well inside the tissue."""

    grey: Pixels
    inside: Mask

    @classmethod
    def of(cls, slide: Slide, tissue: Mask) -> "Signature":
        picture = slide.picture(0, 0, slide.width, slide.height, Level(_SIDE, _SIDE))
        shares = cv2.resize(
            255 * tissue.view(np.uint8), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA
        )
        inside = cv2.erode(shares, np.ones((5, 5), np.uint8)) > 200
        return cls(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), inside)


def copies(signatures: Sequence[Signature]) -> Iterator[tuple[int, int]]:
    """Pairs of indices of one image."""
    from scipy.spatial import KDTree  # Slow to import, and reading a slide never needs it.

    if not signatures:
        return
    tree = KDTree([_summary(look.grey) for look in signatures])
    for index, look in enumerate(signatures):
        for turned in (np.rot90(side, n) for side in (look.grey, look.grey.T) for n in range(4)):
            for other in tree.query_ball_point(_summary(turned), _MOST_COARSELY_APART, p=np.inf):
                if other < index and _shows(signatures[other], turned):
                    yield other, index


def _summary(grey: Pixels) -> NDArray[np.float64]:
    return grey.reshape(_COARSE, -1, _COARSE, _SIDE // _COARSE).mean(axis=(1, 3)).ravel()


def _shows(look: Signature, grey: Pixels) -> bool:
    """Sections can share an outline, so the grain within it must agree too."""
    first, second = look.grey.astype(np.float32), np.ascontiguousarray(grey, np.float32)
    if look.inside.sum() < _LEAST_PIXELS or np.abs(first - second).max() > _MOST_APART:
        return False
    first, second = ((image - cv2.blur(image, (3, 3)))[look.inside] for image in (first, second))
    return bool(
        first @ second > _LEAST_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second)
    )
