"""What the feature files of CLAM, TRIDENT, STAMP and Histograph say of their patches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from napari_histograph.files.feature_arrays import Arrays, table_shape
from napari_histograph.settings import Extraction, GlassHandling, PixelSize, Stain
from napari_histograph.slides.tiling.grid import Floats, Grid, in_rows, position_keys

# Starts the name of an encoder that another tool ran, and that Histograph therefore cannot.
IMPORTED = "imported "
# TRIDENT's convention for naming a pixel size: 0.5 µm is 20x.
MAGNIFICATION_TIMES_MPP = 10
_STAMP_TILE = 224
# Tools round each position by itself, so neighbours may be a little over one step apart.
_STEP_SLACK = 1.02
_SAME_SCALE, _FEWEST_FOR_A_SPACING = 1.1, 4
_UNPLACED = "features without positions"


class FeatureSpec(BaseModel, frozen=True):
    """How a file's features were made, as far as it says. Sizes are in working pixels.

    Attributes:
        weights_checksum: empty unless Histograph made them.
        level, spacing: the pyramid level, and the level-0 pixels from one patch to the next. They
            hint at a scale that the file does not state, but also differ between scans.
    """

    feature_count: int = Field(ge=1, le=2**16)
    encoder: str = "unnamed"
    weights_checksum: str = ""
    encoding: str = "whole"
    precision: str = "unknown"
    stain: Stain = "none"
    glass: GlassHandling = "kept"
    patch_size: int | None = Field(None, ge=1)
    stride: int | None = None
    mpp: PixelSize | None = None
    level: int | None = None
    spacing: int | None = None

    @property
    def name(self) -> str:
        """For a model to record. Another tool's features are known by all that their file says."""
        return self.encoder if self.weights_checksum else IMPORTED + self.summary()

    def summary(self) -> str:
        patches = f" of {self.patch_size} px patches" if self.patch_size else ""
        scale = f" at {self.mpp:.3g} µm" if self.mpp else ""
        return f"{self.encoder} ({self.feature_count} features{patches}{scale})"

    def differences(self, other: "FeatureSpec") -> str:
        """Empty if there are none."""
        return "; ".join(
            f"{key.replace('_', ' ')} {ours}, not {theirs}"
            for (key, value), (_, others) in zip(self, other, strict=True)
            if key not in ("level", "spacing")
            if (ours := _shown(value)) != (theirs := _shown(others))
        )


def mixed_scales(files: Sequence[tuple[Path, FeatureSpec, float | None]]) -> Iterator[str]:
    """The problem with files that seem to have been cut at different magnifications, if any."""
    sizes = {mpp for _, _, mpp in files}
    known = None not in sizes and len(sizes) > 1
    levels = {path: spec.level for path, spec, _ in files if spec.level is not None and not known}
    spacings = {
        path: spec.spacing * ((known and mpp) or 1) for path, spec, mpp in files if spec.spacing
    }
    apart = "patches {:,.0f} " + ("µm" if known else "px") + " apart"
    for found, what in ((levels, "patch_level {}"), (spacings, apart)):
        ordered = sorted(found, key=found.__getitem__)
        if ordered and found[last := ordered[-1]] > found[first := ordered[0]] * _SAME_SCALE:
            yield (
                f"The files seem to have been cut at different scales: {first} has "
                f"{what.format(found[first])}, and {last} has {what.format(found[last])}. A model "
                "may learn the scale instead of the disease. Extract all of them in one way or, "
                "if the scans differ by as much, give their pixel sizes in a column mpp."
            )
            return


def _shown(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value or "unknown")


@dataclass(frozen=True)
class Layout:
    """
    Attributes:
        grid: in the file's own order.
        mpp: level 0's.
        source: what wrote it.
        positioned: whether the grid's places are the slide's.
    """

    grid: Grid
    mpp: float | None
    feature_spec: FeatureSpec
    source: str
    positioned: bool = True


