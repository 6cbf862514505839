"""The arguments of `match`, its result object and its error messages."""

import pandas as pd
import pytest

from drivescape import DrivescapeError, match
from drivescape.storage.contracts.traces import TRACES
from map_builder import sample_line


@pytest.fixture
def street_trace(street_builder):
    return street_builder.make_trace(sample_line((0, 10), (500, 10)))


def test_match_accepts_path_of_map_or_osm_file(street_builder, street_trace, tmp_path):
    roads = street_builder.build_map(pois=False)
    roads.save(tmp_path / "map")
    expected = match(street_trace, roads)
    for path in (tmp_path / "map", str(tmp_path / "map"), street_builder.write_extract()):
        assert match(street_trace, path) == expected


def test_match_rejects_invalid_roads_and_workers(street_builder, street_trace):
    with pytest.raises(DrivescapeError, match="roads must be a RoadMap, got int"):
        match(street_trace, 1)
    with pytest.raises(DrivescapeError, match="workers must be at least 1, got 0"):
        match(street_trace, street_builder.build_map(pois=False), workers=0)


def test_match_result_repr_lists_row_counts(street_builder, street_trace):
    result = match(street_trace, street_builder.build_map(pois=False))
    assert repr(result) == "<MatchResult fixes: 51 rows, traversals: 3 rows, routes: 1 row>"


def test_match_returns_empty_tables_for_empty_input(helsinki):
    result = match(TRACES.build_empty_table(), helsinki)
    assert [len(table) for table in vars(result).values()] == [0, 0, 0]


def test_match_reports_swapped_coordinates_and_off_map_trace(street_builder, street_trace, caplog):
    roads = street_builder.build_map(pois=False)
    with pytest.raises(DrivescapeError, match="lat and lon swapped"):
        match(street_trace.rename(columns={"lat": "lon", "lon": "lat"}), roads)
    far_trace = street_trace.assign(trace_id="far", lat=street_trace.lat + 1)
    with pytest.raises(DrivescapeError, match=r"trace far .* around lat 49\.0"):
        match(far_trace, roads)
    result = match(pd.concat([street_trace, far_trace]), roads)
    assert result.routes["trace_id"].to_pylist() == ["t"]
    assert "trace far has no fix on a road" in caplog.text
