"""Finding grid cells with more harsh passes than expected for their drivers and road type."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely
from scipy.stats import false_discovery_control, nbinom

from drivescape.core.arrays import Bools, Floats, Ints, divide_or_fill, select_rows
from drivescape.core.groups import (
    argmin_by_group,
    average_by_group,
    find_sorted_indices,
    mark_run_starts,
)
from drivescape.drivers.columns import build_road_type_columns
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.passes import PassArray, build_cell_polygons, get_cells
from drivescape.drivers.measure.road_context import ROAD_TYPE_COUNT, get_street_names
from drivescape.storage.contracts.drivers import RISKY_AREAS
from drivescape.storage.tables import nan_to_null, seconds_to_times
lazy from drivescape.roads.road_map import RoadMap

_PRIOR_EVENTS = 2.0  # shrinks the risk of a cell with few passes towards 1
_MIN_HARSH_PASSES = 2
_FALSE_DISCOVERY_RATE = 0.05
# Gamma shape of the rate among cells of one road type: a coefficient of variation of 0.5. Without
# this overdispersion, any excess would be significant at high traffic volumes.
_RATE_SHAPE = 4.0
_FITTING_ITERATIONS = 20


class _AreaIndex(NamedTuple):
    """The areas that contain an event. An area is one cell during one time window."""

    cells: Ints  # sorted
    keys: Ints  # sorted; window * len(cells) + index into `cells`
    periods_per_window: int


class _PassTotals(NamedTuple):
    """Sums over the passes through each area."""

    pass_count: Floats
    harsh_count: Floats
    expected_count: Floats
    score_sum: Floats


def find_risky_areas(
    measurements: FleetMeasurements, score: Floats, roads: RoadMap | None, size_m: float
) -> pa.Table:
    """Return the `RISKY_AREAS` table: the areas over all time, then those of each calendar slot.

    `score` is each slot's predicted score, or NaN. `size_m` is the side length of a cell.
    """
    if not len(measurements.events.cell):
        return RISKY_AREAS.build_empty_table()
    probabilities = _fit_harsh_probabilities(measurements)
    return pa.concat_tables(
        _build_area_table(measurements, probabilities, score, roads, size_m, is_by_slot=is_by_slot)
        for is_by_slot in (False, True)
    )


def _build_area_table(
    measurements: FleetMeasurements,
    probabilities: Floats,
    score: Floats,
    roads: RoadMap | None,
    size_m: float,
    *,
    is_by_slot: bool,
) -> pa.Table:
    """Return the risky areas of each calendar slot if `is_by_slot`, else those over all time."""
    events = measurements.events
    areas, event_area = _index_areas(measurements, is_by_slot=is_by_slot)
    window, cell_index = np.divmod(areas.keys, len(areas.cells))
    totals, test_count = _sum_passes(measurements, probabilities, score, areas)
    risk = (totals.harsh_count + _PRIOR_EVENTS) / (totals.expected_count + _PRIOR_EVENTS)
    is_significant = _mark_significant_areas(totals, test_count)
    rows = np.flatnonzero(
        (totals.harsh_count >= _MIN_HARSH_PASSES) & (totals.harsh_count > totals.expected_count)
    )
    rows = rows[np.lexsort((-risk[rows], ~is_significant[rows], window[rows]))]
    totals = select_rows(totals, rows)
    area_count = len(areas.keys)
    driver_areas = np.unique(event_area << 32 | measurements.slots.driver[events.slot]) >> 32
    period_s = measurements.layout.period_s
    start_s = (measurements.first_period + window[rows]) * period_s
    return RISKY_AREAS.build_table(
        {
            "slot": window[rows] if is_by_slot else pa.nulls(len(rows)),
            "starts_at": seconds_to_times(start_s),
            "ends_at": seconds_to_times(start_s + areas.periods_per_window * period_s),
            "passes": totals.pass_count.astype(np.int64),
            "harsh_passes": totals.harsh_count.astype(np.int64),
            "drivers": np.bincount(driver_areas)[rows],
            "expected": totals.expected_count,
            "risk": risk[rows],
            "significant": is_significant[rows],
            "mean_score": nan_to_null(totals.score_sum / totals.pass_count),
            "street": get_street_names(
                roads, _find_modes(event_area, events.link_id, area_count)[rows]
            ),
            **build_road_type_columns(_find_modes(event_area, events.road_type, area_count)[rows]),
            "lon": average_by_group(event_area, events.lon, area_count)[rows],
            "lat": average_by_group(event_area, events.lat, area_count)[rows],
            "geometry": shapely.to_wkb(build_cell_polygons(areas.cells[cell_index[rows]], size_m)),
        }
    )


def _index_areas(measurements: FleetMeasurements, *, is_by_slot: bool) -> tuple[_AreaIndex, Ints]:
    """Return the areas that contain an event, and each event's area index."""
    events = measurements.events
    period_count = measurements.last_period - measurements.first_period + 1
    periods_per_window = 1 if is_by_slot else period_count
    cells, cell_index = np.unique(events.cell, return_inverse=True)
    window = (events.period - measurements.first_period) // periods_per_window
    keys, event_area = np.unique(window * len(cells) + cell_index, return_inverse=True)
    return _AreaIndex(cells, keys, periods_per_window), event_area


