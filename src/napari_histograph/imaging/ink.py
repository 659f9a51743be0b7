"""Find pen marks, on glass and over tissue.

Colour alone would also take blood, dense tumour, a trichrome's collagen or a blue counterstain for
ink. So colour only proposes marks. Ink lies on the coverslip: on glass it shows no cells, and over
tissue it dims them, along a stroke whose colour the tissue beside it lacks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_histograph.imaging.masks import (
    Mask,
    closed,
    contrast,
    density,
    distance_to,
    extremes,
    grown,
    joined_to,
    opened,
)
from napari_histograph.imaging.slide import Level, Pixels, Slide
from napari_histograph.settings import DEFAULT_MPP

_MOST_MARKS, _SPECK = 60, 12
_LOOKS, _LOOK_PIXELS, _LOOK_MPP = 7, 24, 2.0
# Grey levels: between the neighbouring pixels of a flat mark; and where glass and dense ink end.
_FLAT, _GLASS, _DENSE, _DOT = 10, 228, 60, 80
_SMOOTH, _STREAKED = 4, 12  # The texture of wet ink, and of dry.
# Shares of a mark's surroundings.
_ON_GLASS, _MOSTLY_GLASS, _ONLY_GLASS, _STRAY = 0.3, 0.5, 0.85, 0.1
# A stroke's length in widths. Vessels and folds are long too, so a stain's colour needs more.
_STROKE, _STROKE_SPAN, _LONG_SPAN = 4, 0.08, 0.35
_MOST = 0.25  # Of all that has their colour: marks that make up less may be a stain's.
_NEAT, _EVEN, _NIB = 0.7, 0.85, 0.88  # Of an outline.
_ALIKE = 0.985  # The cosine between two colours of one ink.
_TILE, _WIDEST = 320, 0.3  # Level-0 pixels, and a share of the picture.
_ROUND = 1.6  # A dot's area, over that of the largest circle within it.
_DIMMED = 0.6  # Of the texture beside a mark.
_RARE = 0.05  # Of all that is not glass.
_HAIRLINE = 2.5  # Half-width in pixels, of a line with no inside to look at.

Spans = tuple[tuple[int, int, int], ...]
# Spans of OpenCV's hue, which is half the angle, and the saturation from which each may be ink. The
# nearer to haematoxylin and eosin, the stronger it has to be.
_BLUE_GREEN: Spans = ((35, 110, 25), (111, 116, 55), (117, 123, 90), (124, 128, 150))
_RED: Spans = ((171, 173, 110), (174, 176, 80), (177, 179, 60), (0, 4, 60))
_YELLOW: Spans = ((5, 34, 90),)
_PURPLE: Spans = ((129, 170, 175),)
# The same for a mark's fading edge.
_FAINT_BLUE_GREEN: Spans = ((20, 116, 12), (117, 123, 40), (124, 130, 90))
_FAINT_RED: Spans = ((169, 171, 90), (172, 179, 20), (0, 6, 20))
_FAINT_YELLOW: Spans = ((0, 40, 20), (177, 179, 40))
_FAINT_PURPLE: Spans = ((125, 172, 140),)


@dataclass(frozen=True, eq=False)
class _Pen:
    """Where a picture has one kind of colour.

    Attributes:
        like_tissue: blood, pigment or a dense H&E can have it, with as little texture as ink.
    """

    strong: Mask
    faint: Mask
    like_tissue: bool


@dataclass(frozen=True, eq=False)
class _View:
    """The whole of `slide`, with white glass."""

    slide: Slide
    picture: Pixels

    @cached_property
    def low(self) -> Pixels:
        return extremes(self.picture)[1]

    @cached_property
    def grey(self) -> Pixels:
        return cv2.cvtColor(self.picture, cv2.COLOR_RGB2GRAY)

    @cached_property
    def texture(self) -> NDArray[np.float32]:
        """Grey levels per pixel in the smoothest direction: ink is streaked along a stroke."""
        return 255 * np.sqrt(cv2.cornerMinEigenVal(self.grey, 5).clip(min=0))

    def close_texture(self, points: NDArray[np.int64], reach: float) -> float:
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


def find_ink(slide: Slide, picture: Pixels, least: float) -> Mask:
    """With its soft rim. `least` is the area of the smallest mark that can show a pen was used."""
    view, ink = _View(slide, picture), np.zeros(picture.shape[:2], bool)
    for pen in _pens(view):
        if np.count_nonzero(pen.strong) < least:
            continue
        marks = list(_marks(view, pen))
        sure = [mark for mark in marks if mark.area >= least and mark.is_ink()]
        if not pen.like_tissue and sum(mark.area for mark in sure) < _MOST * pen.strong.sum():
            sure = [mark for mark in sure if mark.stands_out()]  # The rest may be nuclei.
        if sure:
            ink |= _with_rim(
                pen, sure + [mark for mark in marks if mark.is_trace(sure[0])], sure[0].reach
            )
    return ink


def _pens(view: _View) -> Iterator[_Pen]:
    hue, saturation, value = cv2.split(cv2.cvtColor(view.picture, cv2.COLOR_RGB2HSV))

    def within(spans: Spans) -> Mask:
        limits = np.full(256, 255, np.uint8)
        for first, last, least in spans:
            limits[first : last + 1] = least
        return saturation > cv2.LUT(hue, limits)

    def grey(brightest: int, power: float) -> Mask:
        """The least optical density of the three is at least `power` times the greatest."""
        limits = (255 * (np.arange(256) / 255) ** power).clip(max=brightest).astype(np.uint8)
        return value <= np.maximum(cv2.LUT(view.low, limits), _DENSE)

    shaded = grey(115, 0.55) | grey(235, 0.82)
    yield _Pen(within(_BLUE_GREEN), within(_FAINT_BLUE_GREEN) | shaded, False)
    yield _Pen(grey(95, 0.58) | grey(175, 0.8), shaded, False)
    yield _Pen(within(_RED), within(_FAINT_RED), True)
    yield _Pen(within(_YELLOW), within(_FAINT_YELLOW), True)
    yield _Pen(within(_PURPLE), within(_FAINT_PURPLE), True)


def _marks(view: _View, pen: _Pen) -> Iterator["_Mark"]:
    """The largest first. A dry pen's streaks make one mark."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(closed(pen.strong, 1).view(np.uint8))
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:_MOST_MARKS]:
        left, top, width, height, area = stats[label].tolist()
        if area < _SPECK:
            return
        room = 8 + min(width, height) // 3
        box = np.s_[
            max(top - room, 0) : top + height + room, max(left - room, 0) : left + width + room
        ]
        yield _Mark(view, pen, box, labels[box] == label, area)


