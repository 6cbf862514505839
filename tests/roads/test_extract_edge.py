import pickle
import shutil

import numpy as np
import pytest

from drivescape import RoadMap, RoadZones
from drivescape.roads.extract_edge import ExtractEdge
from drivescape.zones.road_zones import LinkSegments

GRID_M = range(0, 2001, 200)
WEST, CENTRE, EAST = (100, 1000), (1000, 1000), (1900, 1000)


@pytest.fixture
def town(map_builder):
    """A builder with a street grid of 2 km by 2 km, with a way for each block."""
    for offset in GRID_M:
        for start in GRID_M[:-1]:
            map_builder.add_road((start, offset), (start + 200, offset))
            map_builder.add_road((offset, start), (offset, start + 200))
    return map_builder


def add_eastern_roads(town, **tags):
    for y in GRID_M[::2]:
        town.add_road((2000, y), (2050, y), (5000, y), **tags)


def list_near_edge(town, roads, *points):
    lonlat = np.column_stack(town.projection(*np.transpose(points), inverse=True))
    return ExtractEdge(roads).is_near(roads.projection.to_xy(lonlat), 250).tolist()


def test_island_with_ferry_and_piers_has_no_edge(town):
    add_eastern_roads(town)
    town.add_road((0, 1000), (-50, 1000), highway="primary")
    town.add_way((-50, 1000), (-9000, 1000), (-9900, 1000), route="ferry", motorcar="yes")
    town.missing.add((-9900, 1000))
    assert list_near_edge(town, town.build_map(), WEST, CENTRE, EAST) == [False] * 3


def test_missing_nodes_cut_only_their_side(town):
    add_eastern_roads(town)
    town.missing.update((5000, y) for y in GRID_M)
    assert list_near_edge(town, town.build_map(), WEST, CENTRE, EAST) == [False, False, True]


def test_complete_ways_are_beyond_the_edge(town):
    add_eastern_roads(town, highway="tertiary")
    points = (WEST, (1700, 1000), EAST, (4000, 1000))
    assert list_near_edge(town, town.build_map(), *points) == [False, False, True, True]


@pytest.mark.parametrize(("road_class", "expected"), [("tertiary", None), ("trunk", True)])
def test_single_exit_is_a_cut_only_on_a_major_road(town, road_class, expected):
    town.add_road((2000, 1000), (2600, 1000), highway=road_class)
    assert list_near_edge(town, town.build_map(), EAST, (1900, 200)) == [expected, False]


@pytest.mark.parametrize(
    ("box_m", "expected"),
    [
        ((-100, -500, 2100, 2500), True),
        ((-9000, -9000, 9000, 9000), False),
        ((500, 500, 1200, 1200), False),
        ((50_000, 0, 60_000, 2000), False),
    ],
)
def test_header_box_is_used_only_where_roads_confirm_it(town, box_m, expected):
    add_eastern_roads(town)
    (west, east), (south, north) = town.projection(box_m[::2], box_m[1::2], inverse=True)
    bounds = f'<bounds minlon="{west:f}" minlat="{south:f}" maxlon="{east:f}" maxlat="{north:f}"/>'
    path = town.write_extract()
    path.write_text(path.read_text().replace("\n", bounds, 1))
    roads = RoadMap.from_osm(path)
    assert list_near_edge(town, roads, WEST, CENTRE, EAST) == [False, False, expected]


@pytest.mark.parametrize("version", [1, 2])
def test_edge_of_small_stored_map_is_unknown(repository_root, tmp_path, version):
    stored_map = repository_root / f"tests/stored/format-{version}/map"
    roads = RoadMap.load(shutil.copytree(stored_map, tmp_path / "map"))
    assert set(RoadZones(roads).table()["near_edge"].to_pylist()) == {None}


def test_zones_report_segments_near_the_edge(cli, town, tmp_path):
    add_eastern_roads(town, highway="tertiary")
    zones = RoadZones(town.build_map())
    table = zones.table()
    lines = town.project_to_metres(table["geometry"].to_numpy())
    east_m = np.array([line.bounds[2] for line in lines])
    near_edge = np.asarray(table["near_edge"])
    assert near_edge[east_m > 1760].all()
    assert not near_edge[east_m < 1740].any()

    segments = zones.pieces()
    assert segments.near_edge.tolist() == near_edge.tolist()
    assert pickle.loads(pickle.dumps(segments)).near_edge.tolist() == near_edge.tolist()
    assert len(segments) == 5
    assert set(LinkSegments(*segments).near_edge.tolist()) == {None}

    length_km = (segments.end_m - segments.start_m)[near_edge].sum() / 1000
    output = cli("zones", "--map", town.write_extract(), "--out", tmp_path / "zones.csv").out
    assert f"Near the extract's edge: {length_km:.1f} km\n" in output
