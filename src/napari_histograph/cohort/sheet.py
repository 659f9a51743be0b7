"""The rows of a label sheet, as people save them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from napari_histograph.cohort.columns import ROLES, candidates, chosen, patient_column, plain
from napari_histograph.cohort.names import id_key, is_missing
from napari_histograph.cohort.table import WORKBOOKS, Table, read_tables
from napari_histograph.errors import CohortError
from napari_histograph.files.discovery import tidy
from napari_histograph.files.tables import unprotect
from napari_histograph.settings import MAX_MPP, MIN_MPP, CohortSettings

_TITLE_ROWS = 20
_NEEDED = ("slide", "label")
_REMARK = re.compile(r"(?is)(#|```).*|(grand )?total:?")
_CHOOSE = (
    'Choose with --slide-column, --label-column and --patient-column ("Slide column" and so on '
    "in Train)."
)


@dataclass(frozen=True)
class Row:
    """A label or a patient that is missing is empty."""

    number: int
    slide: str
    label: str
    patient: str
    mpp: float | None


@dataclass(frozen=True)
class Sheet:
    """`body` has the rows below the header, by their numbers in the file."""

    path: Path
    header: list[str]
    body: dict[int, list[str]]

    @classmethod
    def read(cls, path: Path, settings: CohortSettings) -> "Sheet":
        """The header is the row that names slides and labels; failing that, the most like one."""

        def fit(row: list[str]) -> tuple[bool, int]:
            named = all(candidates(row, role, settings) for role in _NEEDED)
            return named, sum(bool(cell.strip()) for cell in row)

        def start(table: Table) -> int:
            fits = [fit(row) for row in table[:_TITLE_ROWS]]
            return next((n for n, each in enumerate(fits) if each[0]), fits.index(max(fits)))

        tables = [(table, start(table)) for table in read_tables(path) if any(map(any, table))]
        if not tables:
            raise CohortError(f"{path}: is empty, so it has no header row.")
        if path.suffix.lower() in WORKBOOKS and sum(fit(table[n])[0] for table, n in tables) > 1:
            raise CohortError(f"{path}: has labels on several tabs. Keep the cohort on one.")
        table, first = max(tables, key=lambda each: fit(each[0][each[1]]))
        body = {n: row for n, row in enumerate(table[first + 1 :], first + 2) if any(row)}
        return cls(path, [tidy(cell) for cell in table[first]], body)

    def columns(self, settings: CohortSettings, labelled: bool = True) -> dict[str, int]:
        """The column of each role that has one. Slides that are to be classified need no label."""
        found: dict[str, int] = {}
        for role in (role for role in ROLES if labelled or role != "label"):
            name, tiers = chosen(role, settings), candidates(self.header, role, settings)
            if role == "patient" and not name:
                others = [n for tier in tiers for n in tier if n not in found.values()]
                slides = [row for row in self.body.values() if self._lists(row, found)]
                best = patient_column({n: [_cell(row, n) for row in slides] for n in others})
                tiers = [] if best is None else [[best]]
            if not tiers and (name or role in _NEEDED):
                raise self._refusal(f"has no column {repr(name) if name else f'for the {role}'}")
            if tiers and len(tiers[0]) > 1:
                names = " and ".join(repr(self.header[n]) for n in tiers[0])
                raise self._refusal(f"{names} could each be the {role}")
            found |= {role: tiers[0][0]} if tiers else {}
        if found["slide"] == found.get("label"):
            raise self._refusal("one column cannot be both the slide and the label")
        return found

    def rows(self, columns: dict[str, int]) -> Iterator[Row]:
        labels = (_cell(cells, columns.get("label")) for cells in self.body.values())
        signs = any(set(label) == {"+"} for label in labels)  # Beside `+`, `-` is a class.
        for number, cells in self.body.items():
            where = f"{self.path}: row {number}"
            if not self._lists(cells, columns):
                continue
            if any(cell.strip() for cell in cells[len(self.header) :]):
                raise CohortError(
                    f"{where} has more cells than the header. "
                    "Put a name that holds a comma in quotes."
                )
            slide, label, patient, mpp = (_cell(cells, columns.get(role)) for role in ROLES)
            if any("\n" in cell for cell in (slide, label, patient, mpp)):
                raise CohortError(f"{where} has a line break in a name, or an open quote.")
            label = "" if is_missing(label) and not (signs and len(label) == 1) else label
            patient = "" if is_missing(patient) or id_key(patient) == "none" else patient
            yield Row(number, slide, label, patient, _pixel_size(mpp, where))

    def _lists(self, cells: list[str], columns: dict[str, int]) -> bool:
        """Whether a row is about a slide: it is not blank, a remark or the header again."""
        slide, label = _cell(cells, columns["slide"]), _cell(cells, columns.get("label"))
        needed = (column for role, column in columns.items() if role in _NEEDED)
        again = all(tidy(_cell(cells, column)) == self.header[column] for column in needed)
        return not again and bool(label or (slide and not _REMARK.fullmatch(slide)))

    def _refusal(self, cause: str) -> CohortError:
        headers = ", ".join(repr(cell[:40]) for cell in self.header[:100] if cell)
        return CohortError(f"{self.path}: {cause}. Its header row has {headers}. {_CHOOSE}")


def _cell(cells: list[str], column: int | None) -> str:
    """A cell of a dot, or of characters that cannot be seen, is blank."""
    if column is None or column >= len(cells) or not id_key(cells[column]):
        return ""
    return unprotect(cells[column].strip())


def _pixel_size(text: str, where: str) -> float | None:
    """With a point or a comma, and with or without its unit."""
    if is_missing(text):
        return None
    number = re.fullmatch(r"(\d*[.,]?\d+(?:e[+-]?\d+)?) ?(um(/px)?)?", plain(text))
    if not (number and MIN_MPP <= (size := float(number[1].replace(",", "."))) <= MAX_MPP):
        raise CohortError(
            f"{where} has the pixel size {text!r}. Give it in µm, from {MIN_MPP} to {MAX_MPP:g}."
        )
    return size
