"""The options that select the workers and the partition size of a batch run."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

lazy from drivescape.batch.cluster import open_cluster_pool
lazy from drivescape.batch.workers import WorkerPool, open_local_pool

DEFAULT_PARTITION_FIXES = 200_000
_MAX_DEFAULT_WORKERS = 2  # with a third, a large run would exceed 2 GB


@dataclass(frozen=True)
class ExecutionOptions:
    """The values of `--workers`, `--scheduler`, `--part-fixes` and `--cache`."""

    workers: int | None  # local process count; ignored with `scheduler`
    scheduler: str | None  # address of a Dask scheduler
    part_fixes: int  # target fix count of a partition
    cache: Path | None = None

    def open_pool(
        self, fix_count: int, directories: Sequence[Path], files: Sequence[Path]
    ) -> AbstractContextManager[WorkerPool]:
        """Return a pool for `fix_count` fixes. Dask workers need `directories` and `files`."""
        if self.scheduler:
            shared_directories = [path.absolute() for path in directories if path.is_dir()]
            return open_cluster_pool(self.scheduler, shared_directories, files)
        worker_count = self.workers or min(os.process_cpu_count() or 1, _MAX_DEFAULT_WORKERS)
        return open_local_pool(worker_count if self.is_large_input(fix_count) else 1)

    def is_large_input(self, fix_count: int) -> bool:
        """Return whether `fix_count` exceeds two partitions."""
        return fix_count > 2 * self.part_fixes
