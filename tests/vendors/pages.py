"""The two kinds of page that the TIFF-based formats are made of."""

from .pictures import QUALITY, TILE

# Without metadata=None, tifffile adds a description of its own and then trusts it over the
# vendor's layout.
PLAIN = {"photometric": "rgb", "metadata": None, "maxworkers": 1}


def write_tiled(tiff, pixels, mpp=None, colourspace="ycbcr", **options):
    """Add a page of JPEG tiles, with resolution tags if `mpp` is given."""
    if mpp is not None:
        options |= {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "centimeter"}
    tiff.write(
        pixels,
        tile=(TILE, TILE),
        compression="jpeg",
        compressionargs={"level": QUALITY, "outcolorspace": colourspace},
        subsampling=(1, 1),
        **PLAIN,
        **options,
    )


def write_stripped(tiff, pixels, **options):
    """Add a lossless page without tiles, which is how readers tell it from a level."""
    tiff.write(pixels, compression="lzw", **PLAIN, **options)
