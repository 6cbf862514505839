"""Stored models and maps: a JSON description with a format version, and arrays without pickles."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from pydantic import ValidationError

from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import hash_repr
from drivescape.core.settings import format_validation_error
from drivescape.storage.files import (
    begin_transaction,
    register_inputs,
    write_atomically,
    write_json,
)

Description = dict[str, Any]
_ARRAYS_FILE_NAME = "arrays.npz"
# The exceptions that a corrupt file causes in a parser, or in the code that uses its content.
_CORRUPTION_ERRORS = (OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, BadZipFile)


@dataclass(frozen=True)
class StorageFormat:
    """The file format of one type of model or map, and the `command` that writes it.

    `version` is None for an intermediate file between stages. `upgrades` maps each earlier version
    to a function that migrates its description to the next version.
    """

    display_name: str
    command: str
    version: int | None
    file: str = "model.json"
    upgrades: Mapping[int, Callable[[Description], Description]] = field(default_factory=dict)

    def add_version(self, description: Description) -> Description:
        return ({"format_version": self.version} if self.version else {}) | description

    def check_version(self, stored: Description, path: Path) -> Description:
        """Return `stored` migrated to the current version, without its `format_version` key."""
        description = dict(stored)
        version = description.pop("format_version", None)
        while version in self.upgrades:
            description = self.upgrades[version](description)
            version = version + 1
        if version != self.version:
            raise DrivescapeError(
                f"{path} is a {self.display_name} of format {version}, and this Drivescape reads "
                f"format {self.version}. Upgrade Drivescape, or run `{self.command}` again."
            )
        return description

    @begin_transaction()
    def save(
        self,
        directory: str | PathLike[str],
        description: Description,
        arrays: Mapping[str, Any] | None = None,
        *,
        compress: bool = True,
    ) -> None:
        if arrays:
            with write_atomically(Path(directory, _ARRAYS_FILE_NAME)) as temporary_path:
                (np.savez_compressed if compress else np.savez)(temporary_path, **arrays)
        write_json(Path(directory, self.file), self.add_version(description))

    @contextmanager
    def open_description(self, location: str | PathLike[str]) -> Iterator[Description]:
        """Yield the description in a directory or JSON file, inside `translate_errors`."""
        path = Path(location) if Path(location).is_file() else Path(location, self.file)
        if not path.is_file():
            raise DrivescapeError(
                f"{location} is not a {self.display_name}: it has no {self.file}. "
                f"Give a directory written by `{self.command}`."
            )
        register_inputs(path, path.with_name(_ARRAYS_FILE_NAME))
        with self.translate_errors(Path(location)):
            yield self.check_version(json.loads(path.read_bytes()), path)

    @contextmanager
    def translate_errors(self, path: Path) -> Iterator[None]:
        """Convert the errors that a corrupt `path` causes in the block to a DrivescapeError."""
        try:
            yield
        except _CORRUPTION_ERRORS as error:
            cause = f"{type(error).__name__}: {error}"
            if isinstance(error, ValidationError):
                cause = format_validation_error(error, path.name).removesuffix(".")
            raise DrivescapeError(
                f"{path} is damaged, or is not a {self.display_name} ({cause}). "
                f"Run `{self.command}` again."
            ) from error


def read_arrays(directory: str | PathLike[str]) -> dict[str, Any]:
    """Return the arrays that `StorageFormat.save` wrote. Call this inside `open_description`."""
    with (
        Path(directory, _ARRAYS_FILE_NAME).open("rb") as file,
        np.load(file, allow_pickle=False) as arrays,
    ):
        return dict(arrays)


def hash_arrays(arrays: Mapping[str, Any]) -> str:
    """Hash the names and values of a model's arrays."""
    hashes = {name: sha256(np.asarray(array).tobytes()).digest() for name, array in arrays.items()}
    return hash_repr(sorted(hashes.items()))
