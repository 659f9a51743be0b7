"""The rows of a label sheet, as people save them: CSV, TSV or xlsx, every cell as text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_histograph.errors import CohortError
from napari_histograph.files.discovery import fold
from napari_histograph.files.tables import unprotect

MAX_SHEET_BYTES = 50 * 2**20
# The first of each is the documented name. Case, spaces and punctuation do not count.
_HEADERS = {
    "slide": "slide slideid slidename file filename image imageid imagename path filepath",
    "label": "label labels class diagnosis category subtype",
    "patient": "patient patientid patientno patientnumber subject subjectid case caseid",
}
_TITLE_ROWS = 20

Table = list[list[str]]


@dataclass(frozen=True)
class Row:
    """`patient` is None if the sheet has no such column."""

    number: int
    slide: str
    label: str
    patient: str | None


def read_rows(path: Path) -> list[Row]:
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise CohortError(f"{path}: is over 50 MB, too large for a label sheet.")
    for table in _workbook(path) if path.suffix.lower() == ".xlsx" else _delimited(path):
        for number, header in enumerate(table[:_TITLE_ROWS], 1):
            if _is_header(header):
                return list(_rows(path, header, table[number:], number + 1))
    raise CohortError(
        f"{path}: has no header row with the columns slide and label (and, if known, patient)."
    )


def _delimited(path: Path) -> Iterator[Table]:
    """The file as split by each delimiter in use: the right one is the one that shows a header."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t":
            yield list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
    except (UnicodeError, csv.Error) as error:
        raise CohortError(
            f'{path}: is not UTF-8 text ({error}). Save it as "CSV UTF-8" or as xlsx.'
        ) from error


def _workbook(path: Path) -> list[Table]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        tables = [
            [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
            for sheet in book.worksheets
        ]
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own.
        raise CohortError(f"{path}: cannot be read as a workbook ({error}).") from error
    labelled = [table for table in tables if any(map(_is_header, table[:_TITLE_ROWS]))]
    if len(labelled) > 1:
        raise CohortError(f"{path}: has labels on several tabs. Keep the cohort on one.")
    return labelled


def _is_header(row: Sequence[str]) -> bool:
    return bool(_columns(row, "slide") and _columns(row, "label"))


def _columns(header: Sequence[str], role: str) -> list[int]:
    """The columns that could have a role. Its own name wins, and a patient wins over a case."""
    names = [re.sub(r"[\W_]", "", fold(cell)) for cell in header]
    known = _HEADERS[role].split()
    for tier in ([role], [name for name in known if not name.startswith("case")], known):
        if found := [index for index, name in enumerate(names) if name in tier]:
            return found
    return []


def _rows(path: Path, header: list[str], body: Table, first: int) -> Iterator[Row]:
    columns = {role: _columns(header, role) for role in _HEADERS}
    for role, found in columns.items():
        if len(found) > 1:
            names = " and ".join(repr(header[index]) for index in found)
            raise CohortError(f"{path}: {names} could each be the {role}. Name just one {role!r}.")
    used = [found for found in columns.values() if found]
    for number, cells in enumerate(body, first):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise CohortError(
                f"{path}: row {number} has more cells than the header. "
                "Put a name that holds a comma in quotes."
            )
        padded = [unprotect(cell.strip()) for cell in cells] + [""] * len(header)
        slide, label, *patient = (padded[index] for [index] in used)
        if any("\n" in cell for cell in (slide, label, *patient)):
            raise CohortError(f"{path}: row {number} has a line break in a name, or an open quote.")
        is_remark = slide.startswith("#") and not label
        if (slide or label) and not is_remark and cells != header:
            yield Row(number, slide, label, patient[0] if patient else None)
