"""The railway table of a map."""

import pytest

from drivescape import RoadMap


@pytest.fixture
def railway_builder(map_builder):
    map_builder.add_road((0, 0), (500, 0))
    return map_builder


def test_only_passenger_railways_in_use_are_included(railway_builder):
    kinds = ["rail", "subway", "light_rail", "narrow_gauge", "monorail"]
    for index, kind in enumerate([*kinds, "tram", "disused", "abandoned", "platform"]):
        railway_builder.add_way((0, 50 + index), (500, 50 + index), railway=kind)
    railway_builder.add_way((0, 70), (500, 70), railway="rail", disused="yes")
    railway_builder.add_way((0, 80), (500, 80), railway="rail", service="yard")
    roads = railway_builder.build_map(pois=False)
    assert roads.railways["kind"].to_pylist() == kinds
    assert roads.quality["railways"] == {
        "count": 5,
        "dropped": {"disused": 1, "no_passengers": 1, "area": 0, "no_geometry": 0},
    }


def test_clipped_way_is_split_at_its_missing_node(railway_builder):
    way_id = railway_builder.add_way(*[(x, 50) for x in (0, 100, 200, 300, 450)], railway="rail")
    railway_builder.add_way((0, 90), (100, 90), railway="rail")
    railway_builder.missing = {(200, 50), (100, 90)}
    roads = railway_builder.build_map(pois=False)
    assert roads.railways["way_id"].to_pylist() == [way_id, way_id]
    lengths_m = [
        line.length for line in railway_builder.project_to_metres(roads.railways["geometry"])
    ]
    assert lengths_m == pytest.approx([100, 150], abs=0.1)
    assert roads.quality["railways"]["dropped"]["no_geometry"] == 1


def test_railways_are_stored_and_do_not_change_the_map_id(railway_builder, tmp_path):
    id_without_railways = railway_builder.build_map(pois=False).id
    railway_builder.add_way((250, -100), (250, 100), railway="rail")
    roads = railway_builder.build_map(pois=False)
    roads.save(tmp_path / "map")
    loaded = RoadMap.load(tmp_path / "map")
    assert loaded.railways.to_pylist() == roads.railways.to_pylist() != []
    assert loaded.id == id_without_railways
