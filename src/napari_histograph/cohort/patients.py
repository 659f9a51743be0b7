"""Whom each slide came from, where only its path can tell."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_histograph.cohort.cohort import SlideRecord
from napari_histograph.cohort.folder import SPLIT
from napari_histograph.cohort.names import id_key
from napari_histograph.files.discovery import stem

TCGA = r"(?i)TCGA-\w\w-\w{4}"
# Where names hold one of these, it settles whether a patient repeats. The second is an accession.
_IDENTIFIERS = (
    TCGA,
    r"(?<!\d)(?:19|20)?[129]\d-\d{4,}",
    r"(?i)(?<![a-z])(?:patient|pat|pt|case|subject|sub|mrn)[-_ ]?\d+",
)
# Else the coarsest that fits. A long number is one patient's whatever letters come before it.
_PARTS = (
    r"(?i)(?<![a-z\d])p\d+",
    r"^[A-Za-z]*(\d{5,})",
    r"^\D*\d+",
    *(rf"^(?:\D*\d+(?!\d)){{{count}}}" for count in (2, 3)),
    r"^[^_]+",
    r"^[^-_ .]+",
    r"\d{5,}",
)
_HASH = re.compile(r"(?i)[0-9a-f]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}")
_PATIENT = re.compile(r"(?i)(p|pt|pat|patient|case|subject|sub|mrn|id)[\W_]*\d.*|tcga-..-.{4}.*")
_DATE = r"(19|20)\d\d[-_.]?(0[1-9]|1[0-2])([-_.]?[0-3]\d)?|\d\d[-_.]\d\d[-_.](19|20)?\d\d"
# With one number at most: `site1_p07` is a patient.
_NOT_PATIENT = re.compile(
    rf"(?i)([a-z]+[\W_]+)*({_DATE}|[\d.]+ ?(x|um|µm|mpp)|x(5|[124]0|[124]00)|h&?e|ihc|ffpe|frozen"
    r"|images|slides|tiles|patches|files|(scan(s|ned|ner)?|(scan)?day|date|week|batch|run|site"
    r"|cent(er|re)|hospital|lab|cohort|mag|level|stain)([\W_]*\d\d?|[a-d]|[\W_]+[a-z]+)?)"
)
_FEWEST_GROUPS, _FEW_FOLDERS, _NEARLY_ALL = 4, 10, 0.9


def matched(pattern: str, slide: Path) -> str:
    # The extension is tried last, so that `^[^_]+` finds one patient in 7.svs and 7_b.svs.
    match = re.search(pattern, stem(slide.name)) or re.search(pattern, slide.name)
    return (match and (match.groupdict().get("patient") or match[min(match.re.groups, 1)])) or ""


def likely_pattern(records: Sequence[SlideRecord]) -> str | None:
    """The part that several file names share as one patient's slides would."""
    names = [stem(record.slide.name) for record in records]
    if _most(map(_HASH.match, names)):
        return None
    for pattern in (*_IDENTIFIERS, *_PARTS):
        found = [re.search(pattern, name) for name in names]
        if sum(map(bool, found)) < _NEARLY_ALL * len(names):
            continue
        keys = [id_key(match[0]) if match else "" for match in found]
        if could_be_patients(records, keys):
            # Equal names in two classes are only numbered alike.
            pairs = {(key, name) for key, name in zip(keys, names, strict=True) if key}
            if len(pairs) > len(set(keys) - {""}):
                return pattern
            if pattern in _IDENTIFIERS:
                break
    return None


def could_be_patients(records: Sequence[SlideRecord], keys: Sequence[str]) -> bool:
    """Not days or the like, and enough to score on: a class's own prefix gives too few."""
    groups = Counter(
        label for label, _ in {(c.label, k) for c, k in zip(records, keys, strict=True)}
    )
    scored = sum(count > 1 for count in groups.values())
    enough = len(set(keys)) >= _FEWEST_GROUPS and scored >= min(2, len(groups))
    return enough and not named_otherwise(keys)


def subfolders(root: Path, records: Sequence[SlideRecord], level: int) -> list[str]:
    """Each slide's folder at a level, where 0 is the class. It is empty if there is none."""
    return ["".join(record.slide.parent.relative_to(root).parts[level:][:1]) for record in records]


def patient_level(root: Path, records: Sequence[SlideRecord]) -> int | None:
    """The first level of folders that are not days, magnifications, sites or the like."""
    level = 1
    while any(folders := subfolders(root, records, level)):
        below = subfolders(root, records, level + 1)
        if not named_otherwise(folders) and (
            named_as_patients(records, folders)
            or not (_are_batches(records, folders, below) or _cut_across_names(records, folders))
        ):
            return level
        level += 1
    return None


def named_otherwise(folders: Sequence[str]) -> bool:
    names = set(folders) - {""}
    return _most(_NOT_PATIENT.fullmatch(name) or SPLIT.fullmatch(name) for name in names)


def named_as_patients(records: Sequence[SlideRecord], folders: Sequence[str]) -> bool:
    """`p7`; or any name with a number that the names of its slides repeat."""
    return _most(
        _PATIENT.fullmatch(name) or (re.search(r"\d", name) and name in record.slide.name)
        for record, name in zip(records, folders, strict=True)
    )


def _are_batches(
    records: Sequence[SlideRecord], folders: Sequence[str], below: Sequence[str]
) -> bool:
    """A few folders, each with much of several classes. Matched patients are many, with little."""
    held: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for record, folder, inner in zip(records, folders, below, strict=True):
        held[folder][record.label].add(inner or record.slide.name)
    sizes = [len(each) for classes in held.values() for each in classes.values()]
    crowded = sum(sizes) >= max(len(held), 2) * len(sizes)
    deep = any(below) and len(set(below)) > max(len(held), 3) * len(held)
    of_patients = _most(map(_PATIENT.fullmatch, below))
    telling = of_patients or (len(held) <= _FEW_FOLDERS and (crowded or deep))
    return _most(len(classes) > 1 for classes in held.values()) and telling


def _cut_across_names(records: Sequence[SlideRecord], folders: Sequence[str]) -> bool:
    """Whether the file names show more patients than there are folders, some in several."""
    if len({record.slide.name for record in records}) < _NEARLY_ALL * len(records):
        return False  # The names start again in each folder.
    pattern = likely_pattern(records)
    keys = [matched(pattern, record.slide) for record in records] if pattern else []
    return len(set(folders)) < len(set(keys)) < len(set(zip(keys, folders, strict=True)))


def _most(answers: Iterable[object]) -> bool:
    counts = Counter(map(bool, answers))
    return counts[True] > counts[False]
