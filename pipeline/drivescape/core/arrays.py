"""Array type aliases, and helpers for named tuples of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Float32s = NDArray[np.float32]
Vectors = NDArray[np.complex128]  # east + i north

Numbers = NDArray[Any]
Geometries = NDArray[Any]  # Shapely objects


def select_rows[Columns: tuple[Any, ...]](columns: Columns, rows: Ints | Bools | slice) -> Columns:
    """Return `columns` with each array indexed by `rows`."""
    return type(columns)(*(column[rows] for column in columns))


def concatenate_rows[Columns: tuple[Any, ...]](batches: Sequence[Columns]) -> Columns:
    """Concatenate named tuples of arrays, field by field."""
    return type(batches[0])(*(np.concatenate(columns) for columns in zip(*batches, strict=True)))


def divide_or_fill(numerator: Numbers, denominator: Numbers, fill_value: float = np.nan) -> Floats:
    """Return the quotient, with `fill_value` where `denominator` is not positive."""
    return np.where(
        denominator > 0, numerator / np.where(denominator > 0, denominator, 1), fill_value
    )


def make_batch_slices(item_count: int, batch_size: int) -> list[slice]:
    """Split `range(item_count)` into slices of at most `batch_size`.

    There is at least one slice, so that an empty input gives a result of the right shape.
    """
    return [
        slice(start, min(start + batch_size, item_count))
        for start in range(0, max(item_count, 1), batch_size)
    ]
