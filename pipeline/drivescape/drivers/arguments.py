"""Validating the arguments of `assess_drivers` before any trace is read."""

from collections.abc import Mapping

from drivescape.core.errors import DrivescapeError
from drivescape.core.validation import check_type
from drivescape.drivers.settings import DriverSettings


def check_arguments(
    *, model: object, roads: object, settings: object, map_options: Mapping[str, object]
) -> None:
    """Raise DrivescapeError if `settings` has the wrong type or an argument cannot take effect.

    `map_options` holds the arguments that require `roads`, by parameter name.
    """
    if settings is not None:
        check_type("settings", settings, DriverSettings, "Pass settings=DriverSettings(...).")
    names = ", ".join(name for name, value in map_options.items() if value is not None)
    if names and roads is None:
        raise DrivescapeError(
            f"{names} cannot take effect without a map. Pass roads, or omit {names}."
        )
    if model is not None and settings is not None:
        raise DrivescapeError(
            "settings cannot take effect with model, which uses its training settings. Omit "
            "settings, or omit model to train a new one."
        )
