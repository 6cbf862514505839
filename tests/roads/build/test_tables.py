import pytest

from drivescape.roads.graph import FIRST_FERRY_OR_TRAIN_CLASS
from map_builder import make_rectangle


def add_ferry_between_roads(map_builder, **tags):
    map_builder.add_road((-500, 0), (0, 0))
    map_builder.add_road((2000, 0), (2500, 0))
    return map_builder.add_way((0, 0), (500, 0), (2000, 0), **{"route": "ferry"} | tags)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"motor_vehicle": "yes", "foot": "yes"}, ["ferry"]),
        ({"motor_vehicle": "no", "motorcar": "yes"}, ["ferry"]),
        ({"ferry": "primary", "foot": "yes"}, ["ferry"]),
        ({}, ["ferry"]),
        ({"route": "shuttle_train", "railway": "rail"}, ["car_train"]),
        ({"motor_vehicle": "no"}, []),
        ({"access": "no", "ferry": "primary"}, []),
        ({"ferry": "footway"}, []),
        ({"foot": "yes", "bicycle": "yes"}, []),
    ],
)
def test_ferry_is_a_link_only_when_tags_admit_cars(map_builder, tags, expected):
    add_ferry_between_roads(map_builder, **tags)
    assert map_builder.build_map().links["road_class"].to_pylist()[2:] == expected


def test_untagged_ferry_is_dropped_when_only_one_end_is_on_a_road(map_builder):
    map_builder.add_road((-500, 0), (0, 0))
    map_builder.add_way((0, 0), (2000, 0), route="ferry")
    assert len(map_builder.build_map().links) == 1


def test_ferry_links_have_apportioned_duration_and_no_limit_or_pois(map_builder):
    add_ferry_between_roads(map_builder, motorcar="yes", duration="00:12", maxspeed="10 knots")
    map_builder.add_road((500, 0), (500, -300))
    map_builder.add_node((1400, 5), amenity="restaurant")
    roads = map_builder.build_map()
    ferry_arcs = roads.graph.arcs[roads.graph.arcs["road_class"] >= FIRST_FERRY_OR_TRAIN_CLASS]
    assert ferry_arcs["duration_s"] == pytest.approx([180, 180, 540, 540], abs=0.1)
    assert roads.links["speed_limit_forward_kmh"].to_pylist()[2:4] == [None, None]
    assert roads.pois["link_id"].to_pylist() == [1]


def test_excluded_ways_are_counted_by_reason(map_builder):
    map_builder.add_road((0, 0), (100, 0), highway="track", motor_vehicle="yes")
    map_builder.add_road((0, 10), (100, 10), highway="track", motorcar="forestry")
    map_builder.add_road((0, 20), (100, 20), highway="track")
    map_builder.add_road(*make_rectangle(0, 50, 20, 20), highway="service", area="yes")
    roads = map_builder.build_map()
    dropped = roads.quality["roads"]["dropped"]
    assert (len(roads.links), dropped["ways_not_for_cars"], dropped["ways_area"]) == (1, 1, 1)


def test_link_attributes_are_metric_or_null(map_builder):
    tags = {"maxheight": "12'", "maxweight": "3500 kg", "maxwidth": "2,2", "maxlength": "10 m"}
    map_builder.add_road((0, 0), (100, 0), lanes="3", surface="sett", toll="yes", hgv="no", **tags)
    map_builder.add_road((100, 0), (200, 0), maxheight="default", toll__hgv="yes")
    columns = ["max_height_m", "max_weight_t", "max_width_m", "max_length_m", "lanes", "surface"]
    rows = map_builder.build_map().links.select([*columns, "toll", "hgv"]).to_pylist()
    assert list(rows[0].values()) == [3.658, 3.5, 2.2, 10, 3, "sett", True, "no"]
    assert set(rows[1].values()) == {None}
