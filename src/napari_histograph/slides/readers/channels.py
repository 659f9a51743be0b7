"""What a file says of its channels: which colour each is, and whether they are fluorescence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from napari_histograph.slides.readers.layout import fluorescence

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
