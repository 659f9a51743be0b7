"""Philips TIFF: a pyramid whose XML holds the pixel spacings, the label and the macro picture."""

import base64

import tifffile

from .pages import write_tiled
from .pictures import SECRET, TILE, jpeg, label, macro, padded, pyramid, tiles

# The DICOM-style group, element and type of each attribute.
ATTRIBUTES = {
    "DICOM_MANUFACTURER": (0x0008, 0x0070, "IString"),
    "DICOM_PIXEL_SPACING": (0x0028, 0x0030, "IDoubleArray"),
    "PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE": (0x1001, 0x8B01, "IDataObjectArray"),
    "PIIM_PIXEL_DATA_REPRESENTATION_NUMBER": (0x1001, 0x8B02, "IUInt16"),
    "PIM_DP_UFS_BARCODE": (0x301D, 0x1002, "IString"),
    "PIM_DP_SCANNED_IMAGES": (0x301D, 0x1003, "IDataObjectArray"),
    "PIM_DP_IMAGE_TYPE": (0x301D, 0x1004, "IString"),
    "PIM_DP_IMAGE_DATA": (0x301D, 0x1005, "IString"),
    "PIM_DP_SOURCE_FILE": (0x301D, 0x1000, "IString"),
}


def write_philips(folder, name, pixels, mpp, sparse=False):
    """Write name.tiff with downsamples 1, 2 and 4.

    With `sparse`, the top left tile of level 0 is absent, and its area is white in the others.
    """
    path = folder / f"{name}.tiff"
    if sparse:
        pixels = pixels.copy()
        pixels[:TILE, :TILE] = 255
    levels = pyramid(pixels)
    xml = _description([mpp * downsample for downsample in levels])
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for index, (downsample, level) in enumerate(levels.items()):
            # Philips counts the padding in a level's size, so only the spacings give its scale.
            height, width = (side + -side % TILE for side in level.shape[:2])
            summary = f"level={index} mag={round(10 / mpp) / downsample:g}"
            write_tiled(
                tiff,
                (padded(tile) for _, _, tile in tiles(level)),
                shape=(height, width, 3),
                dtype="uint8",
                description=summary if index else xml,
                software="Philips DP v1.0",
                subfiletype=min(index, 1),
            )
    if sparse:
        _drop_first_tile(path)
    return path


def _drop_first_tile(path):
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name in ("TileOffsets", "TileByteCounts"):
            tag = tiff.pages.first.tags[name]
            tag.overwrite((0, *tag.value[1:]))


def _description(mpps):
    representations = [
        _object(
            "PixelDataRepresentation",
            DICOM_PIXEL_SPACING=_spacing(mpp),
            PIIM_PIXEL_DATA_REPRESENTATION_NUMBER=index,
        )
        for index, mpp in enumerate(mpps)
    ]
    scan = _object(
        "DPScannedImage",
        PIM_DP_IMAGE_TYPE="WSI",
        PIM_DP_SOURCE_FILE=f"{SECRET}.isyntax",
        DICOM_PIXEL_SPACING=_spacing(mpps[0]),
        PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE=representations,
    )
    photographs = [
        _object("DPScannedImage", PIM_DP_IMAGE_TYPE=kind, PIM_DP_IMAGE_DATA=_base64(jpeg(picture)))
        for kind, picture in (("LABELIMAGE", label()), ("MACROIMAGE", macro()))
    ]
    return '<?xml version="1.0" encoding="UTF-8" ?>' + _object(
        "DPUfsImport",
        DICOM_MANUFACTURER="PHILIPS",
        PIM_DP_UFS_BARCODE=_base64(SECRET.encode()),
        PIM_DP_SCANNED_IMAGES=[scan, *photographs],
    )


def _object(kind, **attributes):
    body = "".join(_attribute(name, value) for name, value in attributes.items())
    return f'<DataObject ObjectType="{kind}">{body}</DataObject>'


def _attribute(name, value):
    group, element, kind = ATTRIBUTES[name]
    if isinstance(value, list):
        value = f"<Array>{''.join(value)}</Array>"
    return (
        f'<Attribute Name="{name}" Group="0x{group:04X}" Element="0x{element:04X}" PMSVR="{kind}">'
        f"{value}</Attribute>"
    )


def _spacing(mpp):
    millimetres = f"&quot;{mpp / 1000:.12g}&quot;"
    return f"{millimetres} {millimetres}"


def _base64(data):
    return base64.b64encode(data).decode()
