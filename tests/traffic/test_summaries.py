"""The tables and the public interface of `summarise`."""

import datetime as dt
import json
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

from drivescape import DrivescapeError, RoadMap, annotate, summarise
from drivescape.traffic.summaries import Summary
from drivescape.trips.annotate import Annotation
from log_builder import LogBuilder
from map_builder import sample_line

HOUR_S = 3600


@pytest.fixture
def two_day_trace(high_street):
    """Two trips, the second across local midnight, which is 22:00 UTC in Germany in May."""
    log = LogBuilder((0, 0), 2 * HOUR_S)
    log.drive_to((3000, 0)).add_stop(12 * HOUR_S - 400, None).drive_to((0, 0))
    return log.make_trace(high_street, 0).assign(vehicle_id="van")


@pytest.fixture
def annotated_directory(high_street, two_day_trace, cli, tmp_path):
    """The output of `drivescape annotate` for `two_day_trace`, which is saved as log.csv."""
    two_day_trace.to_csv(tmp_path / "log.csv", index=False)
    directory = tmp_path / "annotated"
    cli("annotate", tmp_path / "log.csv", "--map", high_street.write_extract(), "--out", directory)
    return directory


@pytest.fixture
def released_directory(repository_root, tmp_path):
    """A copy of the files that an earlier release wrote."""
    return shutil.copytree(repository_root / "tests/stored/format-2", tmp_path / "released")


def test_days_split_trip_at_local_midnight(high_street, two_day_trace):
    roads = high_street.build_map()
    result = annotate(two_day_trace, roads)
    days = summarise(result, roads).days.to_pandas()
    assert days.date.tolist() == [dt.date(2024, 5, 1), dt.date(2024, 5, 2)]
    assert days.distance_m.tolist() == pytest.approx([4000, 2000], abs=25)
    assert days.driving_s.tolist() == pytest.approx([400, 200], abs=5)
    assert days.standing_s.tolist() == pytest.approx([12 * HOUR_S - 400, 0], abs=5)
    assert days.trips.tolist() == [2, 0]
    assert days.stops.tolist() == [1, 0]
    assert set(days.vehicle_id) == {"van"}
    assert len(summarise(result, roads, time_zone="UTC").days) == 1


def test_day_has_25_hours_when_daylight_saving_time_ends(high_street):
    log = LogBuilder((0, 0)).drive_to((600, 0)).add_stop(72 * HOUR_S, None).drive_to((0, 0))
    trace = log.make_trace(high_street)
    trace["time"] += pd.Timestamp("2024-10-25") - pd.Timestamp("2024-05-01")
    roads = high_street.build_map()
    days = summarise(annotate(trace, roads), roads).days
    assert days["standing_s"].to_pylist()[1:3] == pytest.approx([24 * HOUR_S, 25 * HOUR_S])


def test_coverage_reports_distance_by_dimension_including_unknown(high_street, two_day_trace):
    roads = high_street.build_map()
    off_map_trace = LogBuilder((0, 2000)).drive_to((500, 2000)).make_trace(high_street, 0)
    traces = pd.concat([two_day_trace, off_map_trace.assign(trace_id="u", vehicle_id="car")])
    rows = summarise(annotate(traces, roads), roads).coverage.to_pylist()
    actual_km = {(row["dimension"], row["value"]): round(row["distance_km"], 1) for row in rows}
    expected_km = {
        ("road_class", "secondary"): 6.0,
        ("road_class", None): 0.5,
        ("speed_limit", "50"): 3.0,
        ("speed_limit", "30"): 3.0,
        ("daylight", "day"): 3.5,
        ("daylight", "night"): 3.0,
        ("zone", None): 0.5,
        ("evidence", "measured"): 6.5,
    }
    assert actual_km.items() >= expected_km.items()
    assert sum(row["share"] for row in rows if row["dimension"] == "zone") == pytest.approx(1)


