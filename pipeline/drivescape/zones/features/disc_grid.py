"""A multi-level grid index of discs, for radius queries in kernels."""

import math
from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel

# A cell's key is `row * KEY_STRIDE + column`.
KEY_STRIDE = 1 << 28

_MIN_CELL_M = 160.0
_LEVEL_FACTOR = 8
_RADII_PER_CELL = 4


class DiscGrid(NamedTuple):
    """Discs sorted by level, row and column, so that a row of cells is one slice."""

    keys: Ints
    disc_indices: Ints
    level_offsets: Ints


def build_disc_grid(xy: Floats, radius_m: Floats) -> DiscGrid:
    """Index each disc by its centre `xy`, at the finest level whose cells span several radii."""
    relative_size = np.maximum(radius_m * _RADII_PER_CELL / _MIN_CELL_M, 1)
    level = np.ceil(np.log(relative_size) / math.log(_LEVEL_FACTOR)).astype(np.int64)
    column, row = np.floor(xy.T / (_MIN_CELL_M * _LEVEL_FACTOR**level)).astype(np.int64)
    keys = row * KEY_STRIDE + column
    order = np.lexsort((keys, level))
    level_offsets = np.searchsorted(level[order], np.arange(level.max(initial=0) + 2))
    return DiscGrid(keys[order], order, level_offsets)


@inline_kernel
def find_nearby_discs(grid: DiscGrid, x: float, y: float, radius_m: float, output: Ints) -> int:
    """Write the indices of the discs within `radius_m` of a point to `output`; return their count.

    The result may include more distant discs.
    """
    count = 0
    cell_m = _MIN_CELL_M
    for level in range(len(grid.level_offsets) - 1):
        entry = grid.level_offsets[level]
        end = grid.level_offsets[level + 1]
        span_m = radius_m + cell_m / _RADII_PER_CELL
        west = math.floor((x - span_m) / cell_m)
        east = math.floor((x + span_m) / cell_m)
        for row in range(math.floor((y - span_m) / cell_m), math.floor((y + span_m) / cell_m) + 1):
            entry = _find_lower_bound(grid.keys, row * KEY_STRIDE + west, entry, end)
            while entry < end and grid.keys[entry] <= row * KEY_STRIDE + east:
                output[count] = grid.disc_indices[entry]
                count += 1
                entry += 1
        cell_m *= _LEVEL_FACTOR
    return count


@inline_kernel
def _find_lower_bound(keys: Ints, key: int, low: int, high: int) -> int:
    """Return the first index from `low` to `high` at which `keys` is at least `key`.

    `np.searchsorted` needs Numba's runtime, which inline kernels do not have.
    """
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low
