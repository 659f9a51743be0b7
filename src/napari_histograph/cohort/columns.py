"""Which column of a sheet is which."""

import re
from collections.abc import Sequence

from napari_histograph.cohort.names import id_key, is_missing
from napari_histograph.files.discovery import fold_case

_ID = "(id|no|nr|num|number|code|barcode|name|identifier|uuid|submitterid)"
# From the documented name to the least sure. Case, spaces and punctuation do not count.
_HEADERS = {
    "slide": ["slide", "(slide|image)(id|name)|file(name|path)?|image|path", f"(slide|wsi){_ID}?"],
    "label": ["label", "labels|class|diagnosis|category|subtype"],
    "patient": [
        "patient",
        f"(bcr)?(patient|subject|participant|person|donor|mrn){_ID}?|pa?t{_ID}|pid"
        "|(medicalrecord|hospital|nhs)(no|number)",
        rf"(cases?\d?|accession){_ID}?|submitterid",
    ],
    "mpp": ["mpp", "slidempp|pixelsize(u?m)?(px)?|umpx|umperpixel|micronsperpixel"],
}
ROLES = tuple(_HEADERS)


def plain(text: str) -> str:
    return fold_case(text).replace(fold_case("µ"), "u")


def named(header: Sequence[str], name: str) -> list[int]:
    """The columns that a user means by a name. Punctuation counts only where it has to: `ER+`."""
    found = [n for n, cell in enumerate(header) if fold_case(cell) == fold_case(name)]
    return found or [n for n, cell in enumerate(header) if _bare(cell) == _bare(name) != ""]


def recognised(header: Sequence[str], role: str) -> list[list[int]]:
    """The columns whose names suggest a role, in tiers, the likeliest first."""
    names = [_bare(cell) for cell in header]
    tiers = (
        [n for n, name in enumerate(names) if re.fullmatch(known, name)] for known in _HEADERS[role]
    )
    return list(filter(None, tiers))


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", plain(name))


def patient_column(columns: dict[int, list[str]]) -> int | None:
    """Of these, the likeliest first, the one that keeps most slides together.

    A patient has cases, so a column gives way only to one whose groups hold its own whole. That
    rules out a number that starts again for each patient; and `record` or `control` is too coarse.
    """
    best, groups = None, []
    for index, cells in columns.items():
        own = [n if is_missing(cell) else id_key(cell) for n, cell in enumerate(cells)]
        if all(map(is_missing, cells)):
            continue
        holds = best is not None and len(set(zip(groups, own, strict=True))) == len(set(groups))
        if best is None or (holds and 2 < len(set(own)) < len(set(groups))):
            best, groups = index, own
    return best
