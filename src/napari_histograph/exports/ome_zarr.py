"""A slide's overview, with tissue, clusters and votes as labels: OME-Zarr 0.4, zarr format 2."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from napari_histograph.errors import StorageError
from napari_histograph.exports import colours
from napari_histograph.files.atomic import whole_folder
from napari_histograph.imaging.patch_map import paint
from napari_histograph.imaging.slide import Level, Slide
from napari_histograph.result import Result

_VERSION = "0.4"
_COMPRESSOR: Any = {"id": "zlib", "level": 3}  # One that QuPath reads.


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
    labels = {"tissue": (result.tissue.mask, {1: colours.TISSUE})}
    for level, clusters in enumerate(
        result.explanation.clusters.T if result.explanation else (), 1
    ):
        palette = colours.cluster_palette(clusters)
        labels[f"clusters_{level}"] = paint(result.grid, clusters).stretched(shape), palette
    for level, ballot in enumerate(result.ballots):
        palette = dict(enumerate(colours.class_colours(result.require_call().classes), 1))
        labels[f"votes_{level}"] = ballot.tiling.paint(ballot.winners + 1).stretched(shape), palette
    # In memory first: after one write has failed, zarr goes on with others in the background.
    files: dict[str, Any] = {}
    root = zarr.open_group(files, mode="w", zarr_format=2)
    _write_image(root, picture.transpose(2, 0, 1), result)
    folder = root.create_group("labels", attributes={"labels": list(labels)})
    for name, (raster, palette) in labels.items():
        group = folder.create_group(name)
        _write_image(group, raster.astype(np.uint16)[None], result)
        group.attrs["image-label"] = {
            "version": _VERSION,
            "colors": [{"label-value": n, "rgba": [*c, 255]} for n, c in palette.items()],
            "source": {"image": "../../"},
        }
    with whole_folder(path) as staged:
        for name, content in files.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_bytes(content.to_bytes())


def _write_image(group: zarr.Group, pixels: NDArray[Any], result: Result) -> None:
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
            "axes": [
                {"name": "c", "type": "channel"},
                *({"name": name, "type": "space", **unit} for name in "yx"),
            ],
            "datasets": [{"path": "0", "coordinateTransformations": [scale]}],
        }
    ]
