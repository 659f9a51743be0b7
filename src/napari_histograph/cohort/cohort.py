"""A cohort: slides, each with a class and perhaps a patient."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_histograph.errors import SlideError
from napari_histograph.files.discovery import fold


@dataclass(frozen=True)
class Case:
    slide: Path
    label: str
    patient: str | None = None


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


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """`Tumour` and ` tumour` are one name. Map each to the form that is typed most often."""
    counts = Counter(names)
    chosen: dict[str, str] = {}
    for name, _ in counts.most_common():
        chosen.setdefault(fold(name), " ".join(name.split()))
    return {name: chosen[fold(name)] for name in counts}
