"""The pictures that go into a slide, and their encoding."""

import io

import numpy as np
from PIL import Image

LABEL_COLOUR = (0, 255, 0)
SECRET = "PATIENT-0042-SECRET"
# The x and y of the scanned region, in formats whose canvas is the whole glass slide.
ORIGIN = (512, 1024)
# The empty canvas to the right of that region and below it.
MARGIN = 512

TILE = 256
QUALITY = 95


def pyramid(pixels, downsamples=(1, 2, 4)):
    """Map each downsample to the picture at that scale."""
    if pixels.shape[0] % 512 or pixels.shape[1] % 512:
        raise ValueError(f"Sides must be multiples of 512, not {pixels.shape[:2]}.")
    return {downsample: shrink(pixels, downsample) for downsample in downsamples}


def shrink(pixels, downsample):
    return np.asarray(Image.fromarray(pixels).reduce(downsample))


def thumbnail(pixels):
    return shrink(pixels, 8)


def label(width=120, height=104):
    return np.full((height, width, 3), LABEL_COLOUR, np.uint8)


def macro():
    return label(304, 104)


def tiles(pixels):
    """Yield x, y and pixels of each tile, row by row. Tiles at the edge may be smaller."""
    for y in range(0, pixels.shape[0], TILE):
        for x in range(0, pixels.shape[1], TILE):
            yield x, y, pixels[y : y + TILE, x : x + TILE]


def padded(tile):
    missing = ((0, TILE - tile.shape[0]), (0, TILE - tile.shape[1]), (0, 0))
    return np.pad(tile, missing, constant_values=255)


def jpeg(pixels, subsampling="4:4:4", **options):
    stream = io.BytesIO()
    image = Image.fromarray(pixels)
    image.save(stream, "JPEG", quality=QUALITY, subsampling=subsampling, **options)
    return stream.getvalue()
