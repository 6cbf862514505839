"""Reading trace files, in chunks if they are large, into Arrow copies that are sorted by trace."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.batch.checkpoints import get_checkpoint_file
from drivescape.batch.clocks import correct_copies
from drivescape.batch.integrity import record_files, verify_files
from drivescape.batch.work_directory import WorkDirectory
from drivescape.batch.workers import WorkerPool
from drivescape.core.arrays import Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import hash_repr
from drivescape.core.groups import argsort_groups
from drivescape.storage.tables import memory_map_arrow, write_arrow
from drivescape.tabular.accounting import ExclusionReason, Exclusions
from drivescape.tabular.compression import check_size
from drivescape.tabular.source_table import NEEDS_WHOLE_FILE, FileChunk
from drivescape.traces.chunking import BYTES_PER_FIX, split_file
from drivescape.traces.identity import has_shared_ids
from drivescape.traces.options import ReadingOptions
from drivescape.traces.read import read_trace_file, translate_file_errors
from drivescape.traces.sources import TraceFile
from drivescape.traces.table import IDENTITY_COLUMNS

# Text whose rows depend on earlier rows cannot be chunked, and needs ten times its size in memory.
_MAX_UNCHUNKED_BYTES = 400_000_000


@dataclass(frozen=True)
class SortedCopy:
    """An Arrow copy of a file or a chunk, in which the fixes of each trace are contiguous.

    `runs` has a row per run of fixes with equal ids, in order: the id columns and the `size`.
    """

    file_index: int
    path: Path
    schema: pa.Schema
    runs: pa.Table
    size_bytes: int
    warnings: list[str]
    exclusions: Exclusions


@dataclass(frozen=True)
class _ReadTask:
    """A request to read one file or one chunk of it."""

    file_index: int
    chunk_index: int
    source: TraceFile
    checkpoint: Path
    chunk: FileChunk | None
    size_bytes: int
    is_unchunked_retry: bool = False


class _ReadResult(NamedTuple):
    copy: SortedCopy | DrivescapeError
    chunk: FileChunk | None  # with the facts that reading it recorded


@dataclass(frozen=True)
class CopyReader:
    """A reader that stores each trace file as one or more `SortedCopy` files."""

    options: ReadingOptions
    by_driver: bool  # also start a new run where a trace's driver or vehicle changes
    fixes_per_chunk: int
    work_directory: WorkDirectory

    def read_files(
        self, files: Sequence[TraceFile], sizes_bytes: Sequence[int], pool: WorkerPool
    ) -> tuple[list[SortedCopy], dict[int, DrivescapeError]]:
        """Return the copies in input order, including empty ones, and the errors by file index."""
        tasks: dict[int, list[_ReadTask]] = {}
        errors: dict[int, DrivescapeError] = {}
        for file_index, (source, size_bytes) in enumerate(zip(files, sizes_bytes, strict=True)):
            try:
                tasks[file_index] = self._make_tasks(file_index, source, size_bytes)
            except DrivescapeError as error:
                errors[file_index] = error
        copies = []
        for file_index, results in self._run_until_consistent(tasks, pool).items():
            outputs = [results[chunk_index].copy for chunk_index in sorted(results)]
            if file_errors := [item for item in outputs if isinstance(item, DrivescapeError)]:
                errors[file_index] = file_errors[0]
                continue
            file_copies = [item for item in outputs if isinstance(item, SortedCopy)]
            if results[0].chunk:
                file_copies = self._correct_clocks(files[file_index], file_copies, pool)
            copies += file_copies
        return copies, dict(sorted(errors.items()))

    def _correct_clocks(
        self, source: TraceFile, copies: list[SortedCopy], pool: WorkerPool
    ) -> list[SortedCopy]:
        """Return the `copies` of the chunks of `source` with corrected times."""
        empty_copies = [copy for copy in copies if not len(copy.runs)]
        if not (copies := [copy for copy in copies if len(copy.runs)]):
            return empty_copies
        paths, counts, warnings = correct_copies(
            [copy.path for copy in copies],
            [copy.runs for copy in copies],
            file_name=source.display_name.name,
            date=self.options.date,
            fixes_per_batch=self.fixes_per_chunk,
            pool=pool,
        )
        *copies, last = (
            replace(copy, path=path, schema=memory_map_arrow(path).schema.remove_metadata())
            for copy, path in zip(copies, paths, strict=True)
        )
        last = replace(last, exclusions=last.exclusions + counts, warnings=last.warnings + warnings)
        return [*empty_copies, *copies, last]

    def _make_tasks(self, file_index: int, source: TraceFile, size_bytes: int) -> list[_ReadTask]:
        """Return a task per chunk of `source`, or one task if it is not split."""
        checkpoint = self.work_directory.register_checkpoint(source.cache_key)
        temporary_path = checkpoint.with_stem(f"copy-{file_index}")
        with translate_file_errors(source):
            chunks = split_file(source.path, size_bytes, self.fixes_per_chunk, temporary_path)
        return [
            _ReadTask(
                file_index=file_index,
                chunk_index=chunk_index,
                source=source,
                checkpoint=checkpoint,
                chunk=chunk,
                size_bytes=size_bytes // max(len(chunks), 1),
            )
            for chunk_index, chunk in enumerate(chunks or [None])
        ]

    def _run_until_consistent(
        self, tasks: dict[int, list[_ReadTask]], pool: WorkerPool
    ) -> dict[int, dict[int, _ReadResult]]:
        """Return the results by file and chunk, after all chunks of a file agree on its facts."""
        results: dict[int, dict[int, _ReadResult]] = defaultdict(dict)
        # A file's first chunk is read before the others, since it usually finds all the facts.
        pending = [file_tasks[0] for file_tasks in tasks.values()]
        while pending:
            for task, result in zip(pending, self._run_tasks(pending, pool), strict=True):
                results[task.file_index][task.chunk_index] = result
            chunked_files = dict.fromkeys(task.file_index for task in pending if task.chunk)
            pending = [
                task
                for file_index in chunked_files
                for task in _list_pending_tasks(tasks[file_index], results[file_index])
            ]
        return results

    def _run_tasks(self, tasks: list[_ReadTask], pool: WorkerPool) -> list[_ReadResult]:
        """Run `tasks` on `pool`, with small files grouped into batches."""
        sizes_bytes = np.array([task.size_bytes for task in tasks])
        bytes_per_batch = max(self.fixes_per_chunk * BYTES_PER_FIX // 4, 1)
        batch_index = (np.cumsum(sizes_bytes) - sizes_bytes) // bytes_per_batch
        batches = [
            [tasks[index] for index in indices]
            for _, indices in groupby(range(len(tasks)), key=batch_index.item)
        ]
        read_batch = partial(_read_batch, self.options, self.by_driver)
        batch_results = pool.map_items(read_batch, batches, "Reading traces")
        return [result for results in batch_results for result in results]


def _list_pending_tasks(tasks: list[_ReadTask], results: dict[int, _ReadResult]) -> list[_ReadTask]:
    """Return the `tasks` of one file whose chunk is unread, or denied a fact that is true.

    If the file cannot be chunked, clear `results` and return one task for all of it.
    """
    read_chunks = {index: result.chunk for index, result in results.items() if result.chunk}
    facts = {fact for chunk in read_chunks.values() for fact in chunk.facts}
    for fact in {fact for chunk in read_chunks.values() for fact in chunk.identities} - facts:
        id_pairs = pa.concat_tables(
            chunk.identities[fact] for chunk in read_chunks.values() if fact in chunk.identities
        )
        if has_shared_ids(*id_pairs.columns):
            facts.add(fact)
    if NEEDS_WHOLE_FILE in facts:
        results.clear()
        size_bytes = sum(task.size_bytes for task in tasks)
        return [replace(tasks[0], chunk=None, size_bytes=size_bytes, is_unchunked_retry=True)]
    return [
        replace(
            task, chunk=replace(task.chunk, facts=set(facts), assumed_false=set(), identities={})
        )
        for task in tasks
        if task.chunk
        and (
            task.chunk_index not in read_chunks
            or read_chunks[task.chunk_index].assumed_false & facts
        )
    ]


def _read_batch(
    options: ReadingOptions, by_driver: bool, tasks: list[_ReadTask]
) -> list[_ReadResult]:
    return [_read_copy(options, by_driver, task) for task in tasks]


def _read_copy(options: ReadingOptions, by_driver: bool, task: _ReadTask) -> _ReadResult:
    """Load the sorted copy for `task` from its checkpoint, or else read the file and store one."""
    chunk = task.chunk
    facts_key = hash_repr(sorted(chunk.facts)) if chunk else "unchunked"
    path = get_checkpoint_file(task.checkpoint, f"sorted-{task.chunk_index}-{facts_key}")
    marker = get_checkpoint_file(path, "done")
    if verify_files(marker):
        table = memory_map_arrow(path)
        run_keys = _compute_run_keys(table, by_driver)
        metadata = table.schema.metadata
        warnings = json.loads(metadata[b"warnings"])
        exclusions = _decode_exclusions(metadata[b"exclusions"])
        if chunk:
            _restore_facts(chunk, metadata[b"facts"])
    else:
        try:
            if task.is_unchunked_retry:
                check_size(task.source.display_name, task.size_bytes, _MAX_UNCHUNKED_BYTES)
            table, warnings, exclusions = read_trace_file(task.source, options, chunk)
        except DrivescapeError as error:
            return _ReadResult(DrivescapeError(str(error)), chunk)
        table, run_keys = _sort_by_trace(table, by_driver)
        metadata = {"warnings": json.dumps(warnings), "exclusions": _encode_exclusions(exclusions)}
        if chunk:
            metadata["facts"] = _encode_facts(chunk)
        write_arrow(table.replace_schema_metadata(metadata), path, is_deferred=False)
        record_files(marker, [path])
    copy = SortedCopy(
        file_index=task.file_index,
        path=path,
        schema=table.schema.remove_metadata(),
        runs=_build_run_table(table, run_keys, by_driver),
        size_bytes=table.nbytes,
        warnings=warnings,
        exclusions=exclusions,
    )
    return _ReadResult(copy, chunk)


def _encode_facts(chunk: FileChunk) -> str:
    identities = {key: pairs.to_pydict() for key, pairs in chunk.identities.items()}
    return json.dumps([list(chunk.facts), list(chunk.assumed_false), identities])


def _restore_facts(chunk: FileChunk, text: bytes) -> None:
    facts, assumed_false, identities = json.loads(text)
    schema = pa.schema({"id": pa.string(), "identity": pa.string()})
    chunk.facts = set(facts)
    chunk.assumed_false = set(assumed_false)
    chunk.identities = {key: pa.table(pairs, schema) for key, pairs in identities.items()}


def _encode_exclusions(exclusions: Exclusions) -> str:
    return json.dumps(
        [(reason.name, label, count) for (reason, label), count in exclusions.items()]
    )


def _decode_exclusions(text: bytes) -> Exclusions:
    return Counter(
        {(ExclusionReason[name], label): count for name, label, count in json.loads(text)}
    )


def _list_run_columns(table: pa.Table, by_driver: bool) -> list[str]:
    """Return the id columns of `table` that are constant within a run."""
    names = ("trace_id", *IDENTITY_COLUMNS) if by_driver else ("trace_id",)
    return [name for name in names if name in table.schema.names]


def _compute_run_keys(table: pa.Table, by_driver: bool) -> Ints:
    """Return a key per row that is equal within a run and orders traces by first appearance."""
    keys = np.zeros(len(table), np.int64)
    for name in _list_run_columns(table, by_driver):
        encoded = pc.dictionary_encode(table[name].combine_chunks(), null_encoding="encode")
        keys = keys * len(encoded.dictionary) + encoded.indices.to_numpy()
    return keys


def _sort_by_trace(table: pa.Table, by_driver: bool) -> tuple[pa.Table, Ints]:
    """Return `table` stably sorted by run key, and the sorted keys."""
    run_keys = _compute_run_keys(table, by_driver)
    if (np.diff(run_keys) >= 0).all():
        return table, run_keys
    order = argsort_groups(run_keys)
    return table.take(order), run_keys[order]


def _build_run_table(table: pa.Table, run_keys: Ints, by_driver: bool) -> pa.Table:
    """Return `SortedCopy.runs` for a `table` that is sorted by `run_keys`."""
    offsets = np.flatnonzero(np.diff(run_keys, prepend=-1))
    ids = {name: table[name].take(offsets) for name in _list_run_columns(table, by_driver)}
    return pa.table(ids | {"size": np.diff(offsets, append=len(table))})
