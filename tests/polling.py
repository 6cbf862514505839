"""Waiting for another thread or process."""

import time

TIMEOUT_S = 300  # generous, since the other process may first compile its kernels


def wait_until(condition):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was not met in {TIMEOUT_S} s"
        time.sleep(0.005)
    return value
