"""Checks that apply to every command: output locking, input protection and provenance."""

import functools
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperOption

from drivescape.cli.options import Command, SkippedInputError
from drivescape.core.errors import DrivescapeError
from drivescape.storage.files import check_replaceable, guard_inputs, hash_inputs, register_inputs
lazy from drivescape.storage.contracts.registry import CONTRACTS_BY_DIRECTORY
lazy from drivescape.storage.locks import lock_output
lazy from drivescape.storage.manifests import read_runs, record_run

# The guards identify a command's arguments by these Python parameter names.
_OUTPUT_DIRECTORY = "output_directory"
_OUTPUT_FILE = "output_file"
_MAP_PATH = "map_path"
_PARAMS_FILE = "params_file"
_OUTPUT_PARAMETERS = (_OUTPUT_DIRECTORY, _OUTPUT_FILE, "drawing_directory")

# `pois` may write to the directory of the map that it reads.
_IN_PLACE_COMMANDS = ("pois",)


class StrictCommand(TyperCommand):
    """A command that rejects a repeated single-value option. Typer would use the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and isinstance(option, TyperOption) and not option.multiple:
                flags = "/".join([*option.opts, *option.secondary_opts])
                raise DrivescapeError(f"{flags} takes one value, but was passed {count} times.")
        return super().parse_args(ctx, args)


def guard_command(name: str, command: Command, lock_stack: ExitStack) -> Command:
    """Wrap `command` to lock its output, protect its inputs and record its run under `name`.

    The lock is pushed on `lock_stack`, since it must be held until the files are published.
    """

    @functools.wraps(command)
    def run_guarded(**arguments: Any) -> None:
        output_path = arguments.get(_OUTPUT_DIRECTORY) or arguments.get(_OUTPUT_FILE)
        if not output_path:
            command(**arguments)
            return

        is_directory = (
            _OUTPUT_DIRECTORY in arguments or not output_path.suffix or output_path.is_dir()
        )
        with guard_inputs(exempt_directory=output_path if name in _IN_PLACE_COMMANDS else None):
            _register_input_arguments(arguments, output_path)
            if is_directory:
                read_runs(output_path)  # fails before the work if the manifest is invalid
            else:
                check_replaceable(output_path)
            lock_stack.enter_context(lock_output(output_path, is_directory=is_directory))
            provenance = None
            try:
                provenance = command(**arguments)
            except SkippedInputError as error:
                provenance = error.provenance
                raise
            finally:
                if provenance:
                    inputs_id = hash_inputs(excluded=arguments.get(_PARAMS_FILE))
                    record_run(output_path, name, inputs_id, provenance, is_directory=is_directory)

    return run_guarded


def _register_input_arguments(arguments: dict[str, Any], output_path: Path) -> None:
    """Protect the input files that `arguments` name. Readers register the files in a directory."""
    for name, value in arguments.items():
        for path in value if isinstance(value, list | tuple) else [value]:
            if name not in _OUTPUT_PARAMETERS and isinstance(path, Path) and path.is_file():
                register_inputs(path)
    # A map is loaded from its array cache, so no reader opens and registers its tables.
    map_path = arguments.get(_MAP_PATH)
    if map_path and output_path.resolve().is_relative_to(map_path.resolve()):
        register_inputs(
            *(contract.get_path(map_path) for contract in CONTRACTS_BY_DIRECTORY["roads"])
        )
