"""Find pen marks by their colour, on glass and over tissue.

Colour alone would also take blood, dense tumour, a trichrome's collagen or a blue counterstain for
ink. So it only proposes marks, and each is then judged by itself.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from napari_histograph.slides.slide import Pixels, Slide
from napari_histograph.slides.tissue import masks
from napari_histograph.slides.tissue.marks import SMOOTH, Mark, Pen, View
from napari_histograph.slides.tissue.masks import Mask, closed, distance_to, grown, joined_to
from napari_histograph.slides.tissue.strokes import find_strokes

_MOST_MARKS, _SPECK, _BLACK = 60, 12, 60  # A count, pixels, and a grey level.
_MOST = 0.25  # Of all that has their colour: marks that make up less may be a stain's.
_FIT = 0.6  # Of the nib's width.
_STAIN, _RARE, _AMID_STAIN = 0.2, 4e-5, 0.3  # Of a shade by the ink, of tissue, and of neighbours.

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


def find_ink(slide: Slide, picture: Pixels, least: float) -> Mask:
    """With its soft rim. `least` is the area of the smallest mark that can show a pen was used."""
    view, ink = View(slide, picture), np.zeros(picture.shape[:2], bool)
    for pen in _pens(view):
        if np.count_nonzero(pen.strong) < least:
            continue
        marks = list(_marks(view, pen))
        sure = [mark for mark in marks if mark.area >= least and mark.is_ink()]
        if not pen.like_tissue and 0 < sum(mark.area for mark in sure) < _MOST * pen.strong.sum():
            marks = [mark for mark in marks if mark.stands_out()]  # The rest may be nuclei.
            sure = [mark for mark in sure if mark in marks]
        if sure:
            ink |= _with_rim(sure + [mark for mark in marks if mark.is_trace(sure[0])])
    return ink | find_strokes(view, ink)


def _pens(view: View) -> Iterator[Pen]:
    hue, saturation, value = cv2.split(cv2.cvtColor(view.picture, cv2.COLOR_RGB2HSV))

    def within(spans: Spans) -> Mask:
        limits = np.full(256, 255, np.uint8)
        for first, last, least in spans:
            limits[first : last + 1] = least
        return saturation > cv2.LUT(hue, limits)

    def grey(brightest: int, power: float) -> Mask:
        """The least optical density of the three is at least `power` times the greatest."""
        limits = (255 * (np.arange(256) / 255) ** power).clip(max=brightest).astype(np.uint8)
        return value <= np.maximum(cv2.LUT(view.low, limits), _BLACK)

    shaded = grey(115, 0.55) | grey(235, 0.82)
    yield Pen(within(_BLUE_GREEN), within(_FAINT_BLUE_GREEN) | shaded, False)
    yield Pen(grey(95, 0.58) | grey(175, 0.8), shaded, False)
    yield Pen(within(_RED), within(_FAINT_RED), True)
    yield Pen(within(_YELLOW), within(_FAINT_YELLOW), True)
    yield Pen(within(_PURPLE), within(_FAINT_PURPLE), True)


def _marks(view: View, pen: Pen) -> Iterator[Mark]:
    """The largest first. A dry pen's streaks make one mark."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(closed(pen.strong, 1).view(np.uint8))
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:_MOST_MARKS]:
        left, top, width, height, area = stats[label].tolist()
        if area < _SPECK:
            return
        room = 8 + min(width, height) // 3
        x, y = max(left - room, 0), max(top - room, 0)
        box = np.s_[y : top + height + room, x : left + width + room]
        yield Mark(view, pen, box, labels[box] == label, area)


def _with_rim(marks: list[Mark]) -> Mask:
    """One pen's marks, what fades out from them, and a margin. The first shows the nib's width.

    A stain of the pen's hue may touch a mark, or pass for a trace. So where the nib does not fit,
    only the ink's own shades are taken.
    """
    view, pen, reach = marks[0].view, marks[0].pen, marks[0].reach
    marked, rim = np.zeros_like(pen.strong), 4 + 1.5 * reach
    for mark in marks:
        marked[mark.box] |= mark.mask
    ink = masks.swept(marked & pen.strong, _FIT * reach)
    near, bare = distance_to(ink) <= rim, grown(masks.opened(view.glass, reach / 2), 1.5 * reach)
    beside = distance_to(marked) <= rim
    cells = (view.texture > SMOOTH) & ~(near | marked | (bare & beside))
    own = _own_shades(view, pen.faint | pen.strong, near, cells)
    ink |= joined_to(marked, own & beside)
    if pen.like_tissue:  # Less of its colour counts as strong, so it is followed where it runs dry.
        ink |= own & joined_to(ink, grown(ink | own, reach / 2))
        ink |= closed(ink, reach / 2) & bare
    return distance_to(closed(ink, 2)) <= min(1.5 + reach / 8, 4)


def _own_shades(view: View, tinted: Mask, near: Mask, tissue: Mask) -> Mask:
    """The tinted pixels whose shades are found `near` the ink, and hardly in `tissue`."""
    shades = np.ravel_multi_index(tuple(view.picture[tinted].T // 16), (16, 16, 16))
    here, there = (np.bincount(shades[part[tinted]], minlength=16**3) for part in (near, tissue))
    stain = np.zeros_like(tinted)
    stain[tinted] = (there > _STAIN * here + _RARE * np.count_nonzero(tissue))[shades]
    return tinted & ~stain & (masks.density(stain, 3) < _AMID_STAIN)
