"""Progress bars. They are displayed only by the command, and only on a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

lazy from rich.console import Console
lazy from rich.progress import Progress

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def display_progress() -> Iterator[None]:
    """Display the block's progress bars on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return

    display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
        display.stop()


@contextmanager
def report_progress(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Display a task during the block. Yield a function that counts one of `total` steps."""
    if (display := _display.get()) is None:
        yield lambda: None
        return
    task = display.add_task(description, total=total)
    display.start()
    try:
        yield partial(display.advance, task)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()


def track_progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """Yield `items`, and advance a progress bar after each."""
    with report_progress(description, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance()
