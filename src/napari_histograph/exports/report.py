"""A result and its review as one HTML file that needs no other."""

import base64
import io
from pathlib import Path

from PIL import Image

from napari_histograph.exports.templates import render
from napari_histograph.files.atomic import whole_file
from napari_histograph.files.discovery import stem
from napari_histograph.progress import Progress
from napari_histograph.rendering.figure import NOTICE, draw_figure
from napari_histograph.rendering.layers import layers_of
from napari_histograph.rendering.layers.layer import ranked
from napari_histograph.results import findings
from napari_histograph.results.result import Result
from napari_histograph.slides.slide import NO_POSITIONS, Level, Pixels, Slide
from napari_histograph.slides.tiling.grid import row_numbers

_REGIONS, _REGION_SIDE = 8, 224


def write_report(
    result: Result, slide: Slide, picture: Pixels, path: Path, progress: Progress
) -> None:
    """`picture` is the whole slide, as `backdrop` gives it."""
    call = result.require_call()
    peaks = findings.strongest_regions(result, call.finding)[: _REGIONS * result.slide.positioned]
    size = Level(_REGION_SIDE, _REGION_SIDE)
    figures = []
    for layer in ranked(layers_of(result).values()):
        progress.check()
        figures.append((layer.title, _jpeg(draw_figure(layer, picture)), *layer.details()))
    page = render(
        "report.html",
        name=stem(result.slide.path.name),
        result=result,
        call=call,
        notice=NOTICE,
        second_opinion=findings.second_opinion(result),
        figures=figures,
        regions=[
            (x, y, _jpeg(Image.fromarray(slide.picture(x, y, width, height, size))))
            for x, y, width, height in result.parts.boxes[peaks].tolist()
        ],
        no_positions=NO_POSITIONS,
        rows=[] if result.slide.positioned else _strongest_rows(result, call.finding),
    )
    with whole_file(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _strongest_rows(result: Result, label: str) -> list[int]:
    return row_numbers(result.grid)[findings.strongest(result, label, _REGIONS)].tolist()


def _jpeg(image: Image.Image) -> str:
    image.save(encoded := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
