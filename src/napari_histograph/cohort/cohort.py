"""A cohort: slides, each with a class and perhaps a patient."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_histograph.errors import SlideError
from napari_histograph.files.discovery import fold, tidy


@dataclass(frozen=True)
class Case:
    """`mpp` is a pixel size from the sheet, for a file that gives none."""

    slide: Path
    label: str
    patient: str | None = None
    mpp: float | None = None


@dataclass(frozen=True)
class Cohort:
    """
    Attributes:
        left_out: slides that were listed or found, but have no file or no label.
    """

    source: Path
    cases: Sequence[Case]
    left_out: Sequence[SlideError] = ()

    @property
    def classes(self) -> dict[str, int]:
        """Each class with its number of slides, in the order that a model uses."""
        counts = Counter(case.label for case in self.cases)
        return {label: counts[label] for label in sorted(counts, key=fold)}

    @property
    def patients_known(self) -> bool:
        return any(case.patient for case in self.cases)

    def patients(self, label: str | None = None) -> int | None:
        found = {case.patient for case in self.cases if label in (None, case.label)}
        return len(found) if self.patients_known else None


def spelling_key(name: str | None) -> str:
    """`Tumour`, ` tumour` and `tumour.` are one name."""
    return fold(name or "").rstrip(".")


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the form of it that was typed most often."""
    counts = Counter(names)
    keys = {name: spelling_key(name) for name in counts}
    chosen: dict[str, str] = {}
    # In a tie the plainest form wins, so that the order of rows does not matter.
    for name in sorted(counts, key=lambda name: (-counts[name], name != keys[name], name)):
        chosen.setdefault(keys[name], tidy(name))
    return {name: chosen[keys[name]] for name in counts}
