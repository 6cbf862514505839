import networkx as nx
import numpy as np
import osmium
import osmnx
import pytest
import shapely

from drivescape import RoadMap
from drivescape.roads.profiles import Profile
from drivescape.roads.tag_rules import find_exclusion_reason
from map_builder import MapBuilder, make_rectangle


def list_link_lengths_m(roads):
    return [round(length) for length in roads.links["length_m"].to_pylist()]


def test_ways_are_split_at_junctions_and_links_inherit_attributes(map_builder):
    map_builder.add_road(
        (0, 0), (40, 0), (100, 0), (300, 0), name="Rue de l'Été, 5 = 100%", maxspeed="30"
    )
    map_builder.add_road((100, 0), (100, 50), highway="service", bridge="yes", oneway="-1")
    map_builder.add_way((40, 0), (40, 50), highway="footway")
    links = map_builder.build_map().links.to_pandas()
    assert links.length_m.round().tolist() == [100, 200, 50]
    assert links.way_id.tolist() == [1, 1, 2]
    assert links.name[0] == "Rue de l'Été, 5 = 100%"
    assert links.speed_limit_backward_kmh[1] == 30
    assert links.bridge.tolist() == [False, False, True]
    assert links.forward_allowed.tolist() == [True, True, False]


def test_parallel_ways_and_loops_become_separate_links(map_builder):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.add_road((0, 0), (0, 30), (100, 30), (100, 0))
    map_builder.add_road(*make_rectangle(100, 0, 20, -20))
    roads = map_builder.build_map()
    assert list_link_lengths_m(roads) == [100, 160, 80]
    assert roads.nodes["degree"].to_pylist() == [2, 4]


def test_way_is_split_without_bridging_when_nodes_are_missing(map_builder):
    map_builder.add_road((0, 0), (100, 0), (150, 80), (200, 0), (250, 0), (300, 80), (350, 0))
    map_builder.add_road((0, 500), (100, 500))
    map_builder.missing = {(150, 80), (300, 80), (0, 500)}
    roads = map_builder.build_map()
    assert list_link_lengths_m(roads) == [100, 50]
    assert roads.nodes["boundary"].to_pylist() == [False, True, True, True]
    quality = roads.quality["roads"]
    assert quality["ways_cut_at_missing_nodes"] == 1
    assert quality["dropped"]["missing_node_references"] == 3
    assert quality["dropped"]["ways_outside_extract"] == 1


def test_components_are_retained_and_ranked_by_length(map_builder):
    map_builder.add_road((0, 500), (10, 500), highway="motorway_link")
    map_builder.add_road((0, 0), (100, 0))
    assert map_builder.build_map().links["component"].to_pylist() == [1, 0]


def test_duplicate_points_are_removed_without_disconnecting_links(map_builder):
    map_builder.add_road((0, 0), (50, 0), (50, 0), (50, 0, "duplicate"), (100, 0))
    map_builder.add_road((100, 0), (100, 0, "duplicate"))
    map_builder.add_road((100, 0, "duplicate"), (200, 0))
    roads = map_builder.build_map()
    assert list_link_lengths_m(roads) == [100, 100]
    assert roads.links["to_node"][0] == roads.links["from_node"][1]
    assert shapely.get_num_points(shapely.from_wkb(roads.links["geometry"])).tolist() == [3, 2]
    assert roads.quality["roads"]["dropped"]["ways_without_length"] == 1


@pytest.mark.parametrize(("lon", "lat"), [(0, 0), (15, 78), (-70, -55), (179.999, -17), (0, 89.99)])
def test_link_lengths_are_geodesic_at_any_location(tmp_path, lon, lat):
    builder = MapBuilder(tmp_path, lon, lat)
    builder.add_road((0, 0), (3000, 0))
    builder.add_road((0, 0), (0, 3000))
    assert builder.build_map().links["length_m"].to_pylist() == pytest.approx(
        [3000, 3000], rel=1e-4
    )


def test_topology_matches_osmnx(helsinki_extract, tmp_path):
    # osmnx rejects clipped ways and reads only XML, so both read the complete roads from XML.
    path = tmp_path / "roads.osm"
    car = Profile.load("car")
    with osmium.BackReferenceWriter(path, helsinki_extract) as writer:
        for way in osmium.FileProcessor(helsinki_extract).with_locations():
            is_road = way.is_way() and find_exclusion_reason(dict(way.tags), car) is None
            # osmnx ignores vehicle-specific one-way rules.
            is_road = is_road and not any(
                ":motor_v" in tag.k or "vehicle:" in tag.k for tag in way.tags
            )
            if is_road and all(node.location.valid() for node in way.nodes):
                writer.add(way)
    actual = RoadMap.from_osm(path, pois=False).to_osmnx()
    expected = osmnx.graph_from_xml(path, simplify=False, retain_all=True)
    expected = osmnx.simplify_graph(expected, edge_attrs_differ=["osmid"])

    assert len(actual) > 900
    assert set(actual) == set(expected)
    assert sorted(actual.edges(data="osmid")) == sorted(expected.edges(data="osmid"))
    start = max(actual, key=lambda node: len(nx.descendants(actual, node)) if node % 50 == 0 else 0)
    actual_m = nx.shortest_path_length(actual, start, weight="length")
    expected_m = nx.shortest_path_length(expected, start, weight="length")
    # osmnx measures on a sphere, which underestimates lengths by 0.4% at this latitude.
    np.testing.assert_allclose(
        [actual_m[node] for node in expected_m], list(expected_m.values()), rtol=5e-3
    )


@pytest.mark.parametrize("edge_lon", ["180", "179.9999999"])
def test_nodes_are_merged_across_antimeridian(tmp_path, edge_lon):
    builder = MapBuilder(tmp_path, lon=180, lat=-17)
    builder.add_road((-900, 0), (-1, 0))
    builder.add_road((1, 0), (900, 0))
    path = builder.write_extract()
    text = path.read_text()
    path.write_text(text.replace("179.9999906", edge_lon))
    assert path.read_text() != text
    roads = RoadMap.from_osm(path)
    assert roads.nodes["degree"].to_pylist() == [1, 2, 1]
    assert roads.links["length_m"].to_pylist() == pytest.approx([900, 900], abs=0.1)


def test_way_is_split_when_it_exceeds_max_link_segments(map_builder):
    map_builder.add_road(*[(x, x % 2) for x in range(5001)])
    assert np.diff(map_builder.build_map().graph.vertex_starts).tolist() == [2001, 2001, 1001]
