"""Images and files for tests."""

from functools import cache

import numpy as np
import tifffile
from PIL import Image

from napari_histograph.imaging.synthetic import draw_field, draw_slide, write_pyramid


def field(size=448, tumour=False, seed=0):
    return draw_field(size, tumour, np.random.default_rng(seed))


def glass(width=1200, height=900, colour=(241, 239, 243), noise=2):
    grain = np.random.default_rng(0).normal(0, noise, (height, width, 3))
    return (np.array(colour) + grain).clip(0, 255).astype(np.uint8)


@cache
def section():
    """A slide's pixels, and where its tumour is."""
    return draw_slide(2048, 1536, np.random.default_rng(99))


def write_slide(path):
    write_pyramid(section()[0], path)
    return path


def write_photo(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_tiff(path, pixels, mpp=None, **options):
    if mpp:
        options |= {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "centimeter"}
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, **options)
    return path


def write_cohort(folder, patients, classes=("normal", "tumour"), mpp=0.5):
    for number in range(patients):
        pixels = field(tumour=bool(number % 2), seed=number)
        path = folder / classes[number % 2] / f"p{number}" / f"p{number}_a.tif"
        write_tiff(path, pixels, mpp, tile=(256, 256))
    return folder
