"""Converting the worksheets of an Excel or OpenDocument workbook to CSV text."""

import csv
import datetime as dt
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

lazy from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.compression import ZIP_ERRORS, check_size

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_MAX_BYTES = 600_000_000
_MAX_EXACT_DIGITS = 15


class Worksheet(NamedTuple):
    """A worksheet as CSV. Line n of `text` is row n of the worksheet."""

    name: str
    text: bytes
    is_visible: bool


def is_workbook(path: Path, first_bytes: bytes) -> bool:
    """Return whether `path`, which starts with `first_bytes`, is a workbook.

    The content is examined, since some programs write delimited text with the suffix `.xls`.
    """
    if first_bytes.startswith(_XLS_SIGNATURE):
        return True
    if not first_bytes.startswith(b"PK"):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())
    except ZIP_ERRORS:
        return path.suffix.lower() in WORKBOOK_SUFFIXES


def read_worksheets(path: Path) -> Iterator[Worksheet]:
    """Yield each worksheet of the workbook `path`, including hidden ones."""
    try:
        size_bytes = 4 * path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size_bytes = sum(member.file_size for member in archive.infolist())
        check_size(path, size_bytes, _MAX_BYTES)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for metadata in workbook.sheets_metadata:
                if metadata.typ == SheetTypeEnum.WorkSheet:
                    worksheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                    text = io.StringIO()
                    rows = worksheet.iter_rows() if worksheet.start else ()
                    csv.writer(text).writerows(map(_format_cell, row) for row in rows)
                    is_visible = metadata.visible == SheetVisibleEnum.Visible
                    yield Worksheet(metadata.name, text.getvalue().encode(), is_visible)
    except (CalamineError, OSError, *ZIP_ERRORS) as error:
        raise DrivescapeError(
            f"{path} is not a readable workbook ({error}). Save it again, without a password."
        ) from error


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        # A workbook stores 15 digits. Scientific notation lets `SourceTable` detect the loss.
        return f"{cell:.0f}" if abs(cell) < 10**_MAX_EXACT_DIGITS else f"{cell:.5E}"
    if type(cell) is dt.date:  # Calamine returns a datetime at midnight as a date
        return f"{cell} 00:00:00"
    return str(cell).replace("\n", " ")
