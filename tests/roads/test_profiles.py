import pytest

from drivescape import DrivescapeError, RoadMap, match
from drivescape.horizon.probable_path import PathFinder
from drivescape.roads.profiles import Profile
from map_builder import sample_line


@pytest.mark.parametrize("is_node_limit", [False, True])
def test_horizon_avoids_link_when_vehicle_exceeds_height_limit(map_builder, is_node_limit):
    map_builder.add_road((0, 0), (100, 0), hgv="no")
    map_builder.add_road(
        (100, 0), (150, 0), (200, 0), **{} if is_node_limit else {"maxheight": "3.5"}
    )
    map_builder.add_node((150, 0), **{"maxheight": "3.5"} if is_node_limit else {})
    map_builder.add_road((100, 0), (100, 100))
    for profile, next_link in [("car", 1), ("truck", 2), ({"like": "truck", "height_m": 3.4}, 1)]:
        roads = map_builder.build_map(profile=profile)
        assert roads.links["max_height_m"].to_pylist() == [None, 3.5, None]
        assert PathFinder(roads).find_probable_path(0, True, 500).path[1].link_id == next_link


@pytest.mark.parametrize(
    "lane_tags",
    [{"oneway:bus": "no"}, {"busway:left": "opposite_lane"}, {"lanes:psv:backward": "1"}],
)
def test_contraflow_bus_lane_is_not_wrong_way_for_bus_profile(map_builder, lane_tags):
    map_builder.add_road((0, 0), (500, 0), oneway="yes", **lane_tags)
    trace = map_builder.make_trace(sample_line((500, 0), (0, 0)))
    for profile, is_wrong_way in [("car", True), ("bus", False)]:
        traversals = match(trace, map_builder.build_map(profile=profile)).traversals
        assert traversals["wrong_way"].to_pylist() == [is_wrong_way]


def test_build_command_reads_profile_from_params_or_option(cli, map_builder, tmp_path):
    map_builder.add_road((0, 0), (100, 0), maxheight="3.5", lanes="2", lit="yes")
    (tmp_path / "params.yaml").write_text("pois:\nmap: {profile: truck, keep_tags: [lit, lanes]}")
    (tmp_path / "van.yaml").write_text("like: truck\nheight_m: 2,8 m\n")
    command = [
        "build",
        map_builder.write_extract(),
        "--params",
        tmp_path / "params.yaml",
        "--out",
        tmp_path / "m",
    ]
    for options, access in [([], "no"), (["--profile", tmp_path / "van.yaml"], "public")]:
        assert cli(*command, *options).code == 0
        link = RoadMap.load(tmp_path / "m").links.to_pylist()[0]
        assert (link["access"], link["lit"], link["osm_lanes"]) == (access, "yes", "2")
    rebuild = cli("build", tmp_path / "m", "--no-pois", "--profile", "bus", "--out", tmp_path / "n")
    assert "need the OSM file" in rebuild.err


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ("lorry", "bus, car, truck"),
        ({"like": "truck", "weight_t": 40_000}, "weight_t"),
        ({"like": "truck", "height": 4}, "no such setting"),
        ({"modes": ["lorry"]}, "hgv"),
    ],
)
def test_invalid_profile_raises_error_with_cause(profile, message):
    with pytest.raises(DrivescapeError, match=message):
        Profile.load(profile)
