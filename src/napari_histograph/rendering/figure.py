"""A slide with one overlay, a caption, a legend and a scale bar, drawn without a display."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_histograph.annotations.annotation import lines
from napari_histograph.files.atomic import whole_file
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers.layer import Layer
from napari_histograph.results import findings
from napari_histograph.results.result import Result
from napari_histograph.slides.slide import NO_POSITIONS, Pixels, Slide

NOTICE = "For research use only. Not for diagnosis."
_LONGEST_SIDE, _LEAST_WIDTH = 1600, 640
_MARGIN, _LINE, _FONT_SIZE = 14, 26, 17
_BLACK = (0, 0, 0)
_Font = ImageFont.ImageFont | ImageFont.FreeTypeFont


def backdrop(slide: Slide) -> Pixels:
    return slide.overview(max(max(slide.width, slide.height) / _LONGEST_SIDE, 1))


def draw_figure(layer: Layer, picture: Pixels) -> Image.Image:
    """`picture` is the whole slide, as `backdrop` gives it."""
    result, rgba = layer.result, layer.picture().stretched(picture.shape)
    opacity = rgba[..., 3:] / 255
    blended = Image.fromarray((picture * (1 - opacity) + rgba[..., :3] * opacity).astype(np.uint8))
    entries = [*layer.legend(), *_draw_outlines(result, blended)]
    width = max(blended.width, _LEAST_WIDTH)
    font = ImageFont.load_default(_FONT_SIZE)
    caption = list(_caption(layer, font, width - 2 * _MARGIN))
    room = _LINE * (len(caption) + len(entries) + 4)
    figure = Image.new("RGB", (width, blended.height + room), "white")
    figure.paste(blended)
    pen, top = ImageDraw.Draw(figure), blended.height + _MARGIN
    if result.slide.positioned:
        _scale_bar(pen, font, result, blended.width, top)
    for text, ink in caption:
        pen.text((_MARGIN, top := top + _LINE), text, ink, font)
    left, top = float(_MARGIN), top + _LINE
    for colour, text in entries:
        length = _LINE + pen.textlength(text, font) + _MARGIN
        if left + length > width:
            left, top = _MARGIN, top + _LINE
        pen.rectangle((left, top + 2, left + _FONT_SIZE, top + 2 + _FONT_SIZE), colour)
        pen.text((left + _LINE, top), text, "black", font)
        left += length
    pen.text((_MARGIN, top + _LINE), NOTICE, "dimgrey", font)
    return figure.crop((0, 0, width, top + 2 * _LINE + _MARGIN))


def _caption(layer: Layer, font: _Font, width: int) -> Iterator[tuple[str, colours.Colour]]:
    """Lines that fit the width, each with its ink."""
    result, calls = layer.result, {"Call": layer.result.call}
    if layer.compares and result.second:
        calls["Second model"] = result.second.call
    paragraphs = [] if result.slide.positioned else [(NO_POSITIONS, colours.PROBLEM)]
    for title, call in calls.items():
        if call:
            paragraphs.append((f"{title}: {findings.headline(call)}", _BLACK))
            if call.flags:
                paragraphs.append((f"Flagged: {'; '.join(call.flags)}", colours.PROBLEM))
    for text, ink in [*paragraphs, (layer.title, _BLACK)]:
        line = ""
        for word in text.split():
            if line and font.getlength(f"{line} {word}") > width:
                yield line, ink
                line = ""
            line = f"{line} {word}".lstrip()
        yield line, ink


def _draw_outlines(result: Result, image: Image.Image) -> list[tuple[colours.Colour, str]]:
    """The annotations and the region. Returns their part of the legend."""
    pen, scale = ImageDraw.Draw(image), image.width / result.slide.width
    palette = colours.group_colours(result.review.annotations)
    for annotation in result.review.annotations:
        for line in lines(annotation.shape, 4 / scale):
            pen.line((line * scale).ravel().tolist(), palette[annotation.group], 3, "curve")
    if result.region:
        x, y, width, height = np.array(result.region) * scale
        pen.rectangle((x, y, x + width, y + height), outline=colours.REGION, width=3)
    outlined = [(colour, f"outline: {group}") for group, colour in palette.items()]
    return outlined + [(colours.REGION, "the region called")] * bool(result.region)


def _scale_bar(pen: ImageDraw.ImageDraw, font: _Font, result: Result, width: int, top: int) -> None:
    across = result.slide.width * (result.slide.mpp or 1)
    power = 10 ** math.floor(math.log10(across / 4))
    length = max(step * power for step in (1, 2, 5) if step * power <= across / 4)
    right = _MARGIN + length / across * width
    pen.rectangle((_MARGIN, top + 8, right, top + 13), "black")
    label = f"{length / 1000:g} mm" if result.slide.mpp else f"{length:g} pixels"
    pen.text((right + _MARGIN, top), label, "black", font)


def write_png(image: Image.Image, path: Path) -> None:
    with whole_file(path) as temporary:
        image.save(temporary, "PNG", compress_level=3)
