"""The rows of a label sheet, as people save them: CSV, TSV or xlsx, every cell as text."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from napari_histograph.cohort.cohort import spelling_key
from napari_histograph.errors import CohortError
from napari_histograph.files.discovery import fold
from napari_histograph.files.tables import unprotect
from napari_histograph.settings import MAX_MPP, MIN_MPP

MAX_SHEET_BYTES = 50 * 2**20
_EXCEL_ROWS = 2**20
# The first of each is the documented name. Case, spaces and punctuation do not count.
_HEADERS = {
    "slide": "slide slideid slidename file filename image imageid imagename path filepath",
    "label": "label labels class diagnosis category subtype",
    "patient": "patient patientid patientno patientnumber subject subjectid case caseid",
    "mpp": "mpp slidempp pixelsize pixelsizeum umpx umperpixel micronsperpixel",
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
    mpp: float | None


def read_rows(path: Path) -> list[Row]:
    _require_small(path, path.stat().st_size)
    for table in _workbook(path) if path.suffix.lower() == ".xlsx" else _delimited(path):
        for number, header in enumerate(table[:_TITLE_ROWS], 1):
            if _is_header(header):
                return list(_rows(path, header, table[number:], number + 1))
    raise CohortError(
        f"{path}: has no header row with the columns slide and label (and, if known, patient)."
    )


def _require_small(path: Path, size: int) -> None:
    if size > MAX_SHEET_BYTES:
        raise CohortError(f"{path}: holds over 50 MB, too much for a label sheet.")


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
        with zipfile.ZipFile(path) as packed:
            _require_small(path, sum(part.file_size for part in packed.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        tables = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state too few rows, which would lose the rest.
            tables.append([list(map(_shown, row)) for row in islice(sheet.rows, _EXCEL_ROWS)])
    except CohortError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own.
        raise CohortError(f"{path}: cannot be read as a workbook ({error}).") from error
    labelled = [table for table in tables if any(map(_is_header, table[:_TITLE_ROWS]))]
    if len(labelled) > 1:
        raise CohortError(f"{path}: has labels on several tabs. Keep the cohort on one.")
    # A workbook's rows end at their last cell, and one past the header is a remark, not a slip.
    widths = [max(map(len, table)) for table in labelled]
    return [
        [row + [""] * (width - len(row)) for row in table[:_TITLE_ROWS]] + table[_TITLE_ROWS:]
        for table, width in zip(labelled, widths, strict=True)
    ]


def _shown(cell: Any) -> str:
    """Excel keeps 007 as the number 7, with a format that shows three digits."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def _is_header(row: Sequence[str]) -> bool:
    return bool(_columns(row, "slide") and _columns(row, "label"))


def _columns(header: Sequence[str], role: str) -> list[int]:
    """The columns that could have a role. Its own name wins, and a patient wins over a case."""
    names = [re.sub(r"[\W_]", "", fold(cell)).replace(fold("µ"), "u") for cell in header]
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
    for number, cells in enumerate(body, first):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise CohortError(
                f"{path}: row {number} has more cells than the header. "
                "Put a name that holds a comma in quotes."
            )
        # A cell of a dot, or of characters that cannot be seen, is blank.
        padded = [unprotect(cell.strip()) if spelling_key(cell) else "" for cell in cells]
        padded += [""] * len(header)
        slide, label, patient, mpp = (
            padded[found[0]] if found else "" for found in columns.values()
        )
        if any("\n" in cell for cell in (slide, label, patient, mpp)):
            raise CohortError(f"{path}: row {number} has a line break in a name, or an open quote.")
        is_remark = slide.startswith("#") and not label
        if (slide or label) and not is_remark and any(map(str.__ne__, cells, header)):
            size = _pixel_size(mpp, f"{path}: row {number}")
            yield Row(number, slide, label, patient if columns["patient"] else None, size)


def _pixel_size(text: str, where: str) -> float | None:
    """With a point or a comma, and with or without its unit."""
    if fold(text) in ("", "na", "n/a", "nan", "-", "?", "unknown"):
        return None
    number = re.fullmatch(
        r"(\d*[.,]?\d+(?:e[+-]?\d+)?) ?(um(/px)?)?", fold(text).replace(fold("µ"), "u")
    )
    if not (number and MIN_MPP <= (size := float(number[1].replace(",", "."))) <= MAX_MPP):
        raise CohortError(
            f"{where} has the pixel size {text!r}. Give it in µm, from {MIN_MPP} to {MAX_MPP:g}."
        )
    return size
