import numpy as np


def list_road_points(roads):
    columns = ["kind", "link_id", "offset_m", "direction"]
    rows = roads.road_points.select(columns).to_pandas().round().replace({np.nan: None})
    return list(rows.itertuples(index=False, name=None))


def test_road_points_have_link_offset_and_direction(map_builder):
    map_builder.add_road((0, 0), (40, 0), (70, 0), (100, 0), (180, 0), (200, 0))
    map_builder.add_road((100, 0), (100, 100))
    map_builder.add_node((40, 0), highway="crossing", traffic_calming="table")
    map_builder.add_node((70, 0), railway="level_crossing")
    map_builder.add_node((100, 0), highway="stop", direction="backward")
    map_builder.add_node((180, 0), highway="traffic_signals", traffic_signals__direction="forward")
    map_builder.add_node((110, 60), highway="speed_camera", maxspeed="50")
    map_builder.add_node((500, 500), highway="speed_camera")
    map_builder.add_node((20, 5), highway="crossing")
    roads = map_builder.build_map()
    assert list_road_points(roads) == [
        ("crossing", 0, 40, None),
        ("traffic_calming", 0, 40, None),
        ("level_crossing", 0, 70, None),
        ("stop", 1, 0, "backward"),
        ("traffic_signals", 1, 80, "forward"),
        ("speed_camera", 2, 60, None),
    ]
    assert roads.road_points["at_link_end"].to_pylist() == [False] * 3 + [True, False, False]
    assert roads.road_points["detail"].drop_null().to_pylist() == ["table", "50"]
    assert roads.quality["road_points"]["dropped"] == {"not_on_a_road": 2}
