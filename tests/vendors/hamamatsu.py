"""Hamamatsu NDPI: a TIFF with 64-bit offsets, in which each level is one JPEG."""

import re
import struct
from fractions import Fraction

from .pictures import SECRET, jpeg, macro, pyramid

ASCII, SHORT, LONG, RATIONAL, SLONG, FLOAT = 2, 3, 4, 5, 9, 11
STRUCT_CODES = {SHORT: "H", LONG: "I", RATIONAL: "I", SLONG: "i", FLOAT: "f"}
# Readers treat the blocks between two restart markers as a tile, so this must divide each row.
RESTART_BLOCKS = 16
MACRO_LENS = -1


def write_ndpi(folder, name, pixels, mpp, extra=None):
    """Write name.ndpi with downsamples 1 and 4, and a macro picture."""
    pages = []
    for downsample, level in pyramid(pixels, (1, 4)).items():
        stream = jpeg(level, restart_marker_blocks=RESTART_BLOCKS)
        tags = _tags(level, lens=round(10 / mpp) / downsample) | (extra or {})
        pages.append((stream, tags | _level_tags(stream, mpp * downsample)))
    pages.append((jpeg(macro()), _tags(macro(), MACRO_LENS)))

    data = bytearray(b"II*\0" + bytes(8))
    link = 4
    for stream, tags in pages:
        strip = {273: (LONG, [_append(data, stream)]), 279: (LONG, [len(stream)])}
        link = _append_directory(data, tags | strip, link)
    path = folder / f"{name}.ndpi"
    path.write_bytes(data)
    return path


def _tags(pixels, lens):
    height, width = pixels.shape[:2]
    return {
        256: (LONG, [width]),
        257: (LONG, [height]),
        258: (SHORT, [8, 8, 8]),
        259: (SHORT, [7]),  # JPEG
        262: (SHORT, [6]),  # YCbCr
        271: (ASCII, "Hamamatsu"),
        272: (ASCII, "C13220"),
        277: (SHORT, [3]),
        278: (LONG, [height]),  # one strip
        305: (ASCII, "NDP.scan 3.2"),
        530: (SHORT, [1, 1]),  # no chroma subsampling
        65420: (LONG, [1]),  # marks the file as NDPI
        65421: (FLOAT, [lens]),
        65422: (SLONG, [0]),  # x from the centre of the glass
        65423: (SLONG, [0]),  # y from the centre of the glass
        65424: (SLONG, [0]),  # focal plane
        65427: (ASCII, SECRET),  # slide reference
        65441: (LONG, [0]),  # brightfield capture
        65449: (ASCII, "NDP.S/N=000123\r\nProduct=C13220\r\n"),
    }


def _level_tags(stream, mpp):
    per_centimetre = Fraction(1e4 / mpp).limit_denominator(1000).as_integer_ratio()
    return {
        282: (RATIONAL, per_centimetre),
        283: (RATIONAL, per_centimetre),
        296: (SHORT, [3]),  # centimetres
        65426: (LONG, _tile_starts(stream)),
    }


def _tile_starts(stream):
    """Where each run of blocks begins: after the scan header, then after each restart marker."""
    scan = stream.index(b"\xff\xda") + 2
    first = scan + struct.unpack_from(">H", stream, scan)[0]
    markers = re.compile(rb"\xff[\xd0-\xd7]").finditer(stream, first)
    return [first, *(marker.end() for marker in markers)]


def _append(data, chunk):
    """Add a chunk on a word boundary, as TIFF asks, and return its offset."""
    data += bytes(len(data) % 2) + chunk
    return len(data) - len(chunk)


def _append_directory(data, tags, link):
    """Add a directory, store its offset at `link`, and return where the next one's goes."""
    directory = struct.pack("<H", len(tags))
    for code, (kind, values) in sorted(tags.items()):
        if kind == ASCII:
            value, count = values.encode() + b"\0", len(values) + 1
        else:
            value = struct.pack(f"<{len(values)}{STRUCT_CODES[kind]}", *values)
            count = len(values) // 2 if kind == RATIONAL else len(values)
        if len(value) > 4:
            value = struct.pack("<I", _append(data, value))
        directory += struct.pack("<HHI4s", code, kind, count, value)
    # After the 64-bit link come the upper 32 bits of every entry's value, all zero in a small file.
    offset = _append(data, directory + bytes(8 + 4 * len(tags)))
    struct.pack_into("<Q", data, link, offset)
    return offset + len(directory)
