"""A result as one HTML file that needs no other."""

import base64
import io
from pathlib import Path

from jinja2 import Environment, PackageLoader

from napari_histograph.exports.figure import draw_figure, main_layer
from napari_histograph.exports.names import NOTICE, clusters_name, evidence_name
from napari_histograph.files.atomic import whole_file
from napari_histograph.files.discovery import stem
from napari_histograph.imaging.slide import Pixels
from napari_histograph.result import Result, percent


def write_report(result: Result, picture: Pixels, path: Path) -> None:
    call = result.require_call()
    layers = [main_layer(result)] + [evidence_name(call.prediction)] * bool(result.explanation)
    if result.explanation and (levels := result.explanation.clusters.shape[1]):
        layers.append(clusters_name(levels))
    figures = {}
    for layer in dict.fromkeys(layers):
        encoded = io.BytesIO()
        draw_figure(result, picture, layer).save(encoded, "JPEG", quality=88)
        figures[layer] = base64.b64encode(encoded.getvalue()).decode()
    templates = Environment(loader=PackageLoader(__package__ or "", "."), autoescape=True)
    templates.filters["percent"] = percent
    page = templates.get_template("report.html").render(
        name=stem(result.slide.path.name), result=result, call=call, figures=figures, notice=NOTICE
    )
    with whole_file(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
