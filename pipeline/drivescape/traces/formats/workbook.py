"""Reading Excel and OpenDocument workbooks."""

from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from drivescape.tabular.workbook_tables import concatenate_source_tables, read_workbook
from drivescape.traces.formats.recording import Recording
from drivescape.traces.options import ReadingOptions
from drivescape.traces.position_tables import make_table_spec


def read_recordings(path: Path, options: ReadingOptions) -> list[Recording]:
    """Read every visible worksheet that has positions. If there are several, each is a vehicle.

    Consecutive worksheets with equal headers form one recording, so that they share inferred
    formats such as the date order. Roles, units and formats are inferred per recording.
    """
    tables = read_workbook(path, make_table_spec(options))
    if len(tables) == 1:
        return [Recording(source_table, is_untyped=True) for source_table in tables.values()]
    recordings = []
    for _, group in groupby(tables, key=lambda name: tables[name].table.column_names):
        names = list(group)
        source_table = tables[names[0]]
        if len(names) > 1:
            # A table that spans several worksheets already has their names in its locations.
            location_prefixes = [
                "" if tables[name].source == str(path) else f"sheet '{name}', " for name in names
            ]
            source_table = concatenate_source_tables(
                str(path), [tables[name] for name in names], location_prefixes
            )
        row_counts = [len(tables[name].table) for name in names]
        vehicle_ids = pa.array(names).take(np.repeat(np.arange(len(names)), row_counts))
        recordings.append(Recording(source_table, is_untyped=True, vehicle_ids=vehicle_ids))
    return recordings
