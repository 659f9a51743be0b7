"""The cells of a CSV, TSV or Excel file, as text."""

import csv
import io
import zipfile
from pathlib import Path

from charset_normalizer import from_bytes
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from napari_histograph.errors import CohortError

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
MAX_SHEET_BYTES = 50 * 2**20
# What Excel writes. A sheet has too few accents to choose among every code page there is.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252", "cp1251", "gb18030", "cp932", "cp949"]

Table = list[list[str]]


def read_tables(path: Path) -> list[Table]:
    """Each tab of a workbook; or the text as each delimiter splits it, of which one is right."""
    try:
        _require_small(path, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise CohortError(f"{path}: cannot be read ({error.strerror}).") from error
    return _tabs(path, data) if path.suffix.lower() in WORKBOOKS else _delimited(path, data)


def _require_small(path: Path, size: int) -> None:
    if size > MAX_SHEET_BYTES:
        raise CohortError(f"{path}: holds over 50 MB, too much for a label sheet.")


def _delimited(path: Path, data: bytes) -> list[Table]:
    # A table is not prose, so no reading is too odd, and valid UTF-8 is never second best.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100)
    text = min(readings, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    if text is None:
        raise CohortError(f"{path}: is not text. Save it as CSV or xlsx.")
    lines = list(io.StringIO(str(text), newline=None))
    try:
        return [list(csv.reader(lines, delimiter=each, skipinitialspace=True)) for each in ",;\t|"]
    except csv.Error as error:
        raise CohortError(f"{path}: cannot be read as CSV ({error}).") from error


def _tabs(path: Path, data: bytes) -> list[Table]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                _require_small(path, sum(part.file_size for part in packed.infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [tab for tab in book.sheets_metadata if tab.visible == SheetVisibleEnum.Visible]
        return [_cells(book.get_sheet_by_name(tab.name, load_merged_cells=True)) for tab in shown]
    except CohortError:
        raise
    except Exception as error:  # zipfile and calamine each have their own.
        raise CohortError(f"{path}: cannot be read as a workbook ({error}).") from error


def _cells(tab: CalamineSheet) -> Table:
    rows = [
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for row in tab.to_python(skip_empty_area=False)
    ]
    # A cell that is merged down several rows holds for each of them.
    for (top, column), (bottom, _) in tab.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows
