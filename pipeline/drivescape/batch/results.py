"""Running a job on every partition, and writing its tables to the output files."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import shapely

from drivescape.batch.checkpoints import (
    ensure_checkpoint,
    get_checkpoint_file,
    load_checkpoint_table,
)
from drivescape.batch.integrity import record_files, verify_files
from drivescape.batch.plan import Partition
from drivescape.batch.stored_traces import StoredTraces
from drivescape.core.runtime import prefetch_items
from drivescape.matching.results import MatchResult
from drivescape.matching.statistics import MatchStatistics
from drivescape.roads.link_geometry import build_link_substrings
from drivescape.roads.road_map import RoadMap
from drivescape.storage.contracts.matching import FIXES, ROUTES, TRAVERSALS
from drivescape.storage.exports import export_tables
from drivescape.storage.files import (
    PARTITION_FILE_NAME,
    check_replaceable,
    link_or_copy,
    write_atomically,
)
from drivescape.storage.provenance import Provenance
from drivescape.storage.tables import memory_map_arrow, write_parquet
from drivescape.traces.gpx_export import write_gpx

PartitionJob = Callable[[pa.Table], MatchResult]

_MATCH_TABLE_NAMES = (FIXES.name, TRAVERSALS.name, ROUTES.name)


class TableChunk(NamedTuple):
    """A picklable reference to some rows of a result table."""

    checkpoint: Path  # path stem for the files that are derived from the chunk
    load_table: Callable[[], pa.Table]

    @classmethod
    def from_checkpoint(cls, checkpoint: Path, name: str) -> Self:
        return cls(checkpoint, partial(load_checkpoint_table, checkpoint, name))


class StoredResults:
    """The results of a job that is submitted for all partitions on construction.

    Each method blocks only until the partitions that it reads are complete.
    """

    def __init__(
        self, traces: StoredTraces, job: PartitionJob, roads: RoadMap, provenance: Provenance
    ) -> None:
        self.traces = traces
        self.roads = roads
        self.provenance = provenance
        partitions = traces.plan.partitions
        self.checkpoints = [
            traces.work_directory.register_checkpoint(partition.cache_key)
            for partition in partitions
        ]
        items = list(zip(partitions, self.checkpoints, strict=True))
        self._completed: list[MatchStatistics] = []
        self._pending = traces.pool.map_items(partial(_run_partition, job), items, "Matching")

    def collect_statistics(self) -> MatchStatistics:
        """Wait for all partitions, and return their combined statistics."""
        self._completed += self._pending
        return MatchStatistics.from_partitions(self._completed)

    def iterate_chunks(self, name: str) -> Iterator[TableChunk]:
        """Yield the table `name` in chunks that contain complete traces."""
        for index, checkpoint in enumerate(self.checkpoints):
            self._wait_for_partition(index)
            yield TableChunk.from_checkpoint(checkpoint, name)

    def iterate_output_chunks(self, name: str) -> Iterator[TableChunk]:
        """Yield the table `name` in the row order of a run on the unpartitioned input."""
        if name != FIXES.name:
            yield from self.iterate_chunks(name)
            return
        for block in self.traces.plan.blocks:
            self._wait_for_partition(block[-1].partition_index)
            slices = [
                (get_checkpoint_file(self.checkpoints[index], name), start, size)
                for index, start, size in block
            ]
            checkpoint = self.traces.work_directory.register_checkpoint(slices)
            yield TableChunk(checkpoint, partial(_load_in_input_order, slices))

    def _wait_for_partition(self, index: int) -> None:
        while len(self._completed) <= index:
            self._completed.append(next(self._pending))


def _run_partition(job: PartitionJob, item: tuple[Partition, Path]) -> MatchStatistics:
    partition, checkpoint = item
    ensure_checkpoint(checkpoint, lambda: vars(job(partition.read_table())))
    return MatchStatistics.from_tables(
        load_checkpoint_table(checkpoint, FIXES.name),
        load_checkpoint_table(checkpoint, ROUTES.name),
    )


def _load_in_input_order(slices: Sequence[tuple[Path, int, int]]) -> pa.Table:
    """Return the rows of `slices`, each a (path, start, size), sorted by the column `row`."""
    table = pa.concat_tables(
        memory_map_arrow(path).slice(start, size) for path, start, size in slices
    )
    rows = table["row"].to_numpy()
    if (np.diff(rows) == 1).all():
        return table
    order = np.empty(len(rows), np.int64)
    order[rows - rows.min()] = np.arange(len(rows))
    return table.combine_chunks().take(order)


def write_results(
    results: StoredResults, names: Sequence[str], formats: Sequence[str], output_directory: Path
) -> MatchStatistics:
    """Write the tables `names` in each of `formats`, and return the match statistics.

    GPX output is a single file of routes. An input file is never overwritten.
    """
    paths = [
        output_directory / f"{name}.{suffix}"
        for suffix in dict.fromkeys(formats)
        for name in ([ROUTES.name] if suffix == "gpx" else names)
    ]
    for path in paths:
        check_replaceable(path)
    for path in paths:
        if path.suffix == ".gpx":
            _write_gpx_file(results, path)
        elif _is_partitioned_output(results.traces, path):
            _write_parquet_directory(results, path)
        else:
            _write_single_file(results, path)
    statistics = results.collect_statistics()
    statistics.report_unmatched_traces(results.roads)
    return statistics


def _is_partitioned_output(traces: StoredTraces, path: Path) -> bool:
    """Return whether `path` is a Parquet table that a cluster writes or the cache retains."""
    is_cached = traces.work_directory.is_persistent and path.stem in _MATCH_TABLE_NAMES
    return path.suffix == ".parquet" and (traces.pool.is_cluster or is_cached)


def _write_gpx_file(results: StoredResults, path: Path) -> None:
    chunk_pairs = list(
        zip(results.iterate_chunks(ROUTES.name), results.iterate_chunks(FIXES.name), strict=True)
    )
    write_gpx(
        lambda: ((routes.load_table(), fixes.load_table()) for routes, fixes in chunk_pairs), path
    )


def _write_parquet_directory(results: StoredResults, path: Path) -> None:
    """Write a Parquet file per chunk on the workers, and link them into the directory `path`."""
    name = path.stem
    files = results.traces.pool.map_items(
        partial(_write_parquet_chunk, name, results.provenance),
        list(results.iterate_output_chunks(name)),
        f"Writing {name}",
    )
    with write_atomically(path) as temporary_path:
        temporary_path.mkdir(exist_ok=True)
        for index, file in enumerate(files):
            link_or_copy(file, temporary_path / PARTITION_FILE_NAME.format(index))


def _write_parquet_chunk(name: str, provenance: Provenance, chunk: TableChunk) -> Path:
    """Store `chunk` as a read-only Parquet file unless that is cached, and return its path."""
    path = get_checkpoint_file(chunk.checkpoint, f"{name}.parquet")
    marker = get_checkpoint_file(path, "done")
    if not verify_files(marker):
        with write_atomically(path, is_deferred=False) as temporary_path:
            write_parquet([provenance.attach_to_table(chunk.load_table())], temporary_path)
            # Every output directory that publishes this chunk links to the same file.
            if os.name == "posix":
                temporary_path.chmod(temporary_path.stat().st_mode & ~0o222)
        record_files(marker, [path])
    return path


def _write_single_file(results: StoredResults, path: Path) -> None:
    tables: Iterator[pa.Table] = (
        _adjust_geometry_columns(chunk.load_table(), path, results.roads)
        for chunk in results.iterate_output_chunks(path.stem)
    )
    if path.suffix == ".parquet":
        tables = map(results.provenance.attach_to_table, tables)
    # A file has a single writer, so a second thread sorts the next chunk concurrently.
    export_tables(prefetch_items(tables) if results.traces.pool.is_multiprocess else tables, path)


def _adjust_geometry_columns(table: pa.Table, path: Path, roads: RoadMap) -> pa.Table:
    """Add the position that GeoJSON requires, or drop a point that duplicates CSV coordinates."""
    if path.suffix == ".csv" and path.stem in (FIXES.name, "visits", "stops"):
        return table.drop_columns("geometry")
    if path.name == f"{TRAVERSALS.name}.geojson":
        columns = (table[column].to_numpy() for column in ("link_id", "start_m", "end_m"))
        lines = shapely.to_wkb(build_link_substrings(roads.graph, *columns))
        return table.append_column("geometry", pa.array(lines, pa.binary()))
    if path.name == "visits.geojson":
        return table.rename_columns({"entry_lat": "lat", "entry_lon": "lon"})
    return table
