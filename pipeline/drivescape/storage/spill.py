"""A temporary file of partitioned records that may not fit in memory."""

import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivescape.core.errors import DrivescapeError

_BYTES_IN_MEMORY = 8 << 20


class SpillFile:
    """Records by partition. Iteration yields each non-empty partition in insertion order."""

    dtype: np.dtype[Any]  # the same for all records

    def __init__(self) -> None:
        self._extents: dict[int, list[tuple[int, int]]] = {}
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._size_bytes = 0
        weakref.finalize(self, self._file.close)

    def append_records(self, partition: int, records: NDArray[Any]) -> None:
        try:
            self._file.seek(self._size_bytes)
            self._file.write(records.tobytes())
            self._file.flush()
        except OSError as error:
            raise DrivescapeError(
                f"Cannot write a temporary file in {gettempdir()}: {error.strerror}. "
                "Free some space, or set TMPDIR to another directory."
            ) from error
        self.dtype = records.dtype
        self._extents.setdefault(partition, []).append((self._size_bytes, records.nbytes))
        self._size_bytes += records.nbytes

    def __iter__(self) -> Iterator[NDArray[Any]]:
        for partition in sorted(self._extents):
            content = bytearray()
            for offset, size_bytes in self._extents[partition]:
                self._file.seek(offset)
                content += self._file.read(size_bytes)
            yield np.frombuffer(content, self.dtype)
