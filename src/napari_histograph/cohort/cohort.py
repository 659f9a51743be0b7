"""A cohort: slides, each with a class and perhaps a patient."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_histograph.errors import SlideError
from napari_histograph.files.discovery import fold_case


@dataclass(frozen=True)
class SlideRecord:
    """What a sheet or a folder says of one slide.

    Attributes:
        mpp: a pixel size from the sheet, for a file that gives none.
        group: where patients are not known, what it shares with slides that may be its patient's.
    """

    slide: Path
    label: str
    patient: str | None = None
    mpp: float | None = None
    group: str | None = None


@dataclass(frozen=True)
class Cohort:
    """
    Attributes:
        left_out: slides that were listed or found, but have no file or no label.
        columns: the sheet's header for each role: slide, label, patient or mpp.
        likely_pattern: where patients are not known, one that seems to find them in file names.
    """

    source: Path
    records: Sequence[SlideRecord]
    left_out: Sequence[SlideError] = ()
    notes: Sequence[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    likely_pattern: str | None = None

    @property
    def classes(self) -> dict[str, int]:
        """Each class with its number of slides, in the order that a model uses."""
        counts = Counter(record.label for record in self.records)
        return {label: counts[label] for label in sorted(counts, key=fold_case)}

    @property
    def patients_known(self) -> bool:
        return any(record.patient for record in self.records)

    def patients(self, label: str | None = None) -> int | None:
        found = {record.patient for record in self.records if label in (None, record.label)}
        return len(found) if self.patients_known else None

    @property
    def patient_caveat(self) -> str:
        """For where patients are not known. It names no slide, because a model records it."""
        if not (groups := len({record.group for record in self.records} - {None})):
            return (
                "Patients are not known, so slides are split one by one. If a patient has "
                "several, scores will be too high."
            )
        shared, option = "a folder", "--patients subfolders"
        if self.likely_pattern:
            shared, option = "a part of their names", f"--patient-pattern '{self.likely_pattern}'"
        return (
            f"Patients are not known. Slides that share {shared} are kept together, in {groups} "
            f"groups, and scores may still be too high. If those are the patients, give {option}; "
            "if every slide is another patient's, --patients none."
        )
