"""Checks of the arguments of public functions."""

from drivescape.core.errors import DrivescapeError


def check_type(name: str, value: object, expected_type: type, remedy: str) -> None:
    """Raise DrivescapeError unless the argument `name` is an `expected_type`."""
    if not isinstance(value, expected_type):
        type_name = expected_type.__name__
        raise DrivescapeError(f"{name} must be a {type_name}, got {type(value).__name__}. {remedy}")
