"""Passages of road features, and the columns that all tables of `annotate` share."""

import geopandas
import pandas as pd
import pytest

from drivescape import annotate
from log_builder import LogBuilder
from map_builder import START_TIME, sample_line


@pytest.fixture
def feature_road(map_builder):
    """1.6 km of road with signals, two tunnels, a ramp on a bridge, a crossing and a stop sign."""
    map_builder.add_road((0, 0), (200, 0), (400, 0))
    map_builder.add_node((200, 0), highway="traffic_signals")
    map_builder.add_road((400, 0), (800, 0), tunnel="yes", name="Deep")
    map_builder.add_road((800, 0), (900, 0))
    map_builder.add_road((900, 0), (1200, 0), tunnel="yes")
    map_builder.add_road((1200, 0), (1300, 0), highway="primary_link", bridge="yes")
    map_builder.add_road((1300, 0), (1400, 0), (1600, 0))
    map_builder.add_node((1400, 0), highway="stop", direction="backward")
    map_builder.add_road((1300, 0), (1300, 100))
    map_builder.add_node((1300, 0), highway="crossing")
    return map_builder


def list_passages(result):
    """Return each passage's kind, entry time and exit time, in whole seconds."""
    passages = result.passages.to_pandas()
    entered_s = (passages.entered_at - START_TIME).dt.total_seconds().round()
    left_s = (passages.left_at - START_TIME).dt.total_seconds().round()
    return list(zip(passages.kind, entered_s, left_s, strict=True))


def test_passages_have_time_window_of_each_feature(feature_road):
    roads = feature_road.build_map()
    trace = feature_road.make_trace(sample_line((0, 0), (1600, 0), step_m=200), range(0, 161, 20))
    result = annotate(trace, roads)
    assert list_passages(result) == [
        ("traffic_signals", 19, 21),
        ("tunnel", 40, 80),
        ("tunnel", 90, 120),
        ("bridge", 120, 130),
        ("ramp", 120, 130),
        ("crossing", 129, 131),
    ]
    assert result.passages["street"][1].as_py() == "Deep"
    assert ("tunnel", 34, 126) in list_passages(annotate(trace, roads, passage_pad_s=6))
    merged_result = annotate(trace, roads, passage_merge_s=15)
    assert list_passages(merged_result)[1] == ("tunnel", 40, 120)
    assert merged_result.passages["count"][1].as_py() == 2
    westbound_trace = feature_road.make_trace(sample_line((1600, 0), (1350, 0)))
    assert list_passages(annotate(westbound_trace, roads)) == [("stop", 19, 21)]


def test_output_tables_are_geoparquet_with_identity_columns(feature_road, cli, tmp_path):
    feature_road.add_node((1500, 12), amenity="fuel")
    log = LogBuilder((0, 0)).drive_to((1500, 0)).add_stop(600, 60).drive_to((1600, 0))
    trace = log.make_trace(feature_road).assign(vehicle_id="van", driver_id="ann")
    trace.loc[30, "lat"] += 0.05
    trace.to_csv(tmp_path / "log.csv", index=False)
    map_path = feature_road.write_extract()
    output_directory = tmp_path / "out"
    outcome = cli("annotate", tmp_path / "log.csv", "--map", map_path, "--out", output_directory)
    assert outcome.code == 0
    for path in output_directory.glob("*.parquet"):
        rows = (pd if path.stem == "traversals" else geopandas).read_parquet(path)
        assert set(zip(rows.vehicle_id, rows.driver_id, strict=True)) == {("van", "ann")}, path.name
    speed_kmh = pd.read_parquet(output_directory / "fixes.parquet").speed_kmh
    assert speed_kmh[5:140].to_numpy() == pytest.approx(36, abs=6)
    assert speed_kmh[153:159].max() < 1
