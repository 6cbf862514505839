"""Options and types that several commands share.

Every option declares its flag and every single-value argument its `metavar`, so a Python parameter
can be renamed without changing the command line. A variadic argument is named by its parameter,
since a `metavar` would remove its "..." from the help.
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from drivescape.core.errors import DrivescapeError
lazy from drivescape.storage.provenance import Provenance

OutputDirectory = Annotated[Path, Option("--out", file_okay=False, help="Output directory.")]
MapPath = Annotated[
    Path, Option("--map", help="Map directory written by `drivescape build`, or an OSM file.")
]
OptionalMapPath = Annotated[
    Path | None,
    Option(
        "--map",
        help="Map directory written by `drivescape build`, or an OSM file. Without it, the results "
        "have no roads, zones or speed limits.",
    ),
]
ParamsFile = Annotated[
    Path | None,
    Option("--params", help="YAML file that contains this command's sections of params.yaml."),
]
MatcherOption = Annotated[
    str | None, Option("--matcher", help="Map matcher: hmm (default), or leuven for comparison.")
]
ZoneModelPath = Annotated[
    Path | None,
    Option(
        "--model",
        help="Zone model directory written by `drivescape fit`. Default: the pretrained model.",
    ),
]
MirrorDirectory = Annotated[
    Path | None,
    Option(
        "--mirror",
        envvar="DRIVESCAPE_MIRROR",
        help="Directory to search for OSM extracts before downloading.",
    ),
]
LabelColumns = Annotated[
    list[str] | None,
    Option("--label", help="Label column to use. Repeatable. Default: every boolean column."),
]

type Command = Callable[..., Provenance | None]


class SkippedInputError(DrivescapeError):
    """A command wrote its result, described by `provenance`, but skipped unreadable files."""

    def __init__(self, message: str, provenance: Provenance) -> None:
        super().__init__(message)
        self.provenance = provenance


def make_option_group(name: str, factory: Callable[..., Any]) -> Callable[[Command], Command]:
    """Return a decorator that replaces a command's parameter `name` with the options of `factory`.

    The command receives the return value of `factory` as `name`. An option that both declare is
    passed to both.
    """
    group_parameters = inspect.signature(factory).parameters

    def add_options(command: Command) -> Command:
        command_parameters = inspect.signature(command).parameters
        merged_parameters = {**command_parameters, **group_parameters}.values()
        parameters = [parameter for parameter in merged_parameters if parameter.name != name]

        @functools.wraps(command)
        def run_with_options(**arguments: Any) -> Provenance | None:
            arguments[name] = factory(**{key: arguments[key] for key in group_parameters})
            return command(**{key: arguments[key] for key in command_parameters})

        # Typer builds the command line from these two attributes.
        run_with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_with_options.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return run_with_options

    return add_options
