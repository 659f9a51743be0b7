"""PerkinElmer/Akoya QPTIFF, brightfield."""

import tifffile

from .pages import write_stripped, write_tiled
from .pictures import SECRET, label, macro, pyramid, thumbnail


def write_qptiff(folder, name, pixels, mpp):
    """Write name.qptiff with downsamples 1, 2 and 4, a thumbnail, an overview and a label."""
    path = folder / f"{name}.qptiff"
    levels = pyramid(pixels)
    profile = (
        "<ScanProfile><root><ScanResolution>"
        f"<PixelSizeMicrons>{mpp}</PixelSizeMicrons>"
        f"<Magnification>{round(10 / mpp)}</Magnification>"
        "</ScanResolution></root></ScanProfile>"
    )
    # Readers rely on this order of pages, with the thumbnail inside the pyramid.
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        write_tiled(tiff, levels.pop(1), mpp, **_tags("FullResolution", profile))
        write_stripped(tiff, thumbnail(pixels), **_tags("Thumbnail"))
        for downsample, level in levels.items():
            write_tiled(tiff, level, mpp * downsample, subfiletype=1, **_tags("ReducedResolution"))
        write_stripped(tiff, macro(), **_tags("Overview"))
        write_stripped(tiff, label(), **_tags("Label"))
    return path


def _tags(kind, profile=""):
    description = (
        '<?xml version="1.0" encoding="utf-8"?>'
        "<PerkinElmer-QPI-ImageDescription>"
        "<DescriptionVersion>2</DescriptionVersion>"
        "<AcquisitionSoftware>VectraPolaris 1.0</AcquisitionSoftware>"
        f"<ImageType>{kind}</ImageType>"
        f"<SlideID>{SECRET}</SlideID><Barcode>{SECRET}</Barcode>"
        f"<IsUnmixedComponent>False</IsUnmixedComponent>{profile}"
        "</PerkinElmer-QPI-ImageDescription>"
    )
    return {"description": description, "software": "PerkinElmer-QPI"}