@dataclass(frozen=True, eq=False)
class _Mark:
    """`mask` covers `box` of the view."""

    view: _View
    pen: _Pen
    box: tuple[slice, slice]
    mask: Mask
    area: int

    def is_ink(self) -> bool:
        grey = self.view.grey[self.box]
        if not self._around.any() or np.median(grey[self.mask]) >= np.percentile(
            grey[self._around], 75
        ):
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

    def is_trace(self, of: "_Mark") -> bool:
        """Whether the pen that drew one mark drew this too, as a dot or where it ran dry."""
        if self.stray > 2 * _STRAY or self.reach > 3 * of.reach:
            return False
        alike = float(self.colour @ of.colour) >= _ALIKE
        if self.pen.like_tissue:
            stroke = self.length >= _STROKE and self.reach >= of.reach / 3
            return alike and (stroke or self.on_glass >= _ON_GLASS)
        solid = self.reach > _HAIRLINE and self.texture <= self.texture_beside
        no_section = self.reach <= of.reach / 2 or self.texture <= _SMOOTH
        return (self.on_glass >= _ONLY_GLASS and no_section) or (
            solid and (alike or self._is_flat())
        )

    def stands_out(self) -> bool:
        return self._span >= _LONG_SPAN or self.on_glass >= _ONLY_GLASS

    def _is_stroke(self) -> bool:
        demand = 2 if self.pen.like_tissue else 1
        return self.length >= demand * _STROKE and self._span >= demand * _STROKE_SPAN

    def _is_dot(self) -> bool:
        filled = self.area / (np.pi * self._depths.max() ** 2)
        return bool(filled < _ROUND and self.reach > 1.5 * _HAIRLINE and self._dims(_DIMMED))

    def _is_flat(self) -> bool:
        return self.texture <= _SMOOTH and self._close_texture(self._inside) <= _FLAT

    def _dims_tissue(self) -> bool:
        return self.evenness >= _EVEN and self._dims(_DIMMED if self.pen.like_tissue else 1)

    def _dims(self, share: float) -> bool:
        beside = self._around & ~self._glass
        return (
            self.on_glass < _ONLY_GLASS
            and bool(beside.any())
            and self.texture <= self.texture_beside * share
            and self._close_texture(self._inside) <= max(self._close_texture(beside), _FLAT)
        )

    def _close_texture(self, where: Mask) -> float:
        corner = np.array([side.start for side in self.box])
        return self.view.close_texture(np.argwhere(where) + corner, self.reach / 2)

    @cached_property
    def _depths(self) -> NDArray[np.float32]:
        return distance_to(~np.pad(self.mask, 1))[1:-1, 1:-1]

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
        smooth = density(self.mask, self.reach) > 0.5
        return self._share(smooth & strong, smooth | strong)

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
    def _glass(self) -> Mask:
        return self.view.low[self.box] >= _GLASS

    def _share(self, mask: Mask, of: Mask) -> float:
        return int(np.count_nonzero(mask & of)) / max(int(np.count_nonzero(of)), 1)

    @cached_property
    def on_glass(self) -> float:
        return self._share(opened(self._glass, 1), self._around & ~self.pen.strong[self.box])

    @cached_property
    def stray(self) -> float:
        """The share of its surroundings that has its colour."""
        return self._share(self.pen.strong[self.box], self._around)

    @cached_property
    def texture(self) -> float:
        return float(np.median(self.view.texture[self.box][self._inside]))

    @property
    def texture_beside(self) -> float:
        beside = self._around & ~self._glass
        return float(np.median(self.view.texture[self.box][beside])) if beside.any() else 0


def _with_rim(pen: _Pen, marks: list[_Mark], reach: float) -> Mask:
    """The marks, what fades out from them, and a margin. `reach` is half the nib's width."""
    ink = np.zeros_like(pen.strong)
    for mark in marks:
        ink[mark.box] |= mark.mask
    tinted = pen.faint | pen.strong
    if pen.like_tissue and (tinted & ~ink).sum() < _RARE * (marks[0].view.low < _GLASS).sum():
        # No stain has this colour here, so a stroke that runs dry is followed across its gaps.
        ink = closed(ink | (tinted & joined_to(ink, grown(ink | tinted, reach / 2))), reach / 2)
    else:
        ink = joined_to(ink, ink | (tinted & (distance_to(ink) <= 4 + 1.5 * reach)))
    return distance_to(closed(ink, 2)) <= min(1.5 + reach / 8, 4)
