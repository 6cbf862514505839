"""Mapping a function over items, in this process or in a pool of local processes."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import pyarrow as pa

from drivescape.core.errors import DrivescapeError
from drivescape.core.progress import track_progress

WORKER_TERMINATED_MESSAGE = (
    "A worker process was terminated, possibly for lack of memory. Run the command again to resume."
)


@dataclass(frozen=True)
class WorkerPool:
    """A common interface to this process, a local process pool and a Dask cluster."""

    _map: Callable[..., Iterator[Any]] = map
    is_cluster: bool = False

    @property
    def is_multiprocess(self) -> bool:
        return self._map is not map

    def map_items[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], description: str
    ) -> Iterator[Result]:
        """Return the results of `function` in the order of `items`. Both must be picklable.

        `description` labels the progress bar.
        """
        return track_progress(self._map(function, items), description, len(items))


@contextmanager
def open_local_pool(worker_count: int) -> Iterator[WorkerPool]:
    """Yield a pool of `worker_count` processes. A single worker runs in this process."""
    if worker_count == 1:
        thread_count = pa.cpu_count()
        pa.set_cpu_count(1)
        try:
            yield WorkerPool()
        finally:
            pa.set_cpu_count(thread_count)
        return
    context = multiprocessing.get_context("spawn")
    worker_end, parent_end = context.Pipe(duplex=False)
    executor = ProcessPoolExecutor(worker_count, context, _initialise_worker, (worker_end,))
    try:
        for _ in range(worker_count):  # start the processes while the input files are split
            executor.submit(int)
        yield WorkerPool(executor.map)
    except BrokenProcessPool as error:
        raise DrivescapeError(WORKER_TERMINATED_MESSAGE) from error
    except KeyboardInterrupt:
        # Terminate the workers: a partition may take minutes, and checkpoints are atomic.
        parent_end.close()
        raise
    finally:
        executor.shutdown(cancel_futures=True)


def _initialise_worker(parent_connection: Connection) -> None:
    """Configure a worker process, which exits when the other end of `parent_connection` closes."""

    def wait_for_parent_exit() -> None:
        wait([parent_connection])
        os._exit(1)

    pa.set_cpu_count(1)
    # A worker reads the geofences again, and the parent has already logged their exclusions.
    logging.getLogger("drivescape.tabular.accounting").disabled = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles interrupts
    threading.Thread(target=wait_for_parent_exit, daemon=True).start()
