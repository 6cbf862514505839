"""The `inputs` command, which prepares the files named in params.yaml for DVC and Git.

dvc.yaml can depend on a parameter only if that is always a path, and then only on that one file.
Other files are linked into an output directory, and DVC hashes their content through the links.
"""

import logging
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drivescape.cli.options import MirrorDirectory, OutputDirectory
from drivescape.cli.params import read_regions
from drivescape.core.errors import DrivescapeError
from drivescape.storage.files import write_atomically, write_json
from drivescape.storage.git_ignore import ignore_in_git
lazy from drivescape.lights.records import LightSettings
lazy from drivescape.roads.osm.extracts import ExtractSettings, find_unpinned_mirror_file
lazy from drivescape.roads.pois.taxonomy import PoiSettings
lazy from drivescape.roads.profiles import MapSettings, find_profile_file
lazy from drivescape.simulation.stored_fleet import TRUTH_FILE, find_foreign_files
lazy from drivescape.tabular.gis import list_sidecars, list_source_files
lazy from drivescape.traces.options import DriveSettings
lazy from drivescape.trips.settings import TripSettings

_LOG = logging.getLogger("drivescape")
_SIMULATED_DIRECTORY = Path("data/simulated")


class InputGroup(StrEnum):
    """A group of input files. Logs are separate, since the default logs depend on the map."""

    SOURCES = "sources"
    DRIVES = "drives"


def prepare_inputs(
    group: Annotated[
        InputGroup,
        Argument(
            metavar="group",
            help="sources: the inputs of maps and light models. drives: logs and geofences.",
        ),
    ],
    params_file: Annotated[Path, Option("--params", help="The project's params.yaml.")],
    output_directory: OutputDirectory,
    mirror_directory: MirrorDirectory = None,
) -> None:
    """Symlink the input files that dvc.yaml cannot list, and add private ones to .gitignore.

    Example: drivescape inputs drives --params params.yaml --out data/inputs
    """
    if group is InputGroup.DRIVES:
        _prepare_drives(params_file, output_directory)
    else:
        _prepare_sources(params_file, mirror_directory, output_directory)


def _prepare_sources(
    params_file: Path, mirror_directory: Path | None, output_directory: Path
) -> None:
    """Git-ignore custom POIs and images. Link mirror files, the profile and POI sidecars."""
    pois_path = PoiSettings.load(params_file).places
    poi_files = list_source_files(pois_path) if pois_path else []
    datasets = LightSettings.load(params_file).datasets.values()
    ignore_in_git([*poi_files, *(Path(path) for paths in datasets for path in paths.values())])
    _write_links([], output_directory / "lights")

    extract_settings = ExtractSettings.load(params_file, mirror=mirror_directory)
    extracts = (
        find_unpinned_mirror_file(name, extract_settings) for name in read_regions(params_file)
    )
    _write_links([path for path in extracts if path], output_directory / "extract")

    profile_file = find_profile_file(MapSettings.load(params_file).profile)
    sidecars = _find_sidecars(pois_path, "pois.places") if pois_path else []
    _write_links([*filter(None, [profile_file]), *sidecars], output_directory / "map")


def _prepare_drives(params_file: Path, output_directory: Path) -> None:
    """Git-ignore and check the logs, and link the sidecars of logs and geofences."""
    sidecars = []
    if logs_path := DriveSettings.load(params_file).folder:
        ignore_in_git(list_source_files(Path(logs_path)))
        _check_logs(Path(logs_path))
        sidecars += _find_sidecars(Path(logs_path), "drives.folder")
    for path in TripSettings.load(params_file).geofences:
        sidecars += _find_sidecars(path, "annotate.geofences")
    _write_links(sidecars, output_directory / "drives")


def _check_logs(path: Path) -> None:
    """Raise DrivescapeError if `path` is missing, or mixes simulated traces with other files."""
    if not path.exists():
        raise DrivescapeError(
            f"drives.folder is {path}, which does not exist. Set it to a directory of logs, or "
            f"to {_SIMULATED_DIRECTORY} for the simulated fleet."
        )
    if not (path / TRUTH_FILE).exists():
        return
    if foreign_files := find_foreign_files(path):
        raise DrivescapeError(
            f"drives.folder is {path}, which contains a simulated fleet and also "
            f"{foreign_files[0]}. Move your files to another directory, such as logs, and set "
            "drives.folder to it."
        )
    if path.resolve() != _SIMULATED_DIRECTORY.resolve():
        _LOG.warning(
            "drives.folder is %s, a simulated fleet that no stage updates. The `simulate` stage "
            "writes to %s.",
            path,
            _SIMULATED_DIRECTORY,
        )


def _find_sidecars(path: Path, parameter: str) -> list[Path]:
    """Return the sidecar files of `path`, which is the value of `parameter`."""
    if not path.exists():
        raise DrivescapeError(f"{parameter} is {path}, which does not exist. Correct the path.")
    return list_sidecars(path)


def _write_links(paths: list[Path], directory: Path) -> None:
    """Link each of `paths` into `directory`. Add an index, as DVC warns of an empty output."""
    links = {f"{index}-{path.name}": path for index, path in enumerate(paths)}
    for name, path in links.items():
        # A relative link survives a move of the project.
        target = path if path.is_absolute() else os.path.relpath(path, directory.resolve())
        with write_atomically(directory / name) as temporary_path:
            temporary_path.symlink_to(target)
    write_json(directory / "index.json", {name: path.as_posix() for name, path in links.items()})
