"""The spatial grid, and the passes of vehicles through its cells."""

from typing import Annotated, Protocol

import numpy as np
import shapely
from numpy.typing import NDArray

from drivescape.core.arrays import Floats, Geometries, Ints
from drivescape.core.geodesy import METRES_PER_DEGREE
from drivescape.core.groups import mark_run_starts, sum_by_group
from drivescape.core.records import Float32, Int8, Int32, Int64, RecordArray, make_dtype
from drivescape.drivers.measure.samples import Samples
from drivescape.drivers.measure.style_features import PEER_MEASURES

_QUADRANT_COUNT = 4
_CELLS_PER_BAND = 1 << 23  # a band is a row of cells at one latitude


class CellPass(Protocol):
    """One pass of a vehicle through a grid cell. A sparse trace has two passes per fix."""

    location: Int64  # cell * _QUADRANT_COUNT + heading quadrant
    slot: Int32
    period: Int32
    driving_s: Float32
    road_type: Int8  # -1 if the sampling rate does not resolve harsh events
    is_harsh: bool
    measures: Annotated[NDArray[np.float16], (np.float16, len(PEER_MEASURES))]


CELL_PASS = make_dtype(CellPass, align=False)
type PassArray = RecordArray[CellPass]


def build_passes(
    samples: Samples, *, slot: Ints, period: Ints, road_type: Ints, measures: Floats, area_m: float
) -> tuple[PassArray, Ints]:
    """Return the passes of `samples`, with `is_harsh` false, and each sample's pass index."""
    cell = _find_cells(samples.lon, samples.lat, area_m)
    is_first = mark_run_starts(cell, slot) | ~samples.is_continuation
    pass_index = np.cumsum(is_first) - 1
    first_rows = np.flatnonzero(is_first)
    heading_rad = samples.heading_rad[first_rows]
    quadrant = np.rint(heading_rad * _QUADRANT_COUNT / (2 * np.pi)).astype(np.int64)
    sample_counts = np.bincount(pass_index)
    central_road_type = road_type[first_rows + sample_counts // 2]
    sums = sum_by_group(pass_index, measures[:, : len(PEER_MEASURES)], len(first_rows))

    passes: PassArray = np.zeros(len(first_rows), CELL_PASS)
    passes["location"] = cell[first_rows] * _QUADRANT_COUNT + quadrant % _QUADRANT_COUNT
    passes["slot"] = slot[first_rows]
    passes["period"] = period[first_rows]
    passes["driving_s"] = np.bincount(pass_index, samples.duration_s)
    passes["road_type"] = np.where(
        central_road_type >= 0, central_road_type, np.maximum.reduceat(road_type, first_rows)
    )
    passes["measures"] = np.minimum(sums / sample_counts[:, None], np.finfo(np.float16).max)
    return passes, pass_index


def get_cells(passes: PassArray) -> Ints:
    """Return the cell index of each of `passes`."""
    return passes["location"] // _QUADRANT_COUNT


def build_cell_polygons(cells: Ints, size_m: float) -> Geometries:
    """Return each of `cells` as a polygon in longitude and latitude."""
    band, column = np.divmod(cells, _CELLS_PER_BAND)
    width_deg = _compute_cell_width_deg(band, size_m)
    height_deg = size_m / METRES_PER_DEGREE
    west = column * width_deg - 180
    south = band * height_deg - 90
    return shapely.box(west, south, np.minimum(west + width_deg, 180), south + height_deg)


def _find_cells(lon: Floats, lat: Floats, size_m: float) -> Ints:
    """Return the index of the cell that contains each point."""
    band = ((lat + 90) * METRES_PER_DEGREE // size_m).astype(np.int64)
    column = ((lon + 180) // _compute_cell_width_deg(band, size_m)).astype(np.int64)
    return band * _CELLS_PER_BAND + column


def _compute_cell_width_deg(band: Ints, size_m: float) -> Floats:
    height_deg = size_m / METRES_PER_DEGREE
    return height_deg / np.maximum(np.sin(np.radians((band + 0.5) * height_deg)), 1e-6)
