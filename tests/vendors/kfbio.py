"""KFBIO KFB: a header, the macro and label pictures, the JPEG tiles, and their index.

The format has no public description. Fields that kfbslide does not read are left at zero.
"""

import struct

from .pictures import SECRET, TILE, jpeg, label, macro, pyramid, tiles

HEADER, MACRO, LABEL, TILE_ENTRY = 1, 2, 3, 4
HEADER_FIELDS = struct.Struct("<8sf4I8sIq2I2Qf8xI")
PICTURE_FIELDS = struct.Struct("<4x5I20x")
TILE_FIELDS = struct.Struct("<4If8xI24x")
MARKER_BYTES = 8


def write_kfb(folder, name, pixels, mpp):
    """Write name.kfb with downsamples 1, 2 and 4."""
    # Levels are named by their magnification, and kfbslide drops any below 1.
    power = max(round(10 / mpp), 4)
    streams, entries = [], []
    for downsample, level in pyramid(pixels).items():
        for x, y, tile in tiles(level):
            streams.append(jpeg(tile))
            place = (x, y, tile.shape[1], tile.shape[0], power / downsample)
            entries.append(_section(TILE_ENTRY, TILE_FIELDS.pack(*place, len(streams[-1]))))

    # No known field identifies the slide, so the text goes in the gap that readers skip.
    gap = SECRET.encode() + b"\0"
    macro_section, label_section = _picture(MACRO, macro()), _picture(LABEL, label())
    body = b"".join([gap, macro_section, label_section, *streams])
    index = b"".join(entries)
    body_at = HEADER_FIELDS.size + MARKER_BYTES
    macro_at, index_at = body_at + len(gap), body_at + len(body)
    header = HEADER_FIELDS.pack(
        b"KFB",
        1.6,  # version
        len(entries),
        *pixels.shape[:2],
        power,
        b"JPEG",
        60,  # seconds that the scan took
        1_577_880_000,  # when it was made
        macro_at,
        macro_at + len(macro_section),
        index_at + len(index),
        index_at,
        mpp,
        TILE,
    )
    path = folder / f"{name}.kfb"
    path.write_bytes(_section(HEADER, header) + body + index)
    return path


def _section(kind, payload):
    return bytes([0xF1, kind, 0xEE, 0xEE]) + payload + bytes([0xFF, kind, 0xEE, 0xEE])


def _picture(kind, pixels):
    stream = jpeg(pixels)
    fields = PICTURE_FIELDS.pack(*pixels.shape, len(stream), PICTURE_FIELDS.size + MARKER_BYTES)
    return _section(kind, fields) + stream
