"""A slide's overview, with its layers as labels: OME-Zarr 0.4, zarr format 2."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from napari_histograph.annotations.annotation import cover
from napari_histograph.errors import StorageError
from napari_histograph.files.atomic import whole_folder
from napari_histograph.rendering import colours
from napari_histograph.rendering.legends import disagreements, left_out
from napari_histograph.results import findings
from napari_histograph.results.result import Result
from napari_histograph.slides.slide import Level, Slide

_VERSION = "0.4"
_COMPRESSOR: Any = {"id": "zlib", "level": 3}  # One that QuPath reads.
# Without it, viewers show three channels of fluorescence, each stretched by itself.
_TRUE_COLOUR: dict[str, Any] = {
    "rdefs": {"model": "color"},
    "channels": [
        {"label": label, "color": colour, "active": True}
        | {"window": {"min": 0, "max": 255, "start": 0, "end": 255}}
        for label, colour in (("red", "FF0000"), ("green", "00FF00"), ("blue", "0000FF"))
    ],
}


def write_ome_zarr(result: Result, slide: Slide, path: Path) -> None:
    """Everything is at the resolution of the tissue mask."""
    if (
        path.exists()
        and not (path / ".zgroup").exists()
        and (path.is_file() or any(path.iterdir()))
    ):
        raise StorageError(f"{path}: exists and is not an OME-Zarr. Choose another name.")
    shape = result.tissue.mask.shape
    picture = slide.picture(0, 0, slide.width, slide.height, Level(shape[1], shape[0]))
    labels = {name: (raster, meanings) for name, raster, meanings in _labels(result, shape)}
    # In memory first: after one write has failed, zarr goes on with others in the background.
    files: dict[str, Any] = {}
    root = zarr.open_group(files, mode="w", zarr_format=2)
    called = f"Called {result.call.summary()}" if result.call else "Overview"
    _write_image(root, called, picture.transpose(2, 0, 1), result)
    root.attrs["omero"] = {"version": _VERSION, "name": called, **_TRUE_COLOUR}
    folder = root.create_group("labels", attributes={"labels": list(labels)})
    for name, (raster, meanings) in labels.items():
        group = folder.create_group(name)
        _write_image(group, name, raster.astype(np.uint16)[None], result)
        group.attrs["image-label"] = {
            "version": _VERSION,
            "colors": [{"label-value": n, "rgba": [*c, 255]} for n, (c, _) in meanings.items()],
            "properties": [{"label-value": n, "class": text} for n, (_, text) in meanings.items()],
            "source": {"image": "../../"},
        }
    with whole_folder(path) as staged:
        for name, content in files.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_bytes(content.to_bytes())


def _labels(
    result: Result, shape: tuple[int, ...]
) -> Iterator[tuple[str, NDArray[Any], dict[int, tuple[colours.Colour, str]]]]:
    """Each label image's name and values, and each value's colour and meaning."""
    yield "tissue", result.tissue.mask, {1: (colours.TISSUE, "tissue")}
    if meanings := left_out(result):
        yield "left_out", result.tissue.left_out, meanings
    by_class = {}
    if call := result.call:
        by_class = dict(enumerate(zip(colours.class_colours(call), call.classes, strict=True), 1))
    if result.explanation:
        for level, clusters in enumerate(result.explanation.clusters.T, 1):
            palette = colours.cluster_palette(clusters).items()
            meanings = {n: (colour, result.review.cluster_title(level, n)) for n, colour in palette}
            yield f"clusters_{level}", findings.rasterise(result, clusters).values, meanings
        strengths = findings.strengths(result)
        strong = (strengths.argmax(axis=1) + 1) * (strengths.max(axis=1) >= findings.EVIDENCE_SHARE)
        yield "evidence", findings.rasterise(result, strong).values, by_class
    for level, votes_at in enumerate(result.vote_levels):
        winners = findings.spread_ballot(result, votes_at, votes_at.winners + 1)
        yield f"votes_{level}", winners.values, by_class
    if result.second and (meanings := disagreements(result)):
        kinds = findings.rasterise(result, findings.disagreement(result))
        yield "disagreement", kinds.values, meanings
    if drawn := result.review.annotations:
        groups, values = colours.group_colours(drawn), np.zeros(shape, np.uint16)
        for number, group in enumerate(groups, 1):
            members = [annotation for annotation in drawn if annotation.group == group]
            values[cover(members, shape, result.slide.width, result.slide.height)] = number
        yield "annotations", values, {n: (c, g) for n, (g, c) in enumerate(groups.items(), 1)}


def _write_image(group: zarr.Group, title: str, pixels: NDArray[Any], result: Result) -> None:
    slide = result.slide
    group.create_array(
        "0",
        data=pixels,
        chunks=(1, 1024, 1024),
        compressors=_COMPRESSOR,
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    unit = {"unit": "micrometer"} if slide.mpp else {}
    cell = np.array([slide.height, slide.width]) / pixels.shape[1:] * (slide.mpp or 1)
    scale = {"type": "scale", "scale": [1.0, *cell.tolist()]}
    group.attrs["multiscales"] = [
        {
            "version": _VERSION,
            "name": title,
            "axes": [
                {"name": "c", "type": "channel"},
                *({"name": name, "type": "space", **unit} for name in "yx"),
            ],
            "datasets": [{"path": "0", "coordinateTransformations": [scale]}],
        }
    ]