def _iterate_resolved_passes(measurements: FleetMeasurements) -> Iterator[PassArray]:
    """Yield each spill partition's passes in which a harsh event is detectable."""
    for passes in measurements.passes:
        yield passes[passes["road_type"] >= 0]


def _fit_harsh_probabilities(measurements: FleetMeasurements) -> Floats:
    """Return the probability that a pass is harsh, by driver and road type.

    It is the product of a driver factor and a road type factor, from iterative proportional
    fitting.
    """
    shape = (len(measurements.fleet.driver_ids), ROAD_TYPE_COUNT)
    harsh_counts = np.zeros(shape)
    pass_counts = np.zeros(shape)
    for passes in _iterate_resolved_passes(measurements):
        index = (measurements.slots.driver[passes["slot"]], passes["road_type"])
        np.add.at(harsh_counts, index, passes["is_harsh"].astype(float))
        np.add.at(pass_counts, index, 1.0)
    road_factors = np.ones(ROAD_TYPE_COUNT)
    for _ in range(_FITTING_ITERATIONS):
        driver_factors = divide_or_fill(harsh_counts.sum(axis=1), pass_counts @ road_factors, 0)
        road_factors = divide_or_fill(harsh_counts.sum(axis=0), driver_factors @ pass_counts, 0)
    return np.minimum(np.outer(driver_factors, road_factors), 1)


def _sum_passes(
    measurements: FleetMeasurements, probabilities: Floats, score: Floats, areas: _AreaIndex
) -> tuple[_PassTotals, int]:
    """Return the totals of `areas`, and the count of all areas with a pass, events or not."""
    sums = np.zeros((len(areas.keys), len(_PassTotals._fields)))
    area_count = 0
    for passes in _iterate_resolved_passes(measurements):
        cell = get_cells(passes)
        period = passes["period"].astype(int) - measurements.first_period
        window = period // areas.periods_per_window
        packed_keys = np.cumsum(mark_run_starts(cell)) << 32 | window
        area_count += int(mark_run_starts(np.sort(packed_keys)).sum())
        cell_index = find_sorted_indices(areas.cells, cell)
        keys = np.where(cell_index >= 0, window * len(areas.cells) + cell_index, -1)
        area = find_sorted_indices(areas.keys, keys)
        area_passes = passes[area >= 0]
        slot = area_passes["slot"]
        terms = _PassTotals(
            pass_count=np.ones(len(slot)),
            harsh_count=area_passes["is_harsh"],
            expected_count=probabilities[measurements.slots.driver[slot], area_passes["road_type"]],
            score_sum=score[slot],
        )
        np.add.at(sums, area[area >= 0], np.column_stack(terms))
    return _PassTotals(*sums.T), area_count


def _mark_significant_areas(totals: _PassTotals, test_count: int) -> Bools:
    """Return a mask of the areas whose negative binomial test passes `_FALSE_DISCOVERY_RATE`."""
    success_probability = _RATE_SHAPE / (_RATE_SHAPE + totals.expected_count)
    p_values = nbinom.sf(totals.harsh_count - 1, _RATE_SHAPE, success_probability)
    # `test_count` includes the areas without events, whose p-value is 1.
    q_values = false_discovery_control(p_values) * test_count / len(p_values)
    return q_values <= _FALSE_DISCOVERY_RATE


def _find_modes(area: Ints, values: Ints, area_count: int) -> Ints:
    """Return the most frequent non-negative value in each `area`, or -1 if there is none."""
    pairs, counts = np.unique((area << 32 | values)[values >= 0], return_counts=True)
    mode_pairs = pairs[argmin_by_group(pairs >> 32, -counts)]
    modes = np.full(area_count, -1)
    modes[mode_pairs >> 32] = mode_pairs & 0xFFFF_FFFF
    return modes
