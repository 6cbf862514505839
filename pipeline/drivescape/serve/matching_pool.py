"""The thread pool that runs map matching outside the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import numpy as np

from drivescape.matching.hmm.records import SEARCH_COUNTERS
from drivescape.matching.threads import run_cancellable
from drivescape.serve.errors import ErrorCode, RequestError, ServerLimits

_THREAD_COUNT = 8
_LOCK_TIMEOUT_S = 0.05  # after this wait, a task runs concurrently with the one that has the lock


class MatchingPool:
    """A thread pool with a bounded queue and a timeout. Only the event loop may call it."""

    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self._executor = ThreadPoolExecutor(_THREAD_COUNT)
        self._pending_count = 0
        self._task_lock = threading.Lock()

    async def run_task[Result](self, task: Callable[[], Result]) -> Result:
        """Return the result of `task`. Its search is cancelled on a timeout or with its request."""
        if self._pending_count >= self._limits.max_pending_matches:
            raise RequestError(
                ErrorCode.OVERLOADED,
                f"The queue is full, with {self._pending_count} traces. Retry later.",
                HTTPStatus.SERVICE_UNAVAILABLE,
            )
        # Each request has separate counters, so that cancelling it cannot affect a later one.
        counters = np.zeros(1, SEARCH_COUNTERS)

        def run_with_lock() -> Result:
            # Short tasks finish much sooner in sequence than when they contend for the GIL.
            has_lock = self._task_lock.acquire(timeout=_LOCK_TIMEOUT_S)
            try:
                return run_cancellable(task, counters)
            finally:
                if has_lock:
                    self._task_lock.release()

        self._pending_count += 1
        try:
            async with asyncio.timeout(self._limits.timeout_s):
                loop = asyncio.get_running_loop()
                return await loop.run_in_executor(self._executor, run_with_lock)
        except TimeoutError as error:
            raise RequestError(
                ErrorCode.TIMEOUT,
                f"Matching exceeded --timeout-s ({self._limits.timeout_s:g}). "
                "Send a shorter trace.",
                HTTPStatus.SERVICE_UNAVAILABLE,
            ) from error
        finally:
            self._pending_count -= 1
            counters["is_cancelled"] = True

    def close(self) -> None:
        """Cancel the queued tasks, without waiting for the running ones."""
        self._executor.shutdown(wait=False, cancel_futures=True)
