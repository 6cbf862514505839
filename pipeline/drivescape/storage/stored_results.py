"""Reading the tables that a command wrote to its output directory."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from drivescape.core.errors import DrivescapeError
from drivescape.storage.files import register_inputs
from drivescape.storage.manifests import read_runs


def list_table_files(directory: str | os.PathLike[str], name: str, command: str) -> list[Path]:
    """Return the Parquet file of the table `name`, or its partition files in order.

    `command` is the subcommand that writes the table, for the error message.
    """
    path = Path(directory) / f"{name}.parquet"
    if not path.exists():
        raise DrivescapeError(
            f"{directory} has no {path.name}. Give the Parquet results of `drivescape {command}`."
        )
    return _list_partitions(path)


def _list_partitions(path: Path) -> list[Path]:
    return sorted(path.glob("*.parquet")) or [path]


@contextmanager
def open_table_file(file: Path, command: str | None) -> Iterator[pq.ParquetFile]:
    """Open a file of a table that `command` wrote. A read error becomes a DrivescapeError."""
    register_inputs(file)
    try:
        with pq.ParquetFile(file) as parquet_file:
            yield parquet_file
    except (pa.ArrowException, OSError) as error:
        if command is None:
            raise DrivescapeError(f"{file} cannot be read as a Parquet table ({error}).") from error
        raise DrivescapeError(
            f"{file} is damaged ({error}). Run `drivescape {command}` again."
        ) from error


def read_stored_json(directory: str | os.PathLike[str], name: str, command: str) -> Any:
    """Read the JSON file `name` that `command` wrote beside its tables."""
    path = Path(directory) / f"{name}.json"
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DrivescapeError(
            f"{path} is missing or damaged ({error}). Run `drivescape {command}` again."
        ) from error


def read_parquet_table(path: Path) -> pa.Table:
    """Read a Parquet file, or a directory that holds the partitions of one table."""
    return _read_files(_list_partitions(path) if path.suffix == ".parquet" else [path], None)


def _read_files(files: list[Path], command: str | None) -> pa.Table:
    partitions = []
    for file in files:
        with open_table_file(file, command) as parquet_file:
            partitions.append(parquet_file.read())
    return pa.concat_tables(partitions)


def read_current_tables(
    directory: str | os.PathLike[str], names: Collection[str], command: str
) -> dict[str, pa.Table]:
    """Read the tables `names` that the latest run of `command` wrote to `directory`."""
    check_tables_are_current(Path(directory), names, command)
    return {
        name: _read_files(list_table_files(directory, name, command), command) for name in names
    }


def find_source_command(
    directory: str | os.PathLike[str], name: str, commands: Sequence[str]
) -> str:
    """Return which of `commands`, which can all write the table `name`, wrote it to `directory`.

    If no recorded run lists the table, return the command that ran last, or else `commands[0]`.
    """
    runs = [run for run in read_runs(Path(directory)) if run.command in commands]
    runs = [run for run in runs if f"{name}.parquet" in run.outputs] or runs
    return runs[-1].command if runs else commands[0]


def check_tables_are_current(directory: Path, names: Collection[str], command: str) -> None:
    """Raise DrivescapeError if a Parquet table of `names` predates the latest run of `command`."""
    file_names = [f"{name}.parquet" for name in names if (directory / f"{name}.parquet").exists()]
    for run in read_runs(directory):
        stale_files = [name for name in file_names if name not in run.outputs]
        if run.command == command and stale_files:
            raise DrivescapeError(
                f"In {directory}, {', '.join(stale_files)} did not come from the latest "
                f"`drivescape {command}` run there. Run that again with Parquet output."
            )


def has_simulated_fixes(directory: str | os.PathLike[str]) -> bool:
    """Return whether the fixes in `directory` have the column that `drivescape simulate` writes.

    Results of earlier releases have no provenance that records this.
    """
    with suppress(DrivescapeError, OSError, pa.ArrowException):
        first_file = list_table_files(directory, "fixes", "annotate")[0]
        return "simulated" in pq.read_schema(first_file).names
    return False