def read_layout(arrays: Arrays, slide_mpp: float | None) -> Layout:
    """Attributes that make no sense raise whatever they lead to."""
    (rows, count), said = table_shape(arrays.features), arrays.said
    if arrays.coords is None:
        return Layout(in_rows(rows), None, _stated(said, count), _UNPLACED, False)
    coords = np.asarray(arrays.coords).astype(float).reshape(rows, 2)
    if not (np.isfinite(coords).all() and 0 <= coords.min() <= coords.max() < 2**31):
        raise ValueError("its coords are not positions on a slide")
    if "weights_checksum" in said and "origins" in arrays.named:
        own = _own(arrays.named["origins"], said, count)
        if np.array_equal(own.grid.coords, coords):  # Or else another program has edited it.
            return own
    if "tile_size_um" in said or said.get("unit") in ("um", b"um"):
        return _stamp(coords, said, count, slide_mpp)
    if "extractor" in said and "patch_size" not in said:
        # STAMP 1 states no unit, and some of its releases swap x and y.
        return Layout(
            _level0_grid(coords, None, None), None, _stated(said, count), _UNPLACED, False
        )
    return _clam_or_trident(coords, said, count)


def _own(origins: Any, said: dict[str, Any], count: int) -> Layout:
    side, stride = said["patch_size"], said["patch_size"] - said["overlap"]
    Extraction(patch_size=side, encoding=said["encoding"])  # A model must be able to record them.
    extent = said["level0_width"], said["level0_height"]
    grid = Grid(origins[:], side, stride, Extraction().min_tissue, origins.attrs["scale"], *extent)
    spec = FeatureSpec.model_validate(said | {"feature_count": count, "stride": stride})
    return Layout(grid, said.get("level0_mpp"), spec, "Histograph features")


def _stamp(coords: Floats, said: dict[str, Any], count: int, slide_mpp: float | None) -> Layout:
    """Its positions are in micrometres. Without the slide's pixel size, its tiles' own serves."""
    length = said.get("tile_size_um") or said["tile_size"]
    side = said.get("tile_size_px", _STAMP_TILE)
    encoder = said.get("extractor", "unnamed")
    spec = FeatureSpec(feature_count=count, encoder=encoder, patch_size=side, mpp=length / side)
    mpp = slide_mpp or length / side
    size = round(length / mpp)
    return Layout(_level0_grid(coords / mpp, size, size), mpp, spec, "STAMP features")


def _stated(said: dict[str, Any], count: int) -> FeatureSpec:
    magnification = said.get("target_magnification")
    return FeatureSpec(
        feature_count=count,
        encoder=said.get("encoder", "unnamed"),
        patch_size=said.get("patch_size"),
        mpp=magnification and MAGNIFICATION_TIMES_MPP / magnification,
        level=None if magnification else said.get("patch_level"),
    )


def _clam_or_trident(coords: Floats, said: dict[str, Any], count: int) -> Layout:
    """CLAM states nothing. TRIDENT's magnifications are rounded, so give level 0 no pixel size."""
    spec = _stated(said, count)
    side, size = spec.patch_size, said.get("patch_size_level0")
    step = round(size * (1 - said.get("overlap", 0) / side)) if side and size else size
    extent = said.get("level0_width", 0), said.get("level0_height", 0)
    scan = f" of a {said['level0_magnification']:g}x scan" if "level0_magnification" in said else ""
    grid = _level0_grid(coords, size, step, extent)
    if not spec.mpp:
        spec = spec.model_copy(update={"spacing": _spacing(grid)})
    return Layout(grid, None, spec, f"features{scan}")


def _spacing(grid: Grid) -> int | None:
    """None for a few or scattered patches, whose gaps say nothing of how they were cut."""
    keys = position_keys(grid.origins)
    steps = position_keys(grid.patch_size * np.array([[1, 0], [0, 1]]))
    pairs = np.isin(keys[:, None] + steps, keys).sum()
    return grid.patch_size if pairs >= max(len(grid) / 2, _FEWEST_FOR_A_SPACING) else None


def _level0_grid(
    coords: Floats, size: int | None, step: int | None, extent: tuple[int, int] = (0, 0)
) -> Grid:
    """Patches of no stated size are taken to touch, at the commonest gap between neighbours."""
    from scipy.spatial import KDTree  # Slow to import, and reading a slide never needs it.

    origins = coords.round().astype(np.int64)
    distinct = np.unique(origins, axis=0)
    gaps = KDTree(distinct).query(distinct, k=range(2, 10), p=np.inf)[0]
    if not step:
        nearest, counts = np.unique(gaps[:, 0], return_counts=True)
        step = int(nearest[counts.argmax()]) if len(distinct) > 1 else Extraction().patch_size
    size = int(size or step)
    stride = int(gaps[gaps <= step * _STEP_SLACK].max(initial=step))
    width, height = np.maximum(origins.max(axis=0) + size, extent).astype(int).tolist()
    return Grid(origins, size, stride, Extraction().min_tissue, 1.0, width, height)
