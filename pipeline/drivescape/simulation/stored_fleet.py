"""The files of a simulated fleet, and how they are distinguished from a user's files."""

import csv
import json
from pathlib import Path

lazy import pyarrow.parquet as pq

from drivescape.core.errors import DrivescapeError
from drivescape.storage.manifests import MANIFEST_NAME

TRACES_FILE = "traces.parquet"
SCORES_FILE = "scores.csv"
# Trace readers skip this suffix, so the directory can be read as traces.
TRUTH_FILE = "simulation.truth"


def find_foreign_files(directory: Path) -> list[Path]:
    """Return the visible entries of `directory` that `simulate` did not write.

    A user's file may have the name of a simulated one, so the content is checked too.
    """
    paths = sorted(directory.glob("[!.]*"))
    return [path for path in paths if not _is_simulated_file(path)]


def check_output_directory(directory: Path) -> None:
    """Raise DrivescapeError if a fleet in `directory` would replace or mix with other files."""
    if foreign_files := find_foreign_files(directory):
        raise DrivescapeError(
            f"`simulate` did not write {foreign_files[0]}, and does not replace other files or mix "
            f"simulated traces with them. Move it out of {directory}, or choose another --out."
        )


def _is_simulated_file(path: Path) -> bool:
    """Return whether `path` has the name and the content of a file that `simulate` writes."""
    try:
        if path.name == TRACES_FILE:
            with pq.ParquetFile(path) as file:
                return file.read(["simulated"])["simulated"].unique().to_pylist() == [True]
        if path.name == SCORES_FILE:
            drivers = json.loads(path.with_name(TRUTH_FILE).read_bytes())["drivers"]
            expected = {(driver["driver_id"], driver["score"]) for driver in drivers}
            _, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
            return {(driver_id, float(score)) for driver_id, score in rows} <= expected
    except OSError, ValueError, LookupError, TypeError, csv.Error:
        return False
    return path.name in (TRUTH_FILE, MANIFEST_NAME)
