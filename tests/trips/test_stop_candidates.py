"""The separation of stops from standstills that traffic causes."""

import pytest

from drivescape import annotate
from log_builder import LogBuilder


@pytest.mark.parametrize(
    ("node_tags", "standstill_s", "expected_stop_count"),
    [
        ({}, 100, 0),
        ({}, 240, 1),
        ({"highway": "traffic_signals"}, 240, 0),
        ({"highway": "traffic_signals"}, 1200, 1),
        ({"railway": "level_crossing"}, 600, 0),
    ],
)
def test_queue_at_traffic_control_is_not_stop(
    map_builder, node_tags, standstill_s, expected_stop_count
):
    map_builder.add_road((0, 0), (1000, 0), (2000, 0))
    map_builder.add_node((1000, 0), **node_tags)
    log = LogBuilder((0, 0)).drive_to((960, 0)).add_stop(standstill_s).drive_to((2000, 0))
    result = annotate(log.make_trace(map_builder), map_builder.build_map())
    assert len(result.stops) == expected_stop_count
    assert len(result.trips) == expected_stop_count + 1


def test_motorway_standstill_is_stop_only_without_congestion(map_builder):
    map_builder.add_road((0, 0), (6000, 0), highway="motorway")
    roads = map_builder.build_map()
    congestion = LogBuilder((0, 0)).drive_to((2000, 0), 25)
    congestion.drive_to((2300, 0), 2).add_stop(900).drive_to((2600, 0), 2)
    breakdown = LogBuilder((0, 0)).drive_to((2300, 0), 25).add_stop(900)
    traces = (
        log.drive_to((6000, 0), 25).make_trace(map_builder) for log in (congestion, breakdown)
    )
    assert [len(annotate(trace, roads).stops) for trace in traces] == [0, 1]
