"""Which DICOM files belong together. One slide is a series, with a file for each level."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_MARK_AT, _MARK = 128, b"DICM"


def is_dicom(path: Path) -> bool:
    """Archives often name a file by a bare number or identifier, with no extension."""
    if path.suffix.lower() in (".dcm", ".dicom"):
        return True
    if path.name != "DICOMDIR" and not any(map(str.isalpha, path.suffix)):
        with suppress(OSError), path.open("rb") as file:
            return file.read(_MARK_AT + len(_MARK))[_MARK_AT:] == _MARK
    return False


def group_series(files: Iterable[Path]) -> list[list[Path]]:
    """A damaged file counts with the only series beside it, which then fails as a whole."""
    series: dict[str, list[Path]] = defaultdict(list)
    damaged: list[Path] = []
    for path in sorted(files):
        (series[name] if (name := series_of(path)) else damaged).append(path)
    if len(series) == 1:
        return [sorted([*next(iter(series.values())), *damaged])]
    return [*series.values(), *([path] for path in damaged)]


def series_of(path: Path) -> str | None:
    try:
        status = path.stat()
        return _series_of(path, status.st_mtime_ns, status.st_size)
    except Exception:  # A damaged header can fail in any way.
        return None


@lru_cache(maxsize=2**16)
def _series_of(path: Path, *_version: int) -> str:
    from pydicom import dcmread

    header = dcmread(path, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"])
    # Taken raw, since pydicom would quote an irregular identifier in a warning.
    return str(header.get_item("SeriesInstanceUID").value.rstrip(b"\0 "))
