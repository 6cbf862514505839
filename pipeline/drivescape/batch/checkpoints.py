"""Storing and loading the tables of a checkpoint."""

from collections.abc import Callable, Mapping
from pathlib import Path

import pyarrow as pa

from drivescape.batch.integrity import record_files, verify_files
from drivescape.storage.tables import memory_map_arrow, write_arrow


def get_checkpoint_file(checkpoint: Path, suffix: str) -> Path:
    """Return the path of the file of `checkpoint` that ends in `suffix`, such as a table name."""
    return checkpoint.with_name(f"{checkpoint.name}.{suffix}")


def ensure_checkpoint(
    checkpoint: Path, compute_tables: Callable[[], Mapping[str, pa.Table]]
) -> None:
    """Store the result of `compute_tables`, unless `checkpoint` is complete and unmodified."""
    marker = get_checkpoint_file(checkpoint, "done")
    if verify_files(marker):
        return
    tables = {
        get_checkpoint_file(checkpoint, name): table for name, table in compute_tables().items()
    }
    for path, table in tables.items():
        write_arrow(table, path, is_deferred=False)
    record_files(marker, tables)


def load_checkpoint_table(checkpoint: Path, name: str) -> pa.Table:
    """Memory-map the table `name` that `ensure_checkpoint` stored."""
    return memory_map_arrow(get_checkpoint_file(checkpoint, name))
