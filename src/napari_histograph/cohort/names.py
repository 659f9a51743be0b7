"""When two typed names are one, and when a cell names nothing."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from napari_histograph.files.discovery import fold_case, tidy

# As R, pandas, Excel, databases, TCGA and people write it. `none` is a grade, so it is not here.
_MISSING = re.compile(
    r"[\[(<]?(|[-\u2013\u2014_?]+|n[./]?a\.?|nan|null|\\n|unk|unknown|missing|pending|tbd"
    r"|discrepancy|no data|not[ _](available|applicable|evaluated|reported|known|done))[\])>]?"
    r"|#(n/a|n/d|nv|ref!|value!|name\?|div/0!|num!|null!)"
)
_AMERICAN = {r"(?<=\w{3})our": "or", r"[ao]e(?=\w{2})": "e", r"is(?=ed|ing|ation)": "iz"}


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(fold_case(cell).lstrip("'").rstrip(".")))


def id_key(name: str | None) -> str:
    """`P7` is ` p7.`, and `7` is `007` and `7.0`, which is what spreadsheets make of it."""
    return re.sub(r"^0*(\d+)([.,]00?)?$", r"\1", fold_case(name or "").rstrip("."))


def spelling_key(name: str | None) -> str:
    """For classes, `Non-tumour` is also `non_tumor`. `ER-` is not `ER`, nor `1-2` `12`."""
    key = id_key(name)
    for british, american in _AMERICAN.items():
        key = re.sub(british, american, key)
    return re.sub(r"(?<=[a-z])[-\u2010-\u2013_ ](?=[a-z])|(?<=[a-z])[_ ](?=\d)", "", key)


def one_spelling(names: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """Map each name to the form of it that was typed most often, or a number to its plain form."""
    counts = Counter(names)
    chosen = {name: name for name in counts if name.isdigit() and name == key(name)}
    # In a tie the plainest form wins, so that the order of rows does not matter.
    for name in sorted(counts, key=lambda name: (-counts[name], name != id_key(name), name)):
        chosen.setdefault(key(name), tidy(name))
    return {name: chosen[key(name)] for name in counts}
