"""Handling of SIGINT and of closed output pipes in the command's process."""

import io
import os
import signal
import sys
import threading
from collections.abc import Buffer
from types import FrameType
from typing import Any

_REDELIVERY_DELAY_S = 0.05


class InterruptHandler:
    """A SIGINT handler that records the KeyboardInterrupt, in case a library discards it."""

    def __init__(self) -> None:
        self.is_interrupted = False
        self._is_installed = False

    def install_handler(self) -> None:
        """Handle SIGINT, unless the parent process has set it to be ignored."""
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._is_installed = True
            signal.signal(signal.SIGINT, self._raise_interrupt)
            sys.unraisablehook = _redeliver_interrupt

    def ignore_interrupts(self) -> None:
        """Ignore SIGINT from now on, so that the exit status describes the files on disk."""
        if self._is_installed:
            signal.signal(signal.SIGINT, signal.SIG_IGN)

    def _raise_interrupt(self, _signal_number: int, _frame: FrameType | None) -> None:
        self.is_interrupted = True
        raise KeyboardInterrupt


def _redeliver_interrupt(unraisable: Any) -> None:
    """Resend SIGINT if Python discarded a KeyboardInterrupt from a finaliser or a callback."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        timer = threading.Timer(_REDELIVERY_DELAY_S, os.kill, [os.getpid(), signal.SIGINT])
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(unraisable)


def ignore_closed_pipes() -> None:
    """Discard further output once the reader of stdout or stderr, such as `head`, has exited."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            buffer = io.BufferedWriter(_PipeFile(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, line_buffering=True))


class _PipeFile(io.FileIO):
    """A file that treats a write to a closed pipe as successful."""

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes
