"""Reading CSV and other delimited text."""

import re
from dataclasses import replace
from pathlib import Path

from drivescape.tabular.compression import read_first_bytes
from drivescape.tabular.source_table import FileChunk
from drivescape.tabular.text_table import read_text_file
from drivescape.tabular.workbook import is_workbook
from drivescape.traces.formats import workbook
from drivescape.traces.formats.recording import Recording
from drivescape.traces.options import ReadingOptions
from drivescape.traces.position_tables import make_table_spec

# Matches only the week of the T-Drive sample, since similar files may have the latitude first.
_T_DRIVE_ROW = re.compile(rb"\d+,2008-02-0[2-8] \d\d:\d\d:\d\d,(0|1\d\d)(\.\d+)?,[\d.]+\r?(\n|$)")


def read_recordings(
    path: Path, options: ReadingOptions, chunk: FileChunk | None = None
) -> list[Recording]:
    """Read the table in `path`, or in `chunk`, whose header is the first row to name a position."""
    if not chunk and is_workbook(path, read_first_bytes(path, 8)):
        return workbook.read_recordings(path, options)
    return [Recording(read_text_file(path, make_table_spec(options), chunk), is_untyped=True)]


def apply_t_drive_defaults(path: Path, options: ReadingOptions) -> ReadingOptions:
    """Fill the unset header and time zone in `options` if `path` is from the T-Drive sample."""
    if not _T_DRIVE_ROW.match(read_first_bytes(path, 128)):
        return options
    return replace(
        options,
        header=options.header or ("driver_id", "time", "lon", "lat"),
        time_zone=options.time_zone or "Asia/Shanghai",
    )
