"""The tables of a vehicle depend on its fixes, and not on the traces that they come in."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely

from drivescape import annotate, summarise
from drivescape.trips.vehicles.invariants import flag_inconsistencies
from log_builder import LogBuilder
from match_helpers import assert_same_rows

LABEL_COLUMNS = ["trace_id", "driver_id"]


def make_random_day(builder, rng):
    """Return a van's log with stops, gaps, a jump and a part off the map, at a random rate."""
    log = LogBuilder((0, 0), 15 * 3600)
    for _ in range(7):
        x = rng.uniform(0, 3000)
        log.drive_to((x, 0), rng.uniform(6, 15))
        match rng.integers(6):
            case 0:
                log.add_stop(int(rng.integers(60, 900)), 5)
            case 1:
                log.add_stop(int(rng.integers(200, 1700)), None)
            case 2:
                log.add_gap(rng.integers(30, 1500), (rng.uniform(0, 3000), 0))
            case 3:
                log.drive_to((x, 600)).add_stop(240, 5).drive_to((x, 0))
            case 4:
                log.add_gap(1, ((x + 900) % 3000, 0))
    trace = log.make_trace(builder)[:: rng.choice([1, 3, 10])]
    return trace.assign(vehicle_id="van").reset_index(drop=True)


def scramble_traces(trace, rng):
    """Return the fixes of `trace` re-split, relabelled, partly repeated and shuffled."""
    part = np.searchsorted(np.sort(rng.integers(len(trace), size=12)), trace.index)
    labelled = trace.assign(
        trace_id=rng.choice(list("abcdefg"), 13)[part],
        driver_id=rng.choice(["ann", "bob", None], 13)[part],
    )
    start, end = np.sort(rng.integers(len(trace), size=2))
    return pd.concat([labelled, labelled[start:end].assign(trace_id="copy")]).sample(
        frac=1, random_state=rng
    )


def drop_labels(table):
    return table.to_pandas().drop(columns=LABEL_COLUMNS, errors="ignore")


def assert_invariants(result, summary):
    trips = result.trips.to_pandas()
    periods = pd.concat([trips, result.stops.to_pandas()]).sort_values(["started_at", "ended_at"])
    assert (periods.started_at.to_numpy()[1:] >= periods.ended_at.to_numpy()[:-1]).all()
    assert periods.inconsistency.isna().all()
    assert (trips.distance_m >= trips.straight_line_m).all()
    days = summary.days.to_pandas()
    assert (days.driving_s + days.standing_s <= 86_400).all()
    coverage = summary.coverage.to_pandas().query("dimension != 'zone'")
    totals_m = [days.distance_m.sum(), *(1000 * coverage.groupby("dimension").distance_km.sum())]
    assert totals_m == pytest.approx([trips.distance_m.sum()] * 6, abs=0.1)