def test_road_speeds_exclude_passes_with_parking(high_street):
    logs = [
        LogBuilder((0, 0)).drive_to((3000, 0), 10),
        LogBuilder((0, 0), 60).drive_to((3000, 0), 5),
        LogBuilder((0, 0)).drive_to((600, 0)).add_stop(900).drive_to((1400, 0)),
    ]
    traces = pd.concat(
        log.make_trace(high_street, 0).assign(trace_id=str(index)) for index, log in enumerate(logs)
    )
    roads = high_street.build_map()
    first_link, second_link = summarise(annotate(traces, roads), roads).road_speeds.to_pylist()
    expected = {"hour": 10, "forward": True, "passes": 3, "timed_passes": 2}
    assert first_link.items() >= expected.items()
    assert first_link["speed_kmh"] == pytest.approx(24, rel=0.02)
    assert first_link["delay_s"] == pytest.approx(225 - 108, rel=0.02)
    assert second_link["delay_s"] == pytest.approx(225 - 180, abs=3)


def test_road_speeds_exclude_short_pass_at_trip_end(high_street):
    roads = high_street.build_map()
    trace = high_street.make_trace([*sample_line((1000, 0), (1520, 0)), *[(1520, 0)] * 100])
    speeds = summarise(annotate(trace, roads), roads).road_speeds.to_pandas()
    assert speeds["passes"].tolist() == [1, 1]
    assert speeds["speed_kmh"].notna().tolist() == [True, False]


def test_command_and_library_return_equal_tables(high_street, annotated_directory, cli, tmp_path):
    map_path = high_street.write_extract()
    output_directory = tmp_path / "summary"
    repeated_inputs = [annotated_directory] * 2
    outcome = cli("summarise", *repeated_inputs, "--map", map_path, "--out", output_directory)
    assert "Vehicles: 1. Days: 2. Trips: 2, 6.0 km. Stops: 1." in outcome.out
    roads = RoadMap.load(map_path)
    expected = summarise(annotate(tmp_path / "log.csv", roads), roads)
    loaded = Summary.load(output_directory)
    from_paths = summarise(str(annotated_directory), map_path)
    assert loaded._asdict() == from_paths._asdict() == expected._asdict()
    assert loaded.provenance == from_paths.provenance
    assert repr(loaded).startswith("<Summary days: 2 rows, coverage: ")
    page = (output_directory / "report.html").read_text("utf-8")
    assert "&lt;b&gt;High" in page
    assert "<b>High" not in page


def test_summarise_rejects_result_of_other_map(high_street, annotated_directory, helsinki):
    in_memory = annotate(annotated_directory.parent / "log.csv", high_street.build_map())
    for annotation in (in_memory, annotated_directory):
        with pytest.raises(DrivescapeError, match="not made with this map"):
            summarise(annotation, helsinki)


def test_summarise_rejects_directory_without_trips(high_street, cli, tmp_path):
    map_path = high_street.write_extract()
    outcome = cli("summarise", tmp_path, "--map", map_path, "--out", tmp_path / "summary")
    assert "has no trips.parquet" in outcome.err
    with pytest.raises(DrivescapeError, match=r"has no trips\.parquet"):
        summarise(tmp_path, map_path)


def test_summarise_rejects_table_without_required_column(released_directory):
    path = released_directory / "annotated/visits.parquet"
    pq.write_table(pq.read_table(path).drop_columns("zone"), path)
    with pytest.raises(DrivescapeError, match="'visits' lacks the columns zone"):
        summarise(path.parent, released_directory / "map")


def test_summarise_rejects_wrong_annotation_type(released_directory):
    with pytest.raises(DrivescapeError, match=r"^annotation must be"):
        summarise(pd.DataFrame(), released_directory / "map")


def test_summarise_reads_directory_of_earlier_release(released_directory, helsinki):
    directory = released_directory / "annotated"
    expected_days = json.loads((released_directory / "answers.json").read_text())["days"]
    for annotation in (directory, Annotation.load(directory)):
        summary = summarise(annotation, released_directory / "map")
        days = summary.days.select(list(expected_days[0])).to_pylist()
        assert days == [pytest.approx(day) for day in expected_days]
        assert summary.provenance.is_simulated
    with pytest.raises(DrivescapeError, match="not made with this map"):
        summarise(directory, helsinki)


def test_summary_is_empty_when_log_has_no_trip(high_street, cli, tmp_path):
    high_street.make_trace([(0, 0)]).to_csv(tmp_path / "log.csv", index=False)
    map_path = high_street.write_extract()
    directory = tmp_path / "annotated"
    assert cli("annotate", tmp_path / "log.csv", "--map", map_path, "--out", directory).code == 0
    outcome = cli("summarise", directory, "--map", map_path, "--out", tmp_path / "summary")
    assert "Trips: 0" in outcome.out
