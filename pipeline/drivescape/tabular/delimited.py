"""Reading one table of text cells from a delimited file or a workbook."""

from collections.abc import Callable, Sequence
from pathlib import Path

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.compression import read_first_bytes
from drivescape.tabular.source_table import SourceTable
from drivescape.tabular.text_table import NoHeaderError, TableSpec, read_text_file
from drivescape.tabular.workbook import is_workbook
from drivescape.tabular.workbook_tables import read_workbook

__all__ = ["NoHeaderError", "read_delimited_table", "read_single_table"]


def read_delimited_table(
    path: Path,
    is_header: Callable[[list[str]], bool],
    expected: str,
    header: Sequence[str] | None = None,
) -> SourceTable:
    """Read the table in `path` and log the excluded records. See `TableSpec` for the parameters."""
    source_table = read_single_table(path, TableSpec(is_header, expected, header))
    source_table.verify_and_log(len(source_table.table))
    return source_table


def read_single_table(path: Path, spec: TableSpec) -> SourceTable:
    """Read a text file, or the only worksheet of a workbook that matches `spec`.

    The caller must verify the record counts.
    """
    if not is_workbook(path, read_first_bytes(path, 8)):
        return read_text_file(path, spec)
    tables = read_workbook(path, spec)
    first_name, *other_names = tables
    if other_names:
        raise DrivescapeError(
            f"{path} has a matching table in both sheets '{first_name}' and '{other_names[0]}'. "
            "Remove or hide one."
        )
    return tables[first_name]
