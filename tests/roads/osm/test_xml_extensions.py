"""Reading files from editors and Overpass, and merged extracts with several object versions."""

import gzip

import osmium
import pytest

from drivescape import DrivescapeError, RoadMap

NODES_XML = "".join(
    f'<node id="{index}" version="1" lat="48" lon="9.00{index}"/>' for index in (1, 2, 3)
)
STREET_TAG = '<tag k="highway" v="residential"/>'
SHOP_TAG = '<tag k="shop" v="bakery"/>'


def format_way(way_id, attributes="", tags=STREET_TAG):
    return (
        f'<way id="{way_id}" {attributes}><nd ref="{way_id}"/><nd ref="{way_id + 1}"/>{tags}</way>'
    )


def format_node(attributes, tags=SHOP_TAG):
    return f'<node id="9" lat="48.0001" lon="9.001" {attributes}>{tags}</node>'


@pytest.fixture
def map_factory(tmp_path):
    def build_map(*objects):
        path = tmp_path / "map.osm.gz"
        path.write_bytes(gzip.compress(f'<osm version="0.6">{"".join(objects)}</osm>'.encode()))
        return RoadMap.from_osm(path)

    return build_map


@pytest.mark.parametrize("deletion_attribute", ["action='delete'", 'visible="false"'])
def test_deleted_objects_are_excluded(map_factory, deletion_attribute):
    roads = map_factory(
        NODES_XML,
        format_node(deletion_attribute),
        format_way(1, "action='modify'"),
        format_way(2, deletion_attribute),
    )
    assert (roads.links["way_id"].to_pylist(), len(roads.pois)) == ([1], 0)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("as_pbf", [False, True])
def test_highest_version_is_used_regardless_of_file_order(map_factory, step, as_pbf, tmp_path):
    moved_node = '<node id="1" version="2" lat="48" lon="9"/>'
    shop_versions = [format_node('version="1"'), format_node('version="2"', "")]
    way_versions = [
        format_way(2, 'version="9"'),
        format_way(2, 'version="10"', '<tag k="highway" v="path"/>'),
    ]
    roads = map_factory(
        *[NODES_XML, moved_node, *shop_versions, format_way(1), *way_versions][::step]
    )
    if as_pbf:
        with osmium.SimpleWriter(tmp_path / "map.pbf") as writer:
            osmium.apply(tmp_path / "map.osm.gz", writer)
        roads = RoadMap.from_osm(tmp_path / "map.pbf")
    assert roads.links["length_m"].to_pylist() == [pytest.approx(149, abs=1)]
    assert not len(roads.pois)


def test_untagged_overpass_duplicate_does_not_replace_tagged_object(map_factory):
    assert (
        len(map_factory(format_node(""), format_way(1), NODES_XML, format_node("", "")).pois) == 1
    )


def test_node_positions_are_read_from_ways(map_factory):
    nodes = '<nd ref="1" lat="48" lon="9"/><nd ref="2" lat="48" lon="9.01"/>'
    roads = map_factory(f'<way id="1">{nodes}{STREET_TAG}</way>')
    assert roads.links["length_m"].to_pylist() == [pytest.approx(746, abs=1)]


def test_unsupported_overpass_elements_are_ignored(map_factory):
    centre = '<center lat="48" lon="9"/><bounds minlat="1" minlon="1" maxlat="2" maxlon="2"/>'
    member = '<member type="way" ref="1" role=""><nd lat="48" lon="9"/></member>'
    route = f'<relation id="1">{centre}{member}<tag k="type" v="route"/></relation>'
    header = '<note>From OSM</note><meta osm_base="2024-01-01T00:00:00Z"/>'
    assert (
        len(map_factory(header, NODES_XML, format_way(1, tags=centre + STREET_TAG), route).links)
        == 1
    )


def test_incomplete_overpass_response_raises_error(map_factory):
    with pytest.raises(DrivescapeError, match=r"incomplete.*out of memory"):
        map_factory(
            NODES_XML, format_way(1), "<remark> runtime error: Query ran out of memory. </remark>"
        )