def assert_traces_are_consistent(result):
    """Assert that each trace's routes agree with its own traversals and fixes."""
    keys = ["trace_id", "segment"]
    routes = result.routes.to_pandas().set_index(keys)
    traversals = result.traversals.to_pandas().groupby(keys)
    fixes = result.fixes.to_pandas().query("status != 'duplicate'").groupby(keys)
    assert routes.index.is_unique
    for actual, expected in (
        (traversals.length_m.sum(), routes.length_m),
        (fixes.route_m.max(), routes.length_m),
        (fixes.size(), routes.fix_count),
    ):
        assert actual.to_dict() == pytest.approx(expected.to_dict(), abs=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_tables_are_equal_after_resplitting_relabelling_repeating_and_shuffling(high_street, seed):
    rng = np.random.default_rng(seed)
    roads = high_street.build_map()
    trace = make_random_day(high_street, rng)
    expected = annotate(trace, roads)
    actual = annotate(scramble_traces(trace, rng), roads)
    for name in ("trips", "stops", "visits"):
        assert_same_rows(drop_labels(getattr(actual, name)), drop_labels(getattr(expected, name)))
    summary = summarise(actual, roads)
    assert_same_rows(
        drop_labels(summary.road_speeds), drop_labels(summarise(expected, roads).road_speeds)
    )
    assert_invariants(actual, summary)
    assert_traces_are_consistent(actual)
    lengths_m = shapely.length(high_street.project_to_metres(actual.routes["geometry"].to_numpy()))
    assert lengths_m == pytest.approx(actual.routes["length_m"].to_numpy(), abs=0.5)


def test_command_equals_library_when_vehicles_span_files_and_partitions(high_street, tmp_path, cli):
    rng = np.random.default_rng(0)
    roads = high_street.build_map()
    roads.save(tmp_path / "map")
    (tmp_path / "logs").mkdir()
    days = [make_random_day(high_street, rng).assign(vehicle_id=name) for name in "abc"]
    fixes = pd.concat(scramble_traces(day, rng) for day in days)
    for name, rows in fixes.groupby("trace_id"):
        rows.to_csv(tmp_path / "logs" / f"{name}.csv", index=False)
    options = ("--map", tmp_path / "map", "--out", tmp_path / "out", "--part-fixes", 300)
    outcome = cli("annotate", tmp_path / "logs", *options, "--workers", 1)
    expected = annotate(tmp_path / "logs", roads)
    for name in ("fixes", "traversals", "routes", "trips", "stops", "visits"):
        actual = pd.read_parquet(tmp_path / "out" / f"{name}.parquet")
        assert_same_rows(actual, getattr(expected, name).to_pandas())
    distance_km = expected.trips["distance_m"].to_numpy().sum() / 1000
    total = f"Trips: {len(expected.trips)}, {distance_km:.1f} km."
    assert total in outcome.out
    assert total in cli("summarise", tmp_path / "out", *options[:2], "--out", tmp_path / "s").out


def test_copy_with_coarser_coordinates_counts_once(high_street):
    trace = LogBuilder((0, 0)).drive_to((3000, 0)).make_trace(high_street).assign(vehicle_id="van")
    copy = trace.round({"lat": 4, "lon": 4}).assign(trace_id="u")
    result = annotate(pd.concat([trace, copy]), high_street.build_map())
    assert result.trips["distance_m"].to_pylist() == pytest.approx([3000], abs=5)
    assert set(result.fixes["status"][len(trace) :].to_pylist()) == {"duplicate"}


@pytest.mark.parametrize(("waiting_s", "expected_start_m"), [(0, 1000), (30, 1900)])
def test_trip_has_id_of_its_own_fixes_and_starts_where_they_rest(
    high_street, waiting_s, expected_start_m
):
    first = LogBuilder((0, 0)).drive_to((1000, 0)).make_trace(high_street)
    second = LogBuilder((1900, 0), 4000).add_stop(waiting_s).drive_to((3000, 0))
    fares = pd.concat([first, second.make_trace(high_street).assign(trace_id="u")])
    result = annotate(fares.assign(vehicle_id="taxi"), high_street.build_map())
    assert result.trips["trace_id"].to_pylist() == ["t", "u"]
    assert result.trips["distance_m"][1].as_py() == pytest.approx(3000 - expected_start_m, abs=10)
    assert result.stops["is_whole"].to_pylist() == [not waiting_s]


def test_vehicle_in_two_places_keeps_both_trips_and_is_flagged(high_street, caplog):
    east = LogBuilder((0, 0)).drive_to((1000, 0)).make_trace(high_street)
    west = LogBuilder((3000, 0)).drive_to((2000, 0)).make_trace(high_street)
    traces = [
        east.assign(vehicle_id="clone"),
        west.assign(trace_id="u", vehicle_id="clone"),
        west.assign(trace_id="v", vehicle_id="other"),
    ]
    trips = annotate(pd.concat(traces), high_street.build_map()).trips
    assert trips["distance_m"].to_pylist() == pytest.approx([1000] * 3, abs=10)
    assert trips["inconsistency"].to_pylist() == ["overlap", "overlap", None]
    assert "vehicle clone are inconsistent: it is in two places" in caplog.text


@pytest.mark.parametrize(
    ("table_name", "column", "value", "expected"),
    [
        ("trips", "straight_line_m", 5000.0, "distance"),
        ("trips", "mean_speed_kmh", 90.0, "speed"),
        ("road_totals", "speed_kmh", 90.0, "speed"),
        ("road_totals", "driven_m", 10.0, "total"),
    ],
)
def test_each_broken_invariant_flags_all_rows_of_its_vehicle(
    high_street, table_name, column, value, expected
):
    log = LogBuilder((0, 0)).drive_to((600, 0)).add_stop(300, 10).drive_to((3000, 0))
    result = annotate(log.make_trace(high_street), high_street.build_map())
    tables = {"trips": result.trips, "stops": result.stops, "road_totals": result.traversals}
    assert flag_inconsistencies(**tables)[0]["inconsistency"].null_count == 2
    table = tables[table_name]
    values = pa.array([*table[column].to_pylist()[:-1], value])
    tables[table_name] = table.set_column(table.schema.get_field_index(column), column, values)
    flags = [table["inconsistency"].to_pylist() for table in flag_inconsistencies(**tables)]
    assert flags == [[expected] * 2, [expected]]


def test_interleaved_vehicles_are_reported_without_map(high_street, caplog):
    logs = [LogBuilder((0, y), y / 4000).drive_to((1000, y)) for y in (0, 2000)]
    fixes = pd.concat(log.make_trace(high_street) for log in logs)
    assert set(annotate(fixes).trips["doubt"].to_pylist()) == {"jumps"}
    assert "The trips of t are unreliable" in caplog.text
