"""A worker pool on a Dask cluster, whose workers or scheduler may disconnect at any time."""

import logging
import pickle
import platform
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

lazy from distributed.comm.core import CommClosedError

from drivescape.batch.workers import WORKER_TERMINATED_MESSAGE, WorkerPool
from drivescape.core.errors import DrivescapeError, require_extra
from drivescape.core.fingerprint import describe_version
from drivescape.core.runtime import retain_freed_memory

_CONNECT_TIMEOUT_S = 10
_NO_WORKER_TIMEOUT_S = 60
_POLL_INTERVAL_S = 1
# Without these options, Dask listens on every interface.
_SCHEDULER_COMMAND = (
    "dask scheduler --host 127.0.0.1 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0"
)
_WORKER_OPTIONS = "--host 127.0.0.1 --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0"
_NETWORK_ADVICE = (
    "For several machines, use addresses of a private network: Dask runs the code of anyone who "
    "can connect."
)


@contextmanager
def open_cluster_pool(
    address: str, directories: Sequence[Path], files: Sequence[Path]
) -> Iterator[WorkerPool]:
    """Yield the workers of the scheduler at `address`.

    Raise DrivescapeError if a worker cannot access `directories` and `files`.
    """
    with require_extra("dask"):
        from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DrivescapeError(
            f"Cannot connect to a Dask scheduler at {address} ({error}). Check --scheduler, or "
            f"start one on the loopback interface: `{_SCHEDULER_COMMAND}`. {_NETWORK_ADVICE}"
        ) from error
    check_worker = partial(_check_worker, describe_version(), tuple(directories))

    def submit_tasks(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        tasks = [_ClusterTask(check_worker, function, item) for item in items]
        with _translate_connection_errors(client, address):
            futures = deque(client.map(_ClusterTask.run_on_worker, tasks, pure=False))
        return _iterate_results(client, address, futures)

    with _suppress_dask_logging(), client:
        with _translate_connection_errors(client, address):
            _wait_for_worker(client, address)
            worker_errors = client.run(
                _check_worker, describe_version(), (*directories, *files), on_error="return"
            )
        for worker, worker_error in worker_errors.items():
            # An OSError means that the worker has disconnected, which is recoverable.
            if worker_error and not isinstance(worker_error, OSError):
                raise DrivescapeError(f"{worker}: {worker_error}")
        try:
            yield WorkerPool(submit_tasks, is_cluster=True)
        except KilledWorker as error:
            raise DrivescapeError(WORKER_TERMINATED_MESSAGE) from error


def _iterate_results(client: Any, address: str, futures: deque[Any]) -> Iterator[Any]:
    """Yield the results of `futures`, releasing each so that the cluster frees its memory."""
    while futures:
        with _translate_connection_errors(client, address):
            try:
                result = futures[0].result(timeout=_POLL_INTERVAL_S)
            except TimeoutError:
                if futures[0].status == "error":
                    raise
                _wait_for_worker(client, address)
                continue
        futures.popleft()
        yield result


def _wait_for_worker(client: Any, address: str) -> None:
    """Block until the scheduler has a worker. Raise after `_NO_WORKER_TIMEOUT_S`."""
    deadline = time.monotonic() + _NO_WORKER_TIMEOUT_S
    # An unreachable host does not close its connection, so the request needs a timeout too.
    while not client.sync(client.scheduler.ncores, callback_timeout=_NO_WORKER_TIMEOUT_S):
        if time.monotonic() > deadline:
            raise DrivescapeError(
                f"The scheduler has had no workers for {_NO_WORKER_TIMEOUT_S} s. Start some with "
                f"`dask worker {address} {_WORKER_OPTIONS}`, and run the command again to "
                f"resume. {_NETWORK_ADVICE}"
            )
        time.sleep(_POLL_INTERVAL_S)


@contextmanager
def _translate_connection_errors(client: Any, address: str) -> Iterator[None]:
    """Convert Dask's various exceptions for a disconnected scheduler to a DrivescapeError."""
    try:
        yield
    except DrivescapeError:
        raise
    except Exception as error:
        is_disconnected = isinstance(error, CancelledError | CommClosedError | TimeoutError)
        if is_disconnected or client.status != "running":
            raise DrivescapeError(
                f"The connection to the Dask scheduler at {address} was lost. Restart it and its "
                "workers, and run the command again to resume."
            ) from error
        raise


@contextmanager
def _suppress_dask_logging() -> Iterator[None]:
    """Suppress the traceback that Dask logs for each closed connection."""
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


class _ClusterTask:
    """A pickled function call. It is a plain class because Dask traverses tuples and dataclasses.

    A worker may join at any time, so each task validates its worker before unpickling the call.
    """

    def __init__(
        self, check_worker: Callable[[], None], function: Callable[[Any], Any], item: Any
    ) -> None:
        self._check_worker = check_worker
        self._payload = pickle.dumps((function, item))

    def run_on_worker(self) -> Any:
        self._check_worker()
        function, item = pickle.loads(self._payload)
        with retain_freed_memory():
            return function(item)


@cache
def _check_worker(client_version: str, shared_paths: tuple[Path, ...]) -> None:
    """Raise DrivescapeError unless this process has `client_version` and all `shared_paths`."""
    if (worker_version := describe_version()) != client_version:
        reason = f"it has {worker_version}. Install {client_version}, with the same libraries."
    elif missing_paths := [path for path in shared_paths if not path.exists()]:
        reason = f"it cannot access {missing_paths[0]}. Mount that under the same path."
    else:
        return
    raise DrivescapeError(f"A Dask worker on {platform.node()} cannot be used: {reason}")
