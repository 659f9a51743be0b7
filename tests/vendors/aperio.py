"""Aperio SVS."""

import tifffile

from .pages import write_stripped, write_tiled
from .pictures import QUALITY, SECRET, TILE, label, macro, pyramid, thumbnail

LIBRARY = "Aperio Image Library v12.0.15\r\n"


def write_svs(folder, name, pixels, mpp, scanner="SS1234"):
    """Write name.svs with downsamples 1 and 4. The pixel size is only in the description."""
    path = folder / f"{name}.svs"
    levels = pyramid(pixels, (1, 4))
    fields = {
        "AppMag": round(10 / mpp),
        "ScanScope ID": scanner,
        "Filename": SECRET,
        "Barcode": SECRET,
        "MPP": mpp,
    }
    details = "".join(f"|{key} = {value}" for key, value in fields.items())
    scan = f"{LIBRARY}{_size(pixels)} [0,0 {_size(pixels)}] ({TILE}x{TILE})"
    codec = f"JPEG/RGB Q={QUALITY}"
    small = thumbnail(pixels)
    with tifffile.TiffWriter(path) as tiff:
        write_tiled(tiff, pixels, colourspace="rgb", description=f"{scan} {codec}{details}")
        write_stripped(
            tiff, small, description=f"{LIBRARY}{_size(pixels)} -> {_size(small)} - {details}"
        )
        write_tiled(
            tiff, levels[4], colourspace="rgb", description=f"{scan} -> {_size(levels[4])} {codec}"
        )
        for kind, picture, subfiletype in (("label", label(), 1), ("macro", macro(), 9)):
            description = f"{LIBRARY}{kind} {_size(picture)}"
            write_stripped(tiff, picture, description=description, subfiletype=subfiletype)
    return path


def _size(pixels):
    return f"{pixels.shape[1]}x{pixels.shape[0]}"
