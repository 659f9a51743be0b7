"""A slide's overview, with its layers as labels: OME-Zarr 0.4, zarr format 2."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from napari_histograph.annotations.annotation import cover
from napari_histograph.errors import StorageError
from napari_histograph.files.atomic import whole_folder
from napari_histograph.rendering import colours
from napari_histograph.rendering.layers import layers_of
from napari_histograph.rendering.layers.layer import Category, GradedMap, LabelMap
from napari_histograph.results.result import Result
from napari_histograph.slides.slide import Level, Slide
from napari_histograph.slides.tiling.patch_map import Raster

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
    labels = {name: (raster, meanings) for name, raster, meanings in _labels(result) if meanings}
    # In memory first: after one write has failed, zarr goes on with others in the background.
    files: dict[str, Any] = {}
    root = zarr.open_group(files, mode="w", zarr_format=2)
    called = f"Called {result.call.summary()}" if result.call else "Overview"
    _write_image(root, called, picture.transpose(2, 0, 1), result)
    root.attrs["omero"] = {"version": _VERSION, "name": called, **_TRUE_COLOUR}
    folder = root.create_group("labels", attributes={"labels": list(labels)})
    for name, (raster, meanings) in labels.items():
        group = folder.create_group(name)
        values = raster.values if raster.values.shape == shape else raster.stretched(shape)
        _write_image(group, name, values.astype(np.uint16)[None], result)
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


def _labels(result: Result) -> Iterator[tuple[str, Raster, Mapping[int, Category]]]:
    """Each label image's name, values and categories."""
    for name, alike in groupby(layers_of(result).values(), lambda it: it.key.partition(":")[0]):
        layers = list(alike)
        for layer in layers:
            if isinstance(layer, LabelMap) and layer.labelled:
                yield layer.key, layer.spread(layer.values()), layer.categories()
        if graded := [layer for layer in layers if isinstance(layer, GradedMap)]:
            strengths = np.stack([layer.strengths() for layer in graded])
            strongest = (strengths.argmax(0) + 1) * (strengths.max(0) >= graded[0].threshold)
            categories = dict(enumerate((layer.category() for layer in graded), 1))
            yield name, graded[0].spread(strongest), categories
    if drawn := result.review.annotations:
        groups, size = colours.group_colours(drawn), (result.slide.width, result.slide.height)
        values = np.zeros(result.tissue.mask.shape, np.uint16)
        for number, group in enumerate(groups, 1):
            values[cover((a for a in drawn if a.group == group), values.shape, *size)] = number
        categories = dict(enumerate(map(Category, groups.values(), groups), 1))
        yield "annotations", Raster.spanning(values, *size), categories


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
