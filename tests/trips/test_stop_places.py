"""The selection of a stop's POI."""

import pytest

from drivescape import annotate
from log_builder import LogBuilder
from map_builder import make_rectangle


@pytest.mark.parametrize(("duration_s", "expected_place"), [(400, "Pumps"), (9 * 3600, "Inn")])
def test_stop_place_depends_on_stop_duration(map_builder, duration_s, expected_place):
    map_builder.add_road((0, 0), (2000, 0))
    map_builder.add_node((1000, 8), highway="bus_stop", name="Stop")
    map_builder.add_node((1000, 20), amenity="fuel", name="Pumps")
    map_builder.add_node((1020, -25), tourism="hotel", name="Inn")
    log = LogBuilder((0, 0)).drive_to((1000, 0)).add_stop(duration_s, None)
    log.drive_to((1600, 0)).add_stop(600, None).drive_to((2000, 0))
    stops = annotate(log.make_trace(map_builder), map_builder.build_map()).stops
    assert stops["place"].to_pylist() == [expected_place, None]


def test_stop_place_prefers_poi_of_service_road_to_nearer_poi(map_builder):
    map_builder.add_road((0, 0), (1000, 0), (2000, 0))
    map_builder.add_road((1000, 0), (1000, 150), highway="service")
    map_builder.add_way(*make_rectangle(1010, 120, 60, 60), shop="supermarket", name="Big")
    map_builder.add_node((975, 100), shop="florist", name="Small")
    log = LogBuilder((0, 0)).drive_to((1000, 0)).drive_to((1000, 100), 4).add_stop(1200, 30)
    stops = annotate(log.make_trace(map_builder), map_builder.build_map()).stops
    assert stops["place"].to_pylist() == ["Big"]
    assert stops["is_whole"].to_pylist() == [False]
