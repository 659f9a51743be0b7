"""Drawings that look like H&E, for the demo and the sample data. They are not real tissue."""

from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_histograph.files.atomic import whole_file
from napari_histograph.files.cache import cache_folder
from napari_histograph.progress import Progress
from napari_histograph.slides.slide import Pixels, resize

MPP = 0.5
_GLASS, _LUMEN = (243, 242, 245), (246, 238, 244)
_STROMA, _FIBRE, _CYTOPLASM = (234, 178, 205), (219, 140, 182), (208, 152, 204)
_NUCLEUS, _TUMOUR_CYTOPLASM, _TUMOUR_NUCLEUS = (92, 58, 142), (186, 132, 194), (70, 40, 122)
_GLAND_SPACING = 150
_PATIENTS, _FIELD = 32, 672
_SLIDE = (4096, 3072)

Random = np.random.Generator
Region = NDArray[np.bool_]


def samples_folder() -> Path:
    return cache_folder() / "demo"


def sample_slide(folder: Path) -> Path:
    path = folder / "synthetic-slide.ome.tif"
    if not path.exists():
        write_pyramid(draw_slide(*_SLIDE, np.random.default_rng(_PATIENTS))[0], path)
    return path


def sample_cohort(folder: Path, progress: Progress) -> Path:
    """A folder of class/patient/slide."""
    cohort = folder / "synthetic-cohort"
    for number in range(_PATIENTS):
        progress.report("Drawing a synthetic cohort", number / _PATIENTS)
        tumour, name = bool(number % 2), f"synthetic-{number:02}"
        path = cohort / ("tumour" if tumour else "normal") / name / f"{name}.ome.tif"
        if not path.exists():
            write_pyramid(draw_field(_FIELD, tumour, np.random.default_rng(number)), path)
    return cohort


def draw_field(size: int, tumour: bool, rng: Random) -> Pixels:
    """A square that is all tissue: glands in stroma, with one focus of tumour if asked."""
    image = _normal(size, size, rng)
    if tumour:
        centre, radius = rng.uniform(0.3, 0.7, 2), rng.uniform(0.2, 0.32)
        _add_tumour(image, _blob(size, size, centre, (radius, radius), rng), rng)
    return _photograph(image, rng)


def draw_slide(width: int, height: int, rng: Random) -> tuple[Pixels, Region]:
    """Two sections on glass, with a tumour in the larger. Also returns where the tumour is."""
    image = _normal(width, height, rng)
    tumour = _blob(width, height, np.array([0.38, 0.42]), (0.09, 0.13), rng)
    _add_tumour(image, tumour, rng)
    tissue = _blob(width, height, np.array([0.34, 0.5]), (0.25, 0.37), rng)
    tissue |= _blob(width, height, np.array([0.8, 0.62]), (0.12, 0.22), rng)
    image[~tissue] = _GLASS
    return _photograph(image, rng), tumour


def write_pyramid(image: Pixels, path: Path) -> None:
    """As a tiled OME-TIFF that carries its pixel size and says that it is synthetic."""
    height, width = image.shape[:2]
    factors = [factor for factor in (4, 16) if min(width, height) >= 128 * factor]
    tags = {"PhysicalSizeX": MPP, "PhysicalSizeY": MPP, "Name": "Synthetic: not real tissue"}
    with whole_file(path) as temporary, tifffile.TiffWriter(temporary, ome=True) as tiff:
        for factor in (1, *factors):
            tiff.write(
                resize(image, width // factor, height // factor),
                tile=(256, 256),
                compression="jpeg",
                subifds=len(factors) if factor == 1 else None,
                subfiletype=int(factor > 1),
                metadata=tags,
            )


def _normal(width: int, height: int, rng: Random) -> Pixels:
    image = np.full((height, width, 3), _STROMA, np.uint8)
    for x, y in rng.uniform(0, (width, height), (width * height // 500, 2)):
        angle = 40 * np.sin(x / 260) + 50 * np.cos(y / 210)
        _ellipse(image, x, y, (rng.uniform(12, 30), 1.2), angle, _FIBRE)
        if rng.random() < 0.22:
            _ellipse(image, x, y + 4, (6, 2), angle, _NUCLEUS)
    for row, y in enumerate(range(0, height + _GLAND_SPACING, _GLAND_SPACING)):
        for x in range(row % 2 * _GLAND_SPACING // 2, width + _GLAND_SPACING, _GLAND_SPACING):
            if rng.random() < 0.8:
                _gland(image, x + rng.uniform(-20, 20), y + rng.uniform(-20, 20), rng)
    return image


def _gland(image: Pixels, x: float, y: float, rng: Random) -> None:
    radii = rng.uniform(38, 58, 2)
    _ellipse(image, x, y, tuple(radii), 0, _CYTOPLASM)
    _ellipse(image, x, y, tuple(radii * 0.45), 0, _LUMEN)
    for turn in np.linspace(0, 2 * np.pi, int(radii.sum() / 3.6), endpoint=False):
        across, down = (radii - 8) * (np.cos(turn), np.sin(turn))
        _ellipse(image, x + across, y + down, (6, 3), np.degrees(turn), _NUCLEUS)


def _add_tumour(image: Pixels, region: Region, rng: Random) -> None:
    """Sheets of large, crowded nuclei of uneven size."""
    image[region] = _TUMOUR_CYTOPLASM
    for y, x in rng.choice(np.argwhere(region), int(region.sum() / 330)):
        radius, shade = rng.uniform(5, 11), rng.integers(-15, 40)
        colour = tuple(int(channel + shade) for channel in _TUMOUR_NUCLEUS)
        _ellipse(image, x, y, (radius, radius * rng.uniform(0.6, 1)), rng.uniform(0, 180), colour)


def _ellipse(
    image: Pixels,
    x: float,
    y: float,
    radii: tuple[float, ...],
    angle: float,
    colour: tuple[int, ...],
) -> None:
    box = (float(x), float(y)), (2 * float(radii[0]), 2 * float(radii[1])), float(angle)
    cv2.ellipse(image, box, colour, cv2.FILLED, cv2.LINE_AA)


def _blob(
    width: int, height: int, centre: NDArray[np.float64], radii: tuple[float, float], rng: Random
) -> Region:
    """An ellipse with an uneven edge. Its centre and radii are shares of the image."""
    turns = np.linspace(0, 2 * np.pi, 200)
    reach = 1 + sum(0.05 * np.sin(wave * turns + rng.uniform(0, 7)) for wave in (2, 3, 5))
    points = centre + np.stack([reach * np.cos(turns), reach * np.sin(turns)], axis=1) * radii
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [(points * (width, height)).astype(np.int32)], 1)
    return mask.view(bool)


def _photograph(image: Pixels, rng: Random) -> Pixels:
    """A lens's blur, this batch's depth of stain, and a sensor's noise."""
    stained = 255 - (255 - cv2.GaussianBlur(image, (0, 0), 0.9)) * np.float32(rng.uniform(0.9, 1.1))
    noise = 2 * rng.standard_normal((*image.shape[:2], 1), np.float32)
    return (stained + noise).clip(0, 255).astype(np.uint8)
