"""`provenance.json`, which lists the runs that wrote to an output directory and their files."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path

from drivescape.core.errors import DrivescapeError
from drivescape.storage.files import (
    delete_on_commit,
    get_pending_files,
    is_input,
    write_json,
)
from drivescape.storage.models import StorageFormat
from drivescape.storage.provenance import Provenance, StoredRecord

MANIFEST_NAME = "provenance.json"

_FORMAT = StorageFormat("provenance record", "drivescape", version=1, file=MANIFEST_NAME)
_LOG = logging.getLogger("drivescape")


class Run(StoredRecord):
    """One run of a command. `outputs` gives the size in bytes of each file by its relative path."""

    command: str
    inputs_id: str  # a hash of the paths and contents of the input files
    provenance: Provenance
    outputs: dict[str, int]


class _Manifest(StoredRecord):
    runs: list[Run]


def is_manifest(path: Path) -> bool:
    """Return whether `path` is named like a manifest, which readers of a directory must skip."""
    return path.name == MANIFEST_NAME or path.name.endswith(f".{MANIFEST_NAME}")


def read_runs(directory: Path) -> list[Run]:
    """Return the latest run of each command that wrote to `directory`, if they were recorded."""
    if not (path := directory / MANIFEST_NAME).is_file():
        return []
    try:
        manifest = _FORMAT.check_version(json.loads(path.read_bytes()), path)
        return _Manifest.model_validate(manifest).runs
    except (ValueError, TypeError, DrivescapeError) as error:
        raise DrivescapeError(
            f"{path} is not a provenance record that this release can read. Move or delete it."
        ) from error


def read_provenance(directories: Iterable[Path], command: str) -> list[Provenance]:
    """Return the provenance of what `command` wrote to each of `directories`."""
    runs = (run for directory in directories for run in read_runs(directory))
    return [run.provenance for run in runs if run.command == command]


def record_run(
    output: Path,
    command: str,
    inputs_id: str,
    provenance: Provenance,
    *,
    is_directory: bool,
) -> None:
    """Add the manifest to the pending files. That of an `output` file is written beside it."""
    directory = output if is_directory else output.parent
    outputs = {
        path.relative_to(directory).as_posix(): _get_size(temporary)
        for path, temporary in sorted(get_pending_files().items())
        if path.is_relative_to(directory)
    }
    run = Run(
        command=command,
        inputs_id=inputs_id,
        provenance=provenance,
        outputs=outputs,
    )
    if is_directory:
        path = directory / MANIFEST_NAME
        runs = _merge_with_earlier_runs(run, directory)
    else:
        path = output.with_name(f"{output.name}.{MANIFEST_NAME}")
        runs = [run]
    write_json(path, _FORMAT.add_version(_Manifest(runs=runs).model_dump(mode="json")))


def _merge_with_earlier_runs(run: Run, directory: Path) -> list[Run]:
    """Return the runs that describe `directory` after `run`, and delete the superseded files."""
    runs = []
    for earlier in read_runs(directory):
        remaining = {
            name: size_bytes
            for name, size_bytes in earlier.outputs.items()
            if name not in run.outputs and (directory / name).exists()
        }
        if earlier.command != run.command:
            runs += [earlier.model_copy(update={"outputs": remaining})] if remaining else []
        elif earlier.model_copy(update={"outputs": run.outputs}) == run:
            # The same result in another format.
            run = run.model_copy(
                update={"outputs": dict(sorted((remaining | run.outputs).items()))}
            )
        else:
            _delete_superseded_files(directory, remaining)
    return [*runs, run]


def _delete_superseded_files(directory: Path, sizes_bytes: dict[str, int]) -> None:
    """Delete an earlier run's tables, except for those that were edited since or are inputs."""
    recorded_ns = (directory / MANIFEST_NAME).stat().st_mtime_ns
    deleted = []
    kept = []
    # Listing the directory, and not the manifest, keeps models in subdirectories.
    for path in sorted(directory.iterdir()):
        if path.name in sizes_bytes:
            is_unchanged = (
                _get_size(path) == sizes_bytes[path.name] and path.stat().st_mtime_ns <= recorded_ns
            )
            if is_unchanged and not is_input(path):
                delete_on_commit(path)
                deleted.append(path.name)
            else:
                kept.append(path.name)
    if deleted:
        _LOG.warning(
            "Removed from %s, as results of an earlier run: %s", directory, ", ".join(deleted)
        )
    if kept:
        _LOG.warning("Kept in %s, but not updated by this run: %s", directory, ", ".join(kept))


def _get_size(path: Path) -> int:
    """Return the size in bytes of a file, or of a table that is a directory of partitions."""
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
