"""Detecting Drivescape's output files, which have positions but must not be read as traces."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from drivescape.storage.contracts.registry import find_contracts
from drivescape.storage.contracts.traces import TRACES
from drivescape.storage.files import PARTITION_FILE_PATTERN
from drivescape.tabular.compression import read_first_bytes

# A table written by another release may lack some of the contract's columns.
_MIN_COLUMN_FRACTION = 0.6
_RESULT_SIGNATURE = re.compile(rb'\s*\{\s*"format_version"|.{0,200}creator="Drivescape"', re.DOTALL)
_METRICS_FILE_NAMES = ("metrics.json", "robustness.json", "quality.json", "timings.json")


def find_result_files(files: Sequence[Path]) -> set[Path]:
    """Return the `files` that are result tables, their JSON metadata or exported GPX routes."""
    tables = {file for file in files if _is_result_table(file)}
    table_directories = {table.parent for table in tables}
    candidates = (
        file
        for file in files
        if file.name == "routes.gpx"
        or (file.suffix == ".json" and table_directories & {*file.parents[:2]})
    )
    return tables | {
        file
        for file in candidates
        if file.name in _METRICS_FILE_NAMES or _RESULT_SIGNATURE.match(read_first_bytes(file, 256))
    }


def _is_result_table(file: Path) -> bool:
    """Return whether `file` has the name and most of the columns of a result contract."""
    name = (file.parent if PARTITION_FILE_PATTERN.fullmatch(file.name) else file).stem
    if name == TRACES.name or not find_contracts(name):
        return False
    column_names: set[str] = set()
    if file.suffix == ".parquet":
        with suppress(OSError, pa.ArrowException):
            column_names = set(pq.read_schema(file).names)
    elif file.suffix in (".csv", ".geojson"):  # both are written with quoted column names
        quoted_words = re.findall(rb'"(\w+)"', read_first_bytes(file, 4096))
        column_names = {word.decode() for word in quoted_words}
        if {name, "features"} <= column_names and "geometry" not in column_names:  # an empty layer
            return True
    return bool(column_names) and any(
        len(column_names.intersection(contract.schema.names))
        >= _MIN_COLUMN_FRACTION * len(contract.columns)
        for contract in find_contracts(name)
    )
