"""A disk cache of derived arrays and tables, which processes share by memory mapping."""

import json
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from drivescape.storage.checksums import compute_checksum
from drivescape.storage.files import (
    begin_transaction,
    guard_inputs,
    register_inputs,
    resolve_pending_path,
    suspend_transaction,
    write_atomically,
    write_json,
)
from drivescape.storage.tables import memory_map_arrow, write_arrow

# By file name: an array if that ends in .npy, and an Arrow table if in .arrow.
Contents = Mapping[str, Any]


@dataclass(frozen=True)
class ArrayCache:
    """The files `file_names` in `directory`.

    They are valid if the JSON at `manifest_path` equals `cache_key` plus their checksums.
    """

    directory: Path
    file_names: list[str]
    manifest_path: Path
    cache_key: dict[str, Any]

    def load_or_compute(self, compute_contents: Callable[[], Contents]) -> Contents:
        """Return the cached contents. If they are invalid, compute them and try to store them."""
        with suppress(OSError, ValueError, EOFError):
            if json.loads(self.manifest_path.read_bytes()) == self._build_manifest():
                return {name: _memory_map_file(self.directory / name) for name in self.file_names}
        contents = compute_contents()
        # The manifest may be a map's description, which is an input: bypass the input guard.
        with suppress(OSError), suspend_transaction(), guard_inputs():
            self.store_contents(contents)
        register_inputs(self.manifest_path)
        return contents

    @begin_transaction()
    def store_contents(self, contents: Contents) -> None:
        for name, content in contents.items():
            if isinstance(content, pa.Table):
                write_arrow(content, self.directory / name)
            else:
                with write_atomically(self.directory / name) as temporary_path:
                    np.save(temporary_path, content)
        write_json(self.manifest_path, self._build_manifest())

    def _build_manifest(self) -> dict[str, Any]:
        return self.cache_key | {
            "checksums": compute_checksums(self.directory / name for name in self.file_names)
        }


def compute_checksums(paths: Iterable[Path]) -> dict[str, int | None]:
    """Return the CRC-32 of each file by name, including pending writes. None if it is missing."""
    resolved = {path.name: resolve_pending_path(path) for path in paths}
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(resolved, pool.map(compute_checksum, resolved.values()), strict=True))


def _memory_map_file(path: Path) -> Any:
    # Copy-on-write maps share pages as read-only ones do, and need no second compilation.
    return (
        memory_map_arrow(path)
        if path.suffix == ".arrow"
        else np.asarray(np.load(path, mmap_mode="c"))
    )
