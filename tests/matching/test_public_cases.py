"""Public data: the GraphHopper contributors' regression cases for cars, and the Porto taxis."""

from itertools import groupby

import pytest

from drivescape import RoadMap, annotate, match


@pytest.fixture
def case_directory(shared_directory):
    return shared_directory / "data/matching/graphhopper-cases"


def test_route_has_no_spurious_u_turn_into_side_street(case_directory):
    roads = RoadMap.load(case_directory / "issue-70.osm.gz", pois=False)
    result = match(case_directory / "issue-70.gpx", roads)
    names = roads.links["name"].take(result.traversals["link_id"]).to_pylist()
    expected = ["Милана Видака", "Бранка Радичевића", "Здравка Челара"]
    assert [name for name, _ in groupby(names)] == expected


def test_route_length_is_correct_when_timestamps_are_equal(case_directory):
    result = match(case_directory / "issue-13.gpx", case_directory / "map-issue13.osm.gz")
    assert result.routes["length_m"].to_pylist() == [pytest.approx(237.5, abs=2.5)]


def test_route_length_is_zero_for_two_identical_fixes(case_directory):
    result = match(case_directory / "issue-127.gpx", case_directory / "map-issue13.osm.gz")
    assert result.routes["length_m"].to_pylist() == [0]
    assert result.fixes["way_id"].to_pylist() == [339724492] * 2


def test_porto_taxi_visits_have_plausible_top_speeds(shared_directory):
    roads = RoadMap.load(shared_directory / "data/osm/porto.osm.pbf")
    visits = annotate(
        shared_directory / "data/matching/porto-taxi/traces.csv", roads
    ).visits.to_pandas()
    assert len(visits) > 3000
    assert visits.top_speed_kmh.max() < 160
