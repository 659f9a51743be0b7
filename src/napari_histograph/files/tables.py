"""CSV files in which users' names stay text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_histograph.files.atomic import whole_file

_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def protect(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.startswith(_FORMULA) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA) else text


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (
        whole_file(path) as temporary,
        # A file's name need not be UTF-8.
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(
            [protect(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
