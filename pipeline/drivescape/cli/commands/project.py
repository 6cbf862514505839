"""The commands that create a DVC project and inspect its outputs: `init` and `inspect`."""

from pathlib import Path
from typing import Annotated
lazy from importlib.util import find_spec

from typer import Argument, Option, echo

from drivescape.cli.project import write_project
from drivescape.core.errors import format_install_command
lazy from drivescape.report.table_summary import summarise_table


def initialise_project(
    directory: Annotated[
        Path, Argument(metavar="folder", file_okay=False, help="Directory of the new project.")
    ],
) -> None:
    """Create a DVC project with the pipeline's stages, parameters, labels and notebook.

    Example: drivescape init my-study && cd my-study && dvc repro
    """
    write_project(directory)
    echo(f"Wrote the project. Run `dvc repro` in {directory}")
    if not all(map(find_spec, ("dvc", "pyrosm", "torch"))):
        echo(f"The pipeline requires additional packages. {format_install_command('pipeline')}")


def inspect_table(
    table_path: Annotated[
        Path, Argument(metavar="file", help="Parquet file, or a directory of its partitions.")
    ],
    row_count: Annotated[int, Option("--rows", min=0, help="Number of rows to print.")] = 5,
) -> None:
    """Print a table's schema, value counts and first rows.

    Example: drivescape inspect data/map/helsinki/links.parquet
    """
    echo(summarise_table(table_path, row_count))
