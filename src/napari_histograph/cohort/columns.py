"""Which column of a sheet is which."""

import re
from collections.abc import Sequence

from napari_histograph.cohort.names import id_key, is_missing
from napari_histograph.files.discovery import fold_case
from napari_histograph.settings import CohortSettings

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


def chosen(role: str, settings: CohortSettings) -> str | None:
    return getattr(settings, f"{role}_column", None)


def candidates(header: Sequence[str], role: str, settings: CohortSettings) -> list[list[int]]:
    """The columns that could have a role, in tiers, the likeliest first."""
    bare = list(enumerate(map(_bare, header)))
    if name := chosen(role, settings):
        # Punctuation counts only where it has to: `ER+`.
        exact = [n for n, cell in enumerate(header) if fold_case(cell) == fold_case(name)]
        tiers = [exact or [n for n, cell in bare if cell and cell == _bare(name)]]
    else:
        tiers = [[n for n, cell in bare if re.fullmatch(known, cell)] for known in _HEADERS[role]]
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
