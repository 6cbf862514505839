"""The exception for invalid input, and errors for missing optional dependencies."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


class DrivescapeError(Exception):
    """Invalid input or configuration. The message names the cause and the remedy."""


def format_install_command(extra: str) -> str:
    """Return the instruction that installs the optional dependencies of `extra`."""
    return f"Run: pip install 'drivescape[{extra}]'"


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import in the block to a DrivescapeError that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DrivescapeError(
            f"This feature requires the package {error.name}. {format_install_command(extra)}"
        ) from error
