"""What any container format must hold to be a slide: one flat, brightfield picture of tissue."""

import re
from collections.abc import Mapping
from pathlib import Path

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


def microns(unit: str | None) -> float | None:
    """In one unit of length. Each encoding has its own µ, which may have been misread."""
    return _MICRONS.get(re.sub(r"[^ -~]+", "u", unit or ""))


def is_tissue(name: str) -> bool:
    """Label and macro pictures can show a patient's name. They are never read."""
    return not _NOT_TISSUE.fullmatch(name)


def require_flat(path: Path, sizes: Mapping[str, int]) -> None:
    for axis, size in sizes.items():
        if axis not in "YXSC" and size > 1:
            raise SlideError(
                path, f"is a stack of {size} {_AXES.get(axis, 'images')}. Export a single one."
            )


def require_brightfield(path: Path, channels: int, most: int = 3) -> None:
    if channels > most:
        raise SlideError(path, f"has {channels} channels, as fluorescence images do. {_READ}")


def fluorescence(path: Path) -> SlideError:
    return SlideError(path, f"is a fluorescence image. {_READ}")


def several_scenes(path: Path, count: int) -> SlideError:
    """Reading only the first would leave part of the slide unseen."""
    return SlideError(path, f"holds {count} separate images. Export each to a file of its own.")
