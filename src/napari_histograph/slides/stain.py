"""Stain normalisation, by Macenko et al. (2009) or Reinhard et al. (2001), to a fixed reference.

The stain is measured once for a slide, on its tissue, and every pixel then gets the same mapping.
Measured patch by patch, glass would have no stain to measure, and stroma would be made to look
like tumour. The measure ignores any repainting, so that a patch's features stay the same.
"""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.errors import SlideError
from napari_histograph.settings import Stain
from napari_histograph.slides.slide import Level, Pixels, Slide
from napari_histograph.slides.tissue.detection import find_tissue

Mapping = Callable[[Pixels], Pixels]
Values = NDArray[np.float64]

# The customary reference for Macenko's method: the optical densities of haematoxylin and eosin,
# the 99th percentile of each one's concentration, and the glass.
_STAINS = np.array([[0.5626, 0.2159], [0.7201, 0.8012], [0.4062, 0.5581]])
_STRENGTHS = np.array([1.9705, 1.0308])
_GLASS = 240
# For Reinhard's: the tissue of an ordinary H&E slide in OpenCV's 8-bit CIELAB.
_LAB_MEAN, _LAB_SPREAD = np.array([148.0, 156.0, 106.0]), np.array([40.0, 9.0, 9.0])
_STAINED_DENSITY = 0.15
_LEAST_PIXELS, _LEAST_ANGLE, _MOST_GAIN = 200, 0.1, 3
_SQUARES, _SQUARE = 64, 64


def normalised(slide: Slide, method: Stain) -> Slide:
    return slide if method == "none" else _Normalised(slide, method)


class _Normalised(Slide):
    def __init__(self, slide: Slide, method: Stain) -> None:
        super().__init__(slide.path, slide.levels, slide.mpp, slide.scanned, slide.scanner)
        self._slide, self._method = slide, method

    def close(self) -> None:
        self._slide.close()

    def _fill(self, level: int, x: int, y: int, out: Pixels) -> None:
        out[:] = self._mapping(self._slide.read(level, x, y, *out.shape[1::-1]))

    @cached_property
    def _mapping(self) -> Mapping:
        pixels, glass = _sample(self._slide)
        # (256, 1, 3): each channel's optical density for each of its values.
        densities = np.log((glass + 1) / np.arange(1, 257)[:, None, None]).astype(np.float32)
        pixels = pixels[cv2.LUT(pixels[None], densities)[0].max(axis=1) > _STAINED_DENSITY]
        if len(pixels) < _LEAST_PIXELS:
            return lambda image: image
        return (_macenko if self._method == "macenko" else _reinhard)(pixels[None], densities)


def _sample(slide: Slide) -> tuple[Pixels, Values]:
    """(N, 3) pixels of about 1 µm from all over the tissue, and the colour of the glass."""
    tissue = find_tissue(slide)
    if tissue.dark:
        raise SlideError(
            slide.path, "has a dark background, so no stain to normalise. Set the stain to none."
        )
    side = min(_SQUARE / (slide.mpp or 1), slide.width, slide.height)
    cells = np.argwhere(tissue.mask)[:, ::-1] if tissue.mask.any() else np.zeros((1, 2))
    chosen = cells[np.random.default_rng(0).integers(len(cells), size=_SQUARES)]
    extent = np.array([slide.width, slide.height])
    corners = ((chosen + 0.5) * extent / tissue.mask.shape[::-1] - side / 2).clip(0, extent - side)
    squares = [slide.picture(x, y, side, side, Level(_SQUARE, _SQUARE)) for x, y in corners]
    return np.concatenate(squares).reshape(-1, 3), np.array(tissue.glass, float)


def _macenko(pixels: Pixels, densities: NDArray[np.float32]) -> Mapping:
    """The two stains are the extreme directions in the plane that the densities lie in."""
    found = cv2.LUT(pixels, densities)[0].astype(float)
    plane = np.linalg.eigh(found.T @ found).eigenvectors[:, [2, 1]]
    plane *= np.sign(plane[:, 0].sum())
    along, across = (found @ plane).T
    ends = np.percentile(np.arctan2(across, along), (1, 99))
    stains = plane @ np.stack([np.cos(ends), np.sin(ends)])
    # With one stain alone, the second direction is noise. Haematoxylin absorbs the more red.
    stains = stains[:, np.argsort(-stains[0])] if np.ptp(ends) > _LEAST_ANGLE else _STAINS
    unmix = np.linalg.pinv(stains)
    gains = _gains(_STRENGTHS, np.percentile(found @ unmix.T, 99, axis=0))
    matrix = -(_STAINS * gains) @ unmix

    def apply(image: Pixels) -> Pixels:
        light = cv2.exp(cv2.transform(cv2.LUT(image, densities), matrix))
        return cv2.convertScaleAbs(light, alpha=_GLASS)

    return apply


def _reinhard(pixels: Pixels, densities: NDArray[np.float32]) -> Mapping:
    """Match each CIELAB channel's mean and spread. Glass, which that would tint, is made grey."""
    balance = (_GLASS * np.exp(-densities)).round().clip(max=255).astype(np.uint8)
    found = cv2.cvtColor(cv2.LUT(pixels, balance), cv2.COLOR_RGB2Lab)[0]
    offsets = np.arange(256)[:, None, None] - found.mean(axis=0)
    table = _LAB_MEAN + offsets * _gains(_LAB_SPREAD, found.std(axis=0))
    table = table.round().clip(0, 255).astype(np.uint8)
    shares = (3 * densities / _STAINED_DENSITY - 1).clip(0, 2) / 2

    def apply(image: Pixels) -> Pixels:
        stained = np.maximum.reduce(cv2.split(cv2.LUT(image, shares)))
        image = cv2.LUT(image, balance)
        matched = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), table)
        return cv2.blendLinear(
            cv2.cvtColor(matched, cv2.COLOR_Lab2RGB), image, stained, 1 - stained
        )

    return apply


def _gains(wanted: Values, found: Values) -> Values:
    """Bounded, since stretching a stain that is hardly there would only draw noise."""
    return (wanted / found.clip(min=1e-6)).clip(1 / _MOST_GAIN, _MOST_GAIN)
