"""A patch of an ink's colour, and whether its shape and surroundings show it to be ink.

Ink lies on the coverslip: on glass it shows no cells, and over tissue it dims them, along a stroke
whose colour the tissue beside it lacks.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.settings import DEFAULT_MPP
from napari_histograph.slides.slide import Level, Pixels, Slide
from napari_histograph.slides.tissue import masks
from napari_histograph.slides.tissue.masks import Mask, contrast, distance_to, extremes, share_of

_LOOKS, _LOOK_PIXELS, _LOOK_MPP = 7, 24, 2.0
# Grey levels: between the neighbouring pixels of a flat mark; and where glass and dense ink end.
_FLAT, _GLASS, _DOT = 10, 228, 80
SMOOTH, _STREAKED = 4, 12  # The texture of wet ink, and of dry.
_DIMMED = 0.6  # Of the texture beside a mark.
# Shares of a mark's surroundings.
_ON_GLASS, _MOSTLY_GLASS, _ONLY_GLASS, _STRAY = 0.3, 0.5, 0.85, 0.1
# A stroke's length in widths, and as a share of the picture. Vessels and folds are long too.
_STROKE, _STROKE_SPAN, _LONG_SPAN = 4, 0.08, 0.35
_NEAT, _EVEN, _NIB = 0.7, 0.85, 0.88  # Of an outline.
_ROUND = 1.6  # A dot's area, over that of the largest circle within it.
_ALIKE = 0.985  # The cosine between two colours of one ink.
_TILE, _WIDEST = 320, 0.3  # Level-0 pixels, and a share of the picture.
_HAIRLINE = 2.5  # Half-width in pixels, of a line with no inside to look at.


@dataclass(frozen=True, eq=False)
class Pen:
    """Where a picture has one kind of colour.

    Attributes:
        like_tissue: blood, pigment or a dense H&E can have it, with as little texture as ink.
    """

    strong: Mask
    faint: Mask
    like_tissue: bool


class View:
    """The whole of `slide`, with white glass."""

    def __init__(self, slide: Slide, picture: Pixels) -> None:
        self.slide, self.picture, self.low = slide, picture, extremes(picture)[1]
        self.glass, self.grey = self.low >= _GLASS, cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)

    @cached_property
    def texture(self) -> NDArray[np.float32]:
        """Grey levels per pixel in the smoothest direction: ink is streaked along a stroke."""
        return 255 * np.sqrt(cv2.cornerMinEigenVal(self.grey, 5).clip(min=0))

    def close_texture(self, points: NDArray[np.number], reach: float) -> float:
        """At a power that shows cells, within `reach` of a few of these rows and columns."""
        scale = self.slide.width / self.picture.shape[1]
        room = 1.4 * reach * scale
        step = max(min(_LOOK_MPP / (self.slide.mpp or DEFAULT_MPP), room / 8), 1)
        count = int(np.clip(room / step, 3, _LOOK_PIXELS))
        side, textures = count * step, []
        for point in points[np.linspace(0, len(points) - 1, 2 * _LOOKS + 1)[1::2].astype(int)]:
            y, x = ((point + 0.5) * scale - side / 2).clip(min=0)
            look = self.slide.picture(x, y, side, side, Level(count, count))
            textures.append(np.median(contrast(cv2.cvtColor(look, cv2.COLOR_RGB2GRAY))))
        return float(np.median(textures))


@dataclass(frozen=True, eq=False)
class Mark:
    """`mask` covers `box` of the view."""

    view: View
    pen: Pen
    box: tuple[slice, slice]
    mask: Mask
    area: int

    def is_ink(self) -> bool:
        inside, around = (self.view.grey[self.box][part] for part in (self.mask, self._around))
        if not around.size or np.median(inside) >= np.percentile(around, 75):
            return False  # Ink is darker than what lies beside it. Tinted glass is not.
        if self.reach <= _HAIRLINE:
            return self.on_glass >= _ONLY_GLASS and self._is_stroke() and not self.pen.like_tissue
        if self.on_glass >= _ON_GLASS and self._is_flat():
            return True
        dense = float(np.median(self.view.low[self.box][self._inside])) <= _DOT
        long = self._span >= _LONG_SPAN and self._is_stroke()
        if dense and long and self.on_glass >= _MOSTLY_GLASS and self.texture <= _STREAKED:
            return self._close_texture(self._inside) <= _FLAT or self._dims_tissue()
        tile = max(self.view.slide.width, self.view.slide.height) < _TILE
        if tile or self.stray > _STRAY or self.area > _WIDEST * self.view.low.size:
            return False  # Too little else is in view to tell it from a stain.
        if self.pen.like_tissue and self.evenness < _NIB:
            return False
        if self._is_stroke():
            return (self.evenness >= _NEAT and self._is_flat()) or self._dims_tissue()
        return not self.pen.like_tissue and dense and (self._is_flat() or self._is_dot())

    def is_trace(self, of: "Mark") -> bool:
        """Whether the pen that drew one mark drew this too, as a dot or where it ran dry."""
        if self.stray > 2 * _STRAY or self.reach > 3 * of.reach:
            return False
        alike = float(self.colour @ of.colour) >= _ALIKE
        if self.pen.like_tissue:
            stroke = self.length >= _STROKE and self.reach >= of.reach / 3
            over = self._dims_tissue() if stroke else self._is_dot() and self._is_flat()
            return alike and (over or self.on_glass >= _ON_GLASS)
        solid = self.reach > _HAIRLINE and self.texture <= self.texture_beside
        no_section = self.reach <= of.reach / 2 or self.texture <= SMOOTH
        return (self.on_glass >= _ONLY_GLASS and no_section) or (solid and alike)

    def stands_out(self) -> bool:
        return self._span >= _LONG_SPAN or self.on_glass >= _ONLY_GLASS

    def _is_stroke(self) -> bool:
        demand = 2 if self.pen.like_tissue else 1
        return self.length >= demand * _STROKE and self._span >= demand * _STROKE_SPAN

    def _is_dot(self) -> bool:
        filled = self.area / (np.pi * self._depths.max() ** 2)
        return bool(filled < _ROUND and self.reach > 1.5 * _HAIRLINE and self._dims(_DIMMED))

    def _is_flat(self) -> bool:
        return self.texture <= SMOOTH and self._close_texture(self._inside) <= _FLAT

    def _dims_tissue(self) -> bool:
        return self.evenness >= _EVEN and self._dims(_DIMMED if self.pen.like_tissue else 1)

    def _dims(self, share: float) -> bool:
        beside = self._around & ~self.view.glass[self.box]
        if self.on_glass >= _ONLY_GLASS or not beside.any():
            return False
        dim = self.texture <= self.texture_beside * share
        return dim and self._close_texture(self._inside) <= max(self._close_texture(beside), _FLAT)

    def _close_texture(self, where: Mask) -> float:
        corner = np.array([side.start for side in self.box])
        return self.view.close_texture(np.argwhere(where) + corner, self.reach / 2)

    @cached_property
    def _depths(self) -> NDArray[np.float32]:
        return masks.depths(self.mask)

    @cached_property
    def reach(self) -> float:
        """Half its width."""
        return float(np.percentile(self._depths[self.mask], 90))

    @property
    def length(self) -> float:
        """In widths."""
        return self.area / (2 * self.reach) ** 2

    @property
    def _span(self) -> float:
        """Its length as a share of the picture's."""
        return float(2 * self.reach * self.length / max(self.view.low.shape))

    @cached_property
    def evenness(self) -> float:
        """How little of it changes when its outline is smoothed. A stain's outline is ragged."""
        strong = self.mask & self.pen.strong[self.box]
        smooth = masks.density(self.mask, self.reach) > 0.5
        return share_of(smooth | strong, smooth & strong)

    @cached_property
    def colour(self) -> NDArray[np.float64]:
        """The direction of its optical density, which is the same for thick ink and thin."""
        pixels = self.view.picture[self.box][self.mask & self.pen.strong[self.box]]
        absorbed = np.log(256 / (np.median(pixels, axis=0) + 1))
        return absorbed / np.linalg.norm(absorbed)

    @cached_property
    def _inside(self) -> Mask:
        return self._depths >= self.reach / 2

    @cached_property
    def _around(self) -> Mask:
        """A band beyond its soft rim."""
        away = distance_to(self.mask)
        return (away > 2 + self.reach / 2) & (away <= 6 + self.reach)

    @cached_property
    def on_glass(self) -> float:
        beside = self._around & ~self.pen.strong[self.box]
        return share_of(beside, masks.opened(self.view.glass[self.box], 1))

    @cached_property
    def stray(self) -> float:
        """The share of its surroundings that has its colour."""
        return share_of(self._around, self.pen.strong[self.box])

    @cached_property
    def texture(self) -> float:
        return float(np.median(self.view.texture[self.box][self._inside]))

    @property
    def texture_beside(self) -> float:
        beside = self._around & ~self.view.glass[self.box]
        return float(np.median(self.view.texture[self.box][beside])) if beside.any() else 0
