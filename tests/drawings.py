"""Images and files for tests."""

from functools import cache

import cv2
import h5py
import numpy as np
import tifffile
from PIL import Image

from napari_histograph.slides.synthetic import draw_field, draw_slide, write_pyramid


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


def on_glass(path, out, ink=False):
    """An ellipse of the picture, with a pen's line along its edge."""
    pixels = np.array(Image.open(path))
    side = len(pixels)
    shape = (side // 2, side // 2), (int(0.46 * side), int(0.36 * side)), 20, 0, 360
    inside = cv2.ellipse(np.zeros((side, side), np.uint8), *shape, 1, -1)
    pixels = np.where(inside[..., None], pixels, glass(side, side))
    if ink:
        pen = cv2.ellipse(np.full_like(pixels, 255), *shape, (40, 130, 90), side // 16)
        pixels = (pixels * (cv2.GaussianBlur(pen, None, 3) / 255)).astype(np.uint8)
    return write_photo(out, pixels, quality=92)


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


def write_large_bags(folder, classes, count, seed):
    """Feature files, of which every other one has a focus of 4 patches in 2,500."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        features = rng.normal(5, 1, (50, 50, 16))
        y, x = rng.integers(49, size=2)
        features[y : y + 2, x : x + 2, :8] += 8 * (number % 2)
        (folder / classes[number % 2]).mkdir(parents=True, exist_ok=True)
        with h5py.File(folder / classes[number % 2] / f"{number}.h5", "w") as file:
            file["features"] = features.reshape(-1, 16).astype(np.float32)
            file["coords"] = np.indices((50, 50)).reshape(2, -1).T * 224
    return folder


def write_bags(folder, labels, focus=36, shift=4.0, seed=0):
    """Feature files of 36 patches. Each class but 0 shifts `focus` of them its own way."""
    rng, paths = np.random.default_rng(seed), []
    folder.mkdir(parents=True, exist_ok=True)
    for number, label in enumerate(labels):
        features = rng.normal(5, 1, (36, 12))
        features[:focus, 4 * label : 4 * label + 4] += shift * bool(label)
        paths.append(folder / f"{number:03}.h5")
        with h5py.File(paths[-1], "w") as file:
            file["features"] = features.astype(np.float32)
            file["coords"] = np.indices((6, 6)).reshape(2, -1).T * 224
    return paths


def write_sheet(path, slides, labels):
    rows = [f"{slide},{label}" for slide, label in zip(slides, labels, strict=True)]
    path.write_text("\n".join(["slide,label", *rows]))
    return path
