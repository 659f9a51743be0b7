"""Ventana BIF: a BigTIFF whose XML says how the tiles join."""

import tifffile

from .pages import write_stripped, write_tiled
from .pictures import QUALITY, SECRET, TILE, macro, pyramid, thumbnail


def write_bif(folder, name, pixels, mpp):
    """Write name.bif with downsamples 1, 2 and 4: one scanned area, whose tiles do not overlap."""
    path = folder / f"{name}.bif"
    levels = pyramid(pixels)
    power = round(10 / mpp)
    scan = (
        f'<iScan Mode="brightfield" Magnification="{power}" ScanRes="{mpp}" Z-layers="1"'
        f' UnitNumber="BI10N0001" Barcode1D="{SECRET}" Barcode2D="{SECRET}"/>'
    )
    stitching = _stitching(pixels.shape[0] // TILE, pixels.shape[1] // TILE)
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        write_stripped(
            tiff, macro(), description="Label Image", software="Ventana", extratags=_xmp(scan)
        )
        write_stripped(tiff, thumbnail(pixels), description="Thumbnail")
        for index, (downsample, level) in enumerate(levels.items()):
            description = f"level={index} mag={power / downsample:g} quality={QUALITY}"
            tags = _xmp(stitching) if index == 0 else []
            write_tiled(tiff, level, description=description, extratags=tags)
    return path


def _xmp(xml):
    packet = f'<?xml version="1.0" encoding="utf-8"?>{xml}'.encode()
    return [(700, "B", len(packet), packet, True)]


def _stitching(rows, columns):
    def number(row, column):
        """Tiles count from 1 at the bottom left, and turn round at the end of each row."""
        return row * columns + (columns - column if row % 2 else column + 1)

    joints = "".join(
        f'<TileJointInfo FlagJoined="1" Confidence="100" Direction="{direction}"'
        f' Tile1="{number(row, column)}" Tile2="{number(row + up, column + right)}"'
        ' OverlapX="0" OverlapY="0"/>'
        for direction, up, right in (("RIGHT", 0, 1), ("UP", 1, 0))
        for row in range(rows - up)
        for column in range(columns - right)
    )
    return (
        '<EncodeInfo Ver="2"><SlideStitchInfo>'
        f'<ImageInfo AOIScanned="1" AOIIndex="0" NumRows="{rows}" NumCols="{columns}"'
        f' Width="{TILE}" Height="{TILE}" Pos-X="0" Pos-Y="0">{joints}</ImageInfo>'
        '</SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
