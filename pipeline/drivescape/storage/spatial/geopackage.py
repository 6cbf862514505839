"""Preserving the other layers of a GeoPackage when one layer is written."""

import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from drivescape.core.errors import DrivescapeError


def copy_for_update(path: Path, target: Path, layer: str, columns: Sequence[str]) -> None:
    """Copy the GeoPackage at `path` to `target`, if there is one, for `layer` to be replaced.

    Raise DrivescapeError if it is in use, or if `layer` exists with unrelated `columns`.
    """
    if not path.is_file() or not path.stat().st_size:
        return
    if any(path.with_name(path.name + suffix).exists() for suffix in ("-wal", "-journal")):
        raise DrivescapeError(
            f"{path} is open in another program, or was not closed properly. Close it there, or "
            "choose another --out."
        )
    shutil.copyfile(path, target)
    try:
        with closing(sqlite3.connect(target)) as database:
            layers = _query_names(database, "SELECT table_name FROM gpkg_contents")
            existing = _query_names(database, "SELECT name FROM pragma_table_info(?)", layer)
    except sqlite3.Error as error:
        raise DrivescapeError(
            f"{path} exists and cannot be read as a GeoPackage ({error}). Move it, or choose "
            "another --out."
        ) from error
    shared_count = len(existing.intersection(map(str.lower, columns)))
    if existing and len(layers) > 1 and shared_count < len(columns) / 2:
        raise DrivescapeError(
            f"{path} has a layer '{layer}' with other columns, which would be replaced. Rename "
            "that layer, or choose another --out."
        )


def _query_names(database: sqlite3.Connection, query: str, *parameters: str) -> set[str]:
    return {name.lower() for (name,) in database.execute(query, parameters)}
