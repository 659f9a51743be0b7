"""What the feature files of CLAM, TRIDENT, STAMP and Histograph say of their patches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from napari_histograph.imaging.grid import Floats, Grid
from napari_histograph.settings import Extraction, PixelSize, Stain

# Starts the name of an encoder that another tool ran, and that Histograph therefore cannot.
IMPORTED = "imported "
# TRIDENT's convention for naming a pixel size: 0.5 µm is 20x.
MAGNIFICATION_TIMES_MPP = 10
_STAMP_TILE = 224
# Tools round each position by itself, so neighbours may be a little over one step apart.
_STEP_SLACK = 1.02


class Making(BaseModel, frozen=True):
    """How a file's features were made, as far as it says. Sizes are in working pixels.

    Attributes:
        weights_checksum: empty unless Histograph made them.
    """

    feature_count: int = Field(ge=1, le=2**16)
    encoder: str = "unnamed"
    weights_checksum: str = ""
    encoding: str = "whole"
    precision: str = "unknown"
    stain: Stain = "none"
    patch_size: int | None = Field(None, ge=1)
    stride: int | None = None
    mpp: PixelSize | None = None

    @property
    def name(self) -> str:
        """For a model to record. Another tool's features are known by all that their file says."""
        return self.encoder if self.weights_checksum else IMPORTED + self.summary()

    def summary(self) -> str:
        patches = f" of {self.patch_size} px patches" if self.patch_size else ""
        scale = f" at {self.mpp:.3g} µm" if self.mpp else ""
        return f"{self.encoder} ({self.feature_count} features{patches}{scale})"

    def differences(self, other: "Making") -> str:
        """Empty if there are none."""
        return "; ".join(
            f"{key.replace('_', ' ')} {ours}, not {theirs}"
            for (key, value), (_, others) in zip(self, other, strict=True)
            if (ours := _shown(value)) != (theirs := _shown(others))
        )


def _shown(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value or "unknown")


@dataclass(frozen=True)
class Layout:
    """`grid` is in the file's own order. `mpp` is level 0's, and `source` says what wrote it."""

    grid: Grid
    mpp: float | None
    making: Making
    source: str


def read_layout(file: Any, features: Any, slide_mpp: float | None) -> Layout:
    """Of an open HDF5 file. Attributes that make no sense raise whatever they lead to."""
    coords, count = file["coords"][:].astype(float), features.shape[1]
    if not (np.isfinite(coords).all() and 0 <= coords.min() <= coords.max() < 2**31):
        raise ValueError("its coords are not positions on a slide")
    said = {
        key: value.item() if isinstance(value, np.generic) else value
        for part in (file, file["coords"], features)
        for key, value in part.attrs.items()
    }
    if "weights_checksum" in said and "origins" in file:
        own = _own(file["origins"], said, count)
        if np.array_equal(own.grid.coords, coords):  # Or else another program has edited it.
            return own
    if "tile_size_um" in said or said.get("unit") in ("um", b"um"):
        return _stamp(coords, said, count, slide_mpp)
    return _clam_or_trident(coords, said, count)


def _own(origins: Any, said: dict[str, Any], count: int) -> Layout:
    side, stride = said["patch_size"], said["patch_size"] - said["overlap"]
    Extraction(patch_size=side, encoding=said["encoding"])  # A model must be able to record them.
    extent = said["level0_width"], said["level0_height"]
    grid = Grid(origins[:], side, stride, Extraction().min_tissue, origins.attrs["scale"], *extent)
    making = Making.model_validate(said | {"feature_count": count, "stride": stride})
    return Layout(grid, said.get("level0_mpp"), making, "Histograph features")


def _stamp(coords: Floats, said: dict[str, Any], count: int, slide_mpp: float | None) -> Layout:
    """Its positions are in micrometres. Without the slide's pixel size, its tiles' own serves."""
    length = said.get("tile_size_um") or said["tile_size"]
    side = said.get("tile_size_px", _STAMP_TILE)
    encoder = said.get("extractor", "unnamed")
    making = Making(feature_count=count, encoder=encoder, patch_size=side, mpp=length / side)
    mpp = slide_mpp or length / side
    size = round(length / mpp)
    return Layout(_level0_grid(coords / mpp, size, size), mpp, making, "STAMP features")


def _clam_or_trident(coords: Floats, said: dict[str, Any], count: int) -> Layout:
    """CLAM states nothing. TRIDENT's magnifications are rounded, so give level 0 no pixel size."""
    side, size = said.get("patch_size"), said.get("patch_size_level0")
    magnification = said.get("target_magnification")
    making = Making(
        feature_count=count,
        encoder=said.get("encoder", "unnamed"),
        patch_size=side,
        mpp=magnification and MAGNIFICATION_TIMES_MPP / magnification,
    )
    step = round(size * (1 - said.get("overlap", 0) / side)) if side and size else size
    extent = said.get("level0_width", 0), said.get("level0_height", 0)
    scan = f" of a {said['level0_magnification']:g}x scan" if "level0_magnification" in said else ""
    return Layout(_level0_grid(coords, size, step, extent), None, making, f"features{scan}")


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
