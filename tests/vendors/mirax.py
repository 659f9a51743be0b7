"""3DHISTECH MIRAX: a preview JPEG beside a folder of settings, an index and the tiles."""

import struct

import numpy as np

from .pictures import (
    MARGIN,
    ORIGIN,
    SECRET,
    TILE,
    jpeg,
    label,
    macro,
    padded,
    pyramid,
    thumbnail,
    tiles,
)

# Each record outside the pyramid, by layer, with its settings. The index follows this order.
LAYERS = {
    "Scan data layer": {
        "ScanDataLayer_SlideThumbnail": {"THUMBNAIL_IMAGE_TYPE": "JPEG"},
        "ScanDataLayer_SlideBarcode": {"BARCODE_IMAGE_TYPE": "JPEG", "BARCODE_VALUE": SECRET},
        "ScanDataLayer_SlidePreview": {"PREVIEW_IMAGE_TYPE": "JPEG"},
    },
    "VIMSLIDE_POSITION_BUFFER": {"default": {}},
}


def write_mrxs(folder, name, pixels, mpp):
    """Write name.mrxs and name/ with downsamples 1, 2 and 4.

    The picture lies at ORIGIN on a larger canvas, the rest of which has no tiles.
    """
    height, width = pixels.shape[:2]
    around = ((ORIGIN[1], MARGIN), (ORIGIN[0], MARGIN))
    canvas = np.pad(pixels, (*around, (0, 0)), constant_values=255)
    scanned = np.pad(
        np.ones((height // TILE, width // TILE), bool), np.floor_divide(around, TILE).tolist()
    )
    preview = jpeg(thumbnail(pixels))

    data = bytearray()

    def store(chunk):
        data.extend(chunk)
        return len(data) - len(chunk), len(chunk), 0  # all in data file 0

    levels = [
        [(number, *store(stream)) for number, stream in _scanned_tiles(level, downsample, scanned)]
        for downsample, level in pyramid(canvas).items()
    ]
    extras = [
        [(0, 0, *store(chunk))]
        for chunk in (jpeg(macro()), jpeg(label()), preview, _camera_positions(scanned))
    ]

    contents = folder / name
    contents.mkdir(exist_ok=True)
    (contents / "Data0000.dat").write_bytes(data)
    (contents / "Index.dat").write_bytes(_index(levels, extras))
    # The scanner's software writes a byte order mark and Windows line ends.
    settings = _settings(scanned.shape, len(levels), mpp)
    (contents / "Slidedat.ini").write_text(settings, encoding="utf-8-sig", newline="\r\n")
    path = folder / f"{name}.mrxs"
    path.write_bytes(preview)
    return path


def _scanned_tiles(level, downsample, scanned):
    """Yield the tiles that show any of the scan, numbered by their first full-resolution tile."""
    for x, y, tile in tiles(level):
        column, row = x * downsample // TILE, y * downsample // TILE
        if scanned[row : row + downsample, column : column + downsample].any():
            yield row * scanned.shape[1] + column, jpeg(padded(tile))


def _camera_positions(scanned):
    return b"".join(
        struct.pack("<Bii", 1, column * TILE, row * TILE) if taken else bytes(9)
        for (row, column), taken in np.ndenumerate(scanned)
    )


def _index(*tables):
    """Lay out tables of pointers, each to a linked list of pages of records."""
    index = bytearray(f"01.02{SECRET}".encode())

    def add(*numbers):
        offset = len(index)
        index.extend(struct.pack(f"<{len(numbers)}i", *numbers))
        return offset

    roots = [add(0) for _ in tables]
    for root, table in zip(roots, tables, strict=True):
        heads = []
        for records in table:
            page = add(len(records), 0, *(number for record in records for number in record))
            heads.append(add(0, page))  # a list always starts with an empty page
        struct.pack_into("<i", index, root, add(*heads))
    return index


def _settings(grid, level_count, mpp):
    hierarchy = {
        "INDEXFILE": "Index.dat",
        "HIER_COUNT": 1,
        "HIER_0_NAME": "Slide zoom level",
        "HIER_0_COUNT": level_count,
        "NONHIER_COUNT": len(LAYERS),
    }
    sections = {
        "GENERAL": {
            "SLIDE_VERSION": "01.03",
            "CURRENT_SLIDE_VERSION": "1.9",
            "SLIDE_ID": SECRET,
            "SLIDE_NAME": SECRET,
            "SLIDE_TYPE": "SLIDE_TYPE_BRIGHTFIELD",
            "IMAGENUMBER_X": grid[1],
            "IMAGENUMBER_Y": grid[0],
            "CameraImageDivisionsPerSide": 1,
            "OBJECTIVE_MAGNIFICATION": round(10 / mpp),
        },
        "HIERARCHICAL": hierarchy,
        "DATAFILE": {"FILE_COUNT": 1, "FILE_0": "Data0000.dat"},
        "NONHIERLAYER_1_SECTION": {"VIMSLIDE_POSITION_DATA_FORMAT_VERSION": 257},
    }
    for level in range(level_count):
        section = f"LAYER_0_LEVEL_{level}_SECTION"
        hierarchy[f"HIER_0_VAL_{level}"] = f"ZoomLevel_{level}"
        hierarchy[f"HIER_0_VAL_{level}_SECTION"] = section
        sections[section] = _level_settings(level, mpp)
    for layer, (layer_name, records) in enumerate(LAYERS.items()):
        hierarchy[f"NONHIER_{layer}_NAME"] = layer_name
        hierarchy[f"NONHIER_{layer}_COUNT"] = len(records)
        for record, (record_name, values) in enumerate(records.items()):
            section = f"NONHIERLAYER_{layer}_LEVEL_{record}_SECTION"
            hierarchy[f"NONHIER_{layer}_VAL_{record}"] = record_name
            hierarchy[f"NONHIER_{layer}_VAL_{record}_SECTION"] = section
            sections[section] = values
    return "".join(
        f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in values.items())
        for section, values in sections.items()
    )


def _level_settings(level, mpp):
    return {
        "IMAGE_CONCAT_FACTOR": min(level, 1),  # halvings since the level before
        "IMAGE_FORMAT": "JPEG",
        "IMAGE_FILL_COLOR_BGR": 0xFFFFFF,
        "DIGITIZER_WIDTH": TILE,
        "DIGITIZER_HEIGHT": TILE,
        "OVERLAP_X": 0,
        "OVERLAP_Y": 0,
        "MICROMETER_PER_PIXEL_X": mpp * 2**level,
        "MICROMETER_PER_PIXEL_Y": mpp * 2**level,
    }
