"""Deferring Python's signal handlers while code runs that cannot survive an exception."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

type _Handler = Callable[[int, FrameType | None], Any]

# The signals whose handlers commonly raise: Ctrl-C, termination and timeouts.
_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM")
    if hasattr(signal, name)
]

# Only the main thread runs signal handlers, so only it uses these.
_original_handlers: dict[int, _Handler] = {}
_pending_signals: list[int] = []


def call_with_signals_deferred[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function`, and run the handlers of signals that arrive meanwhile after it returns."""
    if not _is_main_thread() or _original_handlers:
        return function(*arguments)
    try:
        for number in _SIGNALS:
            if callable(handler := signal.getsignal(number)):
                _original_handlers[number] = handler
                signal.signal(number, _record_signal)
        return function(*arguments)
    finally:
        handlers = dict(_original_handlers)
        _original_handlers.clear()
        for number, handler in reversed(handlers.items()):
            signal.signal(number, handler)
        # `raise_signal` would notify an event loop's wakeup descriptor a second time.
        _run_handlers(handlers)


def run_deferred_handlers() -> None:
    """Handle the deferred signals now, at a point where the caller can survive an exception."""
    if _is_main_thread():
        _run_handlers(_original_handlers)


def _run_handlers(handlers: dict[int, _Handler]) -> None:
    if _pending_signals:
        number = _pending_signals.pop(0)
        try:
            handlers[number](number, None)
        finally:
            _run_handlers(handlers)


def _record_signal(number: int, _frame: FrameType | None) -> None:
    if number not in _pending_signals:
        _pending_signals.append(number)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
