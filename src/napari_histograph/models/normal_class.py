"""Which class means that nothing was found."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from napari_histograph.errors import SettingsError
from napari_histograph.files.discovery import fold_case

_NORMAL = re.compile(
    r"(adjacent )?(normal|healthy|unremarkable)( \w+)?|\w+ normal"
    r"|(no|non|not|without) ?(tumou?r|neoplas|cancer|malignan|lesion|metasta|finding)\w*"
    r"|(tumou?r|cancer) (free|negative)|negative|neg|absent|control|no|false|n0"
)
# Among three classes or more, these may be findings.
_MILD = re.compile(r"benign|0")


@dataclass(frozen=True)
class NormalClass:
    label: str | None
    source: str


def candidates(classes: Sequence[str], setting: str | None) -> list[int]:
    """Those that the setting allows to be the normal class: one, none, or with no setting all."""
    if not setting:
        return list(range(len(classes)))
    named = [
        number for number, label in enumerate(classes) if fold_case(label) == fold_case(setting)
    ]
    if not named and fold_case(setting) != "none":
        raise SettingsError(
            f"normal_class = {setting!r} is not one of {', '.join(sorted(classes))}, or none."
        )
    return named


def find_normal_class(
    classes: Sequence[str], setting: str | None, from_slides: Callable[[], int | None]
) -> NormalClass:
    """The setting decides, or else a name that leaves no doubt, or else the slides."""
    if setting:
        return NormalClass(next((classes[n] for n in candidates(classes, setting)), None), "as set")
    normal, mild = (_named(classes, pattern) for pattern in (_NORMAL, _MILD))
    if len(normal) == 1 or (len(classes) == 2 and not normal and len(mild) == 1):
        return NormalClass((normal or mild)[0], "by its name")
    if (found := from_slides()) is not None:
        return NormalClass(classes[found], "found from the slides")
    return NormalClass(min(normal or mild, key=_plainest, default=None), "by its name")


def _named(classes: Sequence[str], pattern: re.Pattern[str]) -> list[str]:
    return [
        label for label in classes if pattern.fullmatch(re.sub(r"[-_ ]+", " ", fold_case(label)))
    ]


def _plainest(label: str) -> tuple[bool, str]:
    return fold_case(label) != "normal", fold_case(label)
