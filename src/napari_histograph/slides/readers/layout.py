"""What any format must hold to be a slide: one flat, brightfield picture, in known colours."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from napari_histograph.errors import SlideError

_MICRONS: dict[str, float] = {
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("\\u00B5m", "um", "micron", "microns", "micrometer"), 1),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
}
_READ = "Histograph reads brightfield RGB, grey and SRS images."
_NOT_TISSUE = re.compile(r"(label|macro|thumbnail|overview)( image)?", re.IGNORECASE)
_AXES = {"Z": "focal planes", "T": "time points"}
_DYES = re.compile(
    r"(?<![a-z])(dapi|hoechst|draq|sytox|fitc|tritc|texas ?red|txred|rhodamine|alexa|opal|dylight"
    r"|phalloidin|autofluor|mcherry|[ey]?[gyrc]fp(?![a-z])|(cy|af|atto)[ -]?\d)",
    re.IGNORECASE,
)
# Converters mark brightfield and SRS channels as fluorescent too, so these names overrule it.
_UNDYED = re.compile(
    r"bright|trans|raman|lipid|protein|\b(tl|bf|srs|cars|h&?e|rgb|28[45]\d|29[2-5]\d)(?![a-z\d])",
    re.IGNORECASE,
)
_PRIMARY_NAMES = re.compile(r"(?<![a-z])(red|green|blue|^[rgb]$)(?![a-z])", re.IGNORECASE)
_PRIMARY_COLOURS = {0xFF0000: "r", 0x00FF00: "g", 0x0000FF: "b"}


@dataclass(frozen=True)
class Channel:
    """
    Attributes:
        colour: in which it is shown, as 0xRRGGBB.
        emits: the file marks it as fluorescent.
    """

    name: str = ""
    colour: int | None = None
    emits: bool = False


def microns(unit: str | None) -> float | None:
    """In one unit of length. Each encoding has its own µ, which may have been misread."""
    return _MICRONS.get(re.sub(r"[^ -~]+", "u", unit or ""))


def is_tissue(name: str) -> bool:
    """Label and macro pictures can show a patient's name. They are never read."""
    return not _NOT_TISSUE.fullmatch(name)


def require_flat(path: Path, sizes: Mapping[str, int], channels: int, most: int = 3) -> None:
    """`sizes` has the length of each axis. There may be `most` channels."""
    for axis, size in sizes.items():
        if axis not in "YXSC" and size > 1:
            raise SlideError(
                path, f"is a stack of {size} {_AXES.get(axis, 'images')}. Export a single one."
            )
    if channels > most:
        raise SlideError(path, f"has {channels} channels, as fluorescence images do. {_READ}")


def colour_order(path: Path, channels: Sequence[Channel], count: int) -> list[int] | None:
    """Where red, green and blue are among `count` samples, if not in that order already.

    An SRS pair is green and blue. Fluorescence is refused.
    """
    named = [_primary(channel.name) for channel in channels]
    undyed = sorted(named) == ["b", "g", "r"] or any(_UNDYED.search(c.name) for c in channels)
    if any(_DYES.search(c.name) or (c.emits and not undyed) for c in channels):
        raise fluorescence(path)
    wanted = list("rgb"[-count:])
    for found in (named, [_PRIMARY_COLOURS.get(c.colour or 0, "") for c in channels]):
        if len(found) == count and sorted(found) == sorted(wanted):
            return None if found == wanted else [found.index(primary) for primary in wanted]
    return None


def _primary(name: str) -> str:
    found = _PRIMARY_NAMES.search(name.strip())
    return found[0][0].lower() if found else ""


def ome_channels(pixels: Element) -> list[Channel]:
    return [
        Channel(
            f"{channel.get('Name', '')} {channel.get('Fluor', '')}",
            int(channel.get("Color", 0)) >> 8 & 0xFFFFFF,
            _emits(channel),
        )
        for channel in pixels.iterfind("{*}Channel")
    ]


def _emits(channel: Element) -> bool:
    method, light = channel.get("ContrastMethod"), channel.get("IlluminationType")
    if method == "Brightfield" or light in ("Transmitted", "NonLinear"):
        return False
    if channel.get("SamplesPerPixel") == "3":  # A colour camera's filters have wavelengths too.
        return method == "Fluorescence"
    marks = channel.get("Fluor"), channel.get("EmissionWavelength")
    return method == "Fluorescence" or light == "Epifluorescence" or any(marks)


def fluorescence(path: Path) -> SlideError:
    return SlideError(path, f"is a fluorescence image. {_READ}")


def several_scenes(path: Path, count: int) -> SlideError:
    """Reading only the first would leave part of the slide unseen."""
    return SlideError(path, f"holds {count} separate images. Export each to a file of its own.")
