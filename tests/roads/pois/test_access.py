import pytest

from drivescape import RoadMap
from drivescape.roads.pois.taxonomy import PoiSettings
from map_builder import make_rectangle


def get_access_by_name(roads):
    """Return the way id and the access rule of each POI, by POI name."""
    way_ids = roads.links["way_id"].to_pylist()
    return {
        poi["name"]: (way_ids[poi["link_id"]], poi["access_rule"]) for poi in roads.pois.to_pylist()
    }


@pytest.fixture
def parallel_streets(map_builder):
    map_builder.add_road((0, 0), (300, 0), (600, 0), name="Hauptstraße")
    map_builder.add_road((0, 100), (600, 100), name="Back Lane")
    return map_builder


def test_address_takes_precedence_over_nearest_street(parallel_streets):
    parallel_streets.add_node((100, 70), shop="bakery", name="addressed", addr__street="Haupt-Str.")
    parallel_streets.add_node((200, 70), shop="bakery", name="unaddressed")
    parallel_streets.add_node((400, 70), shop="bakery", name="elsewhere", addr__street="Far Road")
    roads = parallel_streets.build_map()
    assert get_access_by_name(roads) == {
        "addressed": (1, "address"),
        "unaddressed": (2, "nearest"),
        "elsewhere": (2, "nearest"),
    }
    poi = roads.pois.to_pylist()[0]
    assert (poi["offset_m"], poi["distance_m"]) == pytest.approx((100, 70), abs=0.05)
    geometric_roads = parallel_streets.build_map(settings=PoiSettings(use_addresses=False))
    assert get_access_by_name(geometric_roads)["addressed"] == (2, "nearest")


@pytest.mark.parametrize(
    "tags",
    [
        {"tunnel": "yes"},
        {"highway": "motorway"},
        {"highway": "motorway_link"},
        {"highway": "trunk", "motorroad": "yes"},
    ],
)
def test_tunnel_or_motor_road_is_not_selected_as_access_link(parallel_streets, tags):
    parallel_streets.add_road((0, 40), (600, 40), name="Ring", **tags)
    parallel_streets.add_node((100, 41), shop="bakery", name="shop", addr__street="Ring")
    assert get_access_by_name(parallel_streets.build_map()) == {"shop": (1, "nearest")}


def test_entrance_takes_precedence_over_outline(parallel_streets):
    parallel_streets.add_way(
        (50, 10), (90, 10), (90, 80), (70, 80), (50, 80), (50, 10), shop="mall", name="a"
    )
    parallel_streets.add_node((70, 80), entrance="main")
    parallel_streets.add_node((90, 10), entrance="service")
    parallel_streets.add_way(*make_rectangle(150, 10, 40, 70), shop="mall", name="b")
    assert get_access_by_name(parallel_streets.build_map()) == {
        "a": (2, "nearest"),
        "b": (1, "nearest"),
    }


def test_service_road_exit_is_selected_as_access_link(parallel_streets):
    driveway = parallel_streets.add_road((300, 0), (300, 60), highway="service")
    aisle = parallel_streets.add_road(
        (300, 60), (400, 60), highway="service", service="parking_aisle"
    )
    parallel_streets.add_node((390, 65), shop="supermarket", name="store")
    roads = parallel_streets.build_map()
    poi = roads.pois.to_pylist()[0]
    assert get_access_by_name(roads) == {"store": (1, "service_road")}
    assert roads.links["way_id"][poi["entry_link_id"]].as_py() == aisle != driveway
    assert poi["distance_m"] == pytest.approx((90**2 + 65**2) ** 0.5, abs=0.05)


def test_service_area_is_accessed_from_motorway_when_other_exit_is_private(parallel_streets):
    motorway = parallel_streets.add_road((-400, -150), (0, -150), (600, -150), highway="motorway")
    parallel_streets.add_road((0, -150), (200, -100), highway="motorway_link", oneway="yes")
    parallel_streets.add_road((200, -100), (300, -60), highway="service")
    parallel_streets.add_road((300, -60), (300, 0), highway="service", access="private")
    parallel_streets.add_node((280, -60), amenity="fuel", name="pumps", addr__street="Hauptstraße")
    assert get_access_by_name(parallel_streets.build_map()) == {"pumps": (motorway, "service_road")}


def test_access_rule_is_remote_when_poi_is_far_from_roads(parallel_streets):
    parallel_streets.add_node((300, 2000), tourism="alpine_hut", name="hut")
    assert get_access_by_name(parallel_streets.build_map()) == {"hut": (2, "remote")}


def test_each_helsinki_poi_has_one_access_link_outside_tunnels(helsinki):
    pois = helsinki.pois.to_pandas()
    links = helsinki.links.to_pandas()
    assert not pois.duplicated(["osm_type", "osm_id"]).any()
    assert not links.tunnel[pois.link_id].any()
    assert (pois.offset_m <= links.length_m[pois.link_id].to_numpy()).all()


def test_schoenbuch_service_area_is_accessed_from_a81(shared_directory):
    roads = RoadMap.from_osm(shared_directory / "data" / "osm" / "herrenberg-region.osm.pbf")
    pois = roads.pois.to_pandas()
    links = roads.links.to_pandas()
    site = pois[pois.name.str.contains("Rasthof Schönbuch|Raststätte Schönbuch", case=False)]
    assert len(site) == 3
    assert set(links.ref[site.link_id]) == {"A 81"}
    assert set(links.road_class[site.link_id]) == {"motorway"}
