"""OME-Zarr folders, of version 0.4 or 0.5."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import zarr
from numpy.typing import NDArray

from napari_histograph.errors import SlideError
from napari_histograph.slides.readers import layout
from napari_histograph.slides.readers.layout import Channel, colour_order, is_tissue, microns
from napari_histograph.slides.readers.pixels import to_bytes, to_rgb, white_level
from napari_histograph.slides.readers.tiled import TiledSlide
from napari_histograph.slides.slide import Level, Pixels, damaged, plausible_mpp

_SAMPLED_TILES = 64


class ZarrSlide(TiledSlide):
    def __init__(self, path: Path) -> None:
        group, picture = _picture(path)
        self._arrays: list[Any] = [group[level["path"]] for level in picture["datasets"]]
        self._axes = [axis["name"].lower() for axis in picture["axes"]]
        sizes = dict(zip(map(str.upper, self._axes), self._arrays[0].shape, strict=True))
        layout.require_flat(path, sizes, count := sizes.get("C", 1))
        orders = [colour_order(path, said, count) for said in _channels(path, group)]
        self._order = next(filter(None, orders), slice(None))
        self.tile_sizes = [self._plane(array.chunks) for array in self._arrays]
        super().__init__(
            path,
            [self._plane(array.shape) for array in self._arrays],
            plausible_mpp(path, *(_microns(picture, self._axes.index(axis)) for axis in "xy")),
            scanned=len(self._arrays) > 1,
            scanner="OME-Zarr",
        )

    def _plane(self, shape: tuple[int, ...]) -> Level:
        return Level(*(shape[self._axes.index(axis)] for axis in "xy"))

    def _tile(self, level: int, row: int, column: int) -> Pixels:
        samples = self._samples(level, row, column)[..., self._order]
        return to_rgb(to_bytes(samples, self._white), alpha=False)

    def _samples(self, level: int, row: int, column: int) -> NDArray[Any]:
        tile = self.tile_sizes[level]
        spans = {
            "y": slice(row * tile.height, (row + 1) * tile.height),
            "x": slice(column * tile.width, (column + 1) * tile.width),
        }
        samples = self._arrays[level][tuple(spans.get(axis, slice(None)) for axis in self._axes)]
        samples = np.moveaxis(samples, [self._axes.index(axis) for axis in "yx"], (0, 1))
        return np.ascontiguousarray(samples).reshape(*samples.shape[:2], -1)

    @cached_property
    def _white(self) -> float:
        if self._arrays[0].dtype == np.uint8:
            return 255
        size, tile = self.levels[-1], self.tile_sizes[-1]
        places = list(np.ndindex(-(-size.height // tile.height), -(-size.width // tile.width)))
        sampled = places[:: len(places) // _SAMPLED_TILES + 1]
        return white_level(np.array([np.nanmax(self._samples(-1, *at)) for at in sampled]))


def _picture(path: Path) -> tuple[Any, Any]:
    """The group that holds the tissue, and its description."""
    root = zarr.open_group(path, mode="r")
    # bioformats2raw numbers a file's pictures, among them its label.
    groups = [root] if _described(root) else [g for name, g in root.groups() if name.isdigit()]
    found = [(g, p) for g in groups for p in _described(g)[:1] if is_tissue(p.get("name") or "")]
    if not found:
        raise damaged(path, "it holds no OME-Zarr picture")
    if len(found) > 1:
        raise layout.several_scenes(path, len(found))
    if not isinstance(found[0][1].get("axes", [""])[0], dict):
        raise SlideError(path, "is OME-Zarr from before version 0.4. Convert it again.")
    return found[0]


def _described(group: Any) -> list[Any]:
    return group.attrs.get("ome", group.attrs).get("multiscales", [])


def _channels(path: Path, group: Any) -> Iterator[list[Channel]]:
    """As the picture lists them, and as the OME-XML does that bioformats2raw puts beside it."""
    listed = group.attrs.get("ome", group.attrs).get("omero", {}).get("channels", [])
    yield [Channel(str(said.get("label") or ""), _colour(said.get("color"))) for said in listed]
    if group.basename.isdigit() and (xml := path / "OME/METADATA.ome.xml").is_file():
        pictures = ElementTree.fromstring(xml.read_text("utf-8", "replace")).findall("*/{*}Pixels")
        yield from map(layout.ome_channels, pictures[int(group.basename) :][:1])


def _colour(written: object) -> int | None:
    digits = re.fullmatch("#?([0-9a-fA-F]{6})", str(written))
    return int(digits[1], 16) if digits else None


def _microns(picture: Any, axis: int) -> float | None:
    """A scale with no unit is in pixels."""
    size = microns(picture["axes"][axis].get("unit"))
    for owner in (picture, picture["datasets"][0]):
        for step in owner.get("coordinateTransformations", []):
            if size and step["type"] == "scale":
                size *= step["scale"][axis]
    return size
