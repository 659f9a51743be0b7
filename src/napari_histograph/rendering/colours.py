"""The colours of overlays, the same in the viewer and in every export.

They come from the Okabe-Ito palette, which colour-blind readers can tell apart.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from napari_histograph.annotations.annotation import Annotation
from napari_histograph.annotations.annotation import Colour as Colour
from napari_histograph.results.result import Call
from napari_histograph.slides.tissue.detection import Artefact

TISSUE: Colour = (0, 158, 115)
PATCHES: Colour = (86, 180, 233)
NODES: Colour = (240, 228, 66)
TOUCHING: Colour = (0, 0, 0)
ALIKE: Colour = (0, 114, 178)
SUPPORTS: Colour = (255, 176, 0)
OPPOSES: Colour = (0, 114, 178)
DECIDING: Colour = (0, 0, 0)
PROBLEM: Colour = (225, 100, 0)  # It can be read on light and dark themes alike.
NEIGHBOURS: Colour = (0, 255, 255)
REGION: Colour = (0, 158, 115)
LEFT_OUT: dict[int, Colour] = {
    Artefact.INK: (213, 94, 0),
    Artefact.COVERSLIP_EDGE: (240, 228, 66),
    Artefact.UNSCANNED: (130, 130, 130),
}

_HUES = np.array(
    [
        (230, 159, 0),
        (86, 180, 233),
        (0, 158, 115),
        (240, 228, 66),
        (0, 114, 178),
        (213, 94, 0),
        (204, 121, 167),
        (130, 130, 130),
    ]
)
SERIES: list[Colour] = [tuple(_HUES[n].tolist()) for n in (4, 5, 2, 6, 0, 1, 7, 3)]
_SKY_BLUE = 2
# Each later round of the eight hues is mixed with white (above zero) or black (below).
_SHADES = (0.0, -0.35, 0.45, 0.22)


def category_colour(number: int) -> Colour:
    """For clusters and classes, numbered from 1."""
    turn, hue = divmod(number - 1, len(_HUES))
    shade = _SHADES[turn % len(_SHADES)]
    red, green, blue = (_HUES[hue] * (1 - abs(shade)) + 255 * max(shade, 0)).round().astype(int)
    return int(red), int(green), int(blue)


def class_colours(call: Call) -> list[Colour]:
    """A class that means "nothing found" is sky blue, so that the first finding is orange."""
    classes, quiet = call.classes, call.normal
    numbers = (number for number in count(1) if not (quiet and number == _SKY_BLUE))
    return [category_colour(_SKY_BLUE if label == quiet else next(numbers)) for label in classes]


def outline_colour(index: int) -> Colour:
    """Green and the blues first, which show on tissue and on amber evidence alike."""
    return category_colour((3, 5, 2)[index] if index < 3 else index + 3)


def group_colours(annotations: Sequence[Annotation]) -> dict[str, Colour]:
    """For each group of annotations, the colour of its first, or else one of ours."""
    found: dict[str, Colour] = {}
    for annotation in annotations:
        found.setdefault(annotation.group, annotation.colour or outline_colour(len(found)))
    return found


def coloured(annotations: Sequence[Annotation]) -> list[Annotation]:
    """Those with no colour get their group's."""
    palette = group_colours(annotations)
    return [replace(each, colour=each.colour or palette[each.group]) for each in annotations]


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
