"""The entry point of the `drivescape` command, and the registry of its subcommands."""

import gc
import io
import sys
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated, cast

lazy import typer

from drivescape.cli.process import InterruptHandler, ignore_closed_pipes
from drivescape.core.errors import DISK_FULL_ERRNOS, DrivescapeError
lazy from drivescape.cli.guards import StrictCommand, guard_command
lazy from drivescape.cli.options import Command, SkippedInputError
lazy from drivescape.core import progress
lazy from drivescape.core.fingerprint import describe_version
lazy from drivescape.core.runtime import configure_allocators, raise_gc_threshold
lazy from drivescape.storage.files import begin_transaction

# The panels of `--help`. Each maps a command's name to `module:attribute` in `cli.commands`.
_COMMANDS_BY_PANEL = {
    "Roads and zones": {
        "build": "maps:build_map",
        "match": "match:match_traces",
        "zones": "zones:classify_zones",
        "annotate": "annotate:annotate_traces",
        "summarise": "summarise:summarise_trips",
        "label": "label:write_label_page",
        "fit": "fit:fit_zone_model",
        "serve": "serve:serve_map",
        "inspect": "project:inspect_table",
    },
    "Drivers, clusters and lights": {
        "drivers": "drivers:assess_fleet",
        "simulate": "simulate:write_simulated_fleet",
        "cluster": "clustering:cluster_rows",
        "kinds": "clustering:cluster_roads",
        "lights": "lights:lights_app",
    },
    "The DVC project and its stages": {
        "init": "project:initialise_project",
        "inputs": "inputs:prepare_inputs",
        "extract": "maps:fetch_region",
        "pois": "maps:rebuild_pois",
        "samples": "experiments:match_labelled_sections",
        "vicinity": "experiments:collect_vicinities",
        "features": "experiments:compute_features",
        "train": "experiments:train_engines",
        "evaluate": "experiments:evaluate_engines",
    },
}
COMMAND_PANELS = {name: panel for panel, names in _COMMANDS_BY_PANEL.items() for name in names}
_DESCRIPTION = """Map matching, driving environments and driver behaviour from OSM and GPS data.

Example: drivescape annotate drive.gpx --map city.osm.pbf --out trip
"""
_INVALID_INPUT_STATUS = 2
_SKIPPED_INPUT_STATUS = 3
_INTERRUPTED_STATUS = 130


def main(arguments: list[str] | None = None) -> None:
    """Run one subcommand and exit. Its output files are published together, and only on success.

    If `arguments` is None, use `sys.argv` and configure the process for a command-line run.
    """
    interrupts = InterruptHandler()
    try:
        if arguments is None:
            interrupts.install_handler()
            _configure_process(sys.argv[1:])
        status = _run_in_transaction(sys.argv[1:] if arguments is None else arguments, interrupts)
    except BaseException:
        interrupts.ignore_interrupts()
        # An extension module may convert the interrupt to another error, such as ImportError.
        if not interrupts.is_interrupted:
            raise
        status = _INTERRUPTED_STATUS
    if arguments is None:
        gc.freeze()  # the collections at shutdown would take 0.5 s to scan the imported modules
    sys.exit(status)


def load_command(name: str) -> Command | typer.Typer:
    """Import the function of the subcommand `name`, or the Typer app of a command group."""
    module_name, _, attribute = _COMMANDS_BY_PANEL[COMMAND_PANELS[name]][name].partition(":")
    return getattr(import_module(f"drivescape.cli.commands.{module_name}"), attribute)


def _configure_process(arguments: list[str]) -> None:
    ignore_closed_pipes()
    raise_gc_threshold()
    if arguments[:1] in (["match"], ["annotate"]):
        configure_allocators()


def _run_in_transaction(arguments: list[str], interrupts: InterruptHandler) -> int:
    """Run the subcommand in a file transaction, print any user error and return the exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # The console's encoding may not cover every character of a name.
            stream.reconfigure(errors="backslashreplace")
    try:
        with progress.display_progress(), ExitStack() as lock_stack, begin_transaction():
            try:
                status = _run_command(arguments, lock_stack)
            finally:
                interrupts.ignore_interrupts()
                if interrupts.is_interrupted:
                    raise KeyboardInterrupt
    except (DrivescapeError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
            message = "The disk is full. Free some space and run the command again."
        typer.echo(f"Error: {message}", err=True)
        return _INVALID_INPUT_STATUS
    return status


def _run_command(arguments: list[str], lock_stack: ExitStack) -> int:
    """Return the exit status of a run whose output is to be published. Any other run raises."""
    # Importing only the requested command limits a DVC stage's dependencies to the code it uses.
    names = [name for name in COMMAND_PANELS if name in arguments[:1]] or list(COMMAND_PANELS)
    app = _build_app(names, lock_stack)
    try:
        app(arguments, prog_name="drivescape")
    except SkippedInputError as error:
        typer.echo(f"Error: {error}", err=True)
        return _SKIPPED_INPUT_STATUS
    except SystemExit as system_exit:
        if system_exit.code:
            raise
    return 0


def _build_app(command_names: list[str], lock_stack: ExitStack) -> typer.Typer:
    """Return a Typer app with the commands `command_names`, each wrapped by `guard_command`."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help=_DESCRIPTION)(_declare_global_options)

    def register_command(
        parent: typer.Typer, name: str, command: Command, panel: str | None = None
    ) -> None:
        decorator = parent.command(name, cls=StrictCommand, rich_help_panel=panel)
        decorator(guard_command(name, command, lock_stack))

    for name in command_names:
        command = load_command(name)
        if isinstance(command, typer.Typer):
            group = typer.Typer(no_args_is_help=True, help=command.info.help)
            for member in command.registered_commands:
                register_command(group, cast(str, member.name), cast(Command, member.callback))
            app.add_typer(group, name=name, rich_help_panel=COMMAND_PANELS[name])
        else:
            register_command(app, name, command, COMMAND_PANELS[name])
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(describe_version())
        raise typer.Exit


def _declare_global_options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
