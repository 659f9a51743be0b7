"""Leica SCN: a BigTIFF whose XML places each pyramid on the glass, in nanometres."""

import base64

import tifffile

from .pages import write_tiled
from .pictures import MARGIN, ORIGIN, SECRET, label, pyramid

MACRO_DOWNSAMPLE = 16


def write_scn(folder, name, pixels, mpp):
    """Write name.scn with downsamples 1, 2 and 4, the picture at ORIGIN on a larger canvas."""
    path = folder / f"{name}.scn"
    levels = pyramid(pixels)
    height, width = pixels.shape[:2]
    canvas = (ORIGIN[0] + width + MARGIN, ORIGIN[1] + height + MARGIN)
    overview = label(*(side // MACRO_DOWNSAMPLE for side in canvas))
    # Every length is a multiple of 512 pixels. Rounding that one unit keeps their ratios exact,
    # so that the bounds do not come out a pixel short.
    nm = round(512_000 * mpp) / 512
    # A view of the whole collection is what makes an image the macro picture.
    images = _image([overview], 0, (0, 0), canvas, nm, objective=0.6)
    images += _image(levels.values(), 1, ORIGIN, (width, height), nm, objective=round(10 / mpp))
    xml = (
        '<?xml version="1.0" encoding="utf-8"?>'
        '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection name="{SECRET}" sizeX="{canvas[0] * nm:.0f}" sizeY="{canvas[1] * nm:.0f}">'
        f"<barcode>{base64.b64encode(SECRET.encode()).decode()}</barcode>"
        f"{images}</collection></scn>"
    )
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        write_tiled(tiff, overview, mpp * MACRO_DOWNSAMPLE, description=xml)
        for downsample, level in levels.items():
            write_tiled(tiff, level, mpp * downsample)
    return path


def _image(levels, first_page, offset, size, nm, objective):
    shapes = [level.shape for level in levels]
    dimensions = "".join(
        f'<dimension sizeX="{width}" sizeY="{height}" r="{index}" ifd="{first_page + index}"/>'
        for index, (height, width, _) in enumerate(shapes)
    )
    return (
        f'<image name="image_{first_page}">'
        "<creationDate>2020-01-01T12:00:00.00Z</creationDate>"
        '<device model="Leica SCN400" version="1.5"/>'
        f'<pixels sizeX="{shapes[0][1]}" sizeY="{shapes[0][0]}">{dimensions}</pixels>'
        f'<view sizeX="{size[0] * nm:.0f}" sizeY="{size[1] * nm:.0f}"'
        f' offsetX="{offset[0] * nm:.0f}" offsetY="{offset[1] * nm:.0f}" spacingZ="0"/>'
        "<scanSettings>"
        f"<objectiveSettings><objective>{objective}</objective></objectiveSettings>"
        "<illuminationSettings><numericalAperture>0.4</numericalAperture>"
        "<illuminationSource>brightfield</illuminationSource></illuminationSettings>"
        "</scanSettings></image>"
    )
