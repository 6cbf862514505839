import pytest
import shapely
from pyrosm import OSM

from drivescape import DrivescapeError
from drivescape.roads.pois.taxonomy import PoiSettings
from map_builder import make_rectangle


@pytest.fixture
def single_road(map_builder):
    map_builder.add_road((-500, 0), (1000, 0))
    return map_builder


def list_pois(roads):
    rows = roads.pois.to_pylist()
    return sorted((row["category"], row["name"] or "", row["object_count"]) for row in rows)


def test_nodes_ways_and_multipolygons_become_pois_when_category_matches(single_road):
    single_road.add_node((0, 10), amenity="cafe;bar", wikidata="Q1", phone="1")
    single_road.add_node((20, 10), amenity="bench")
    single_road.add_node((30, 10), shop="vacant")
    single_road.add_way(*make_rectangle(50, 10, 20, 10), amenity="police")
    outer_ways = (
        single_road.add_way((100, 10), (200, 10), (200, 60)),
        single_road.add_way((200, 60), (100, 60), (100, 10)),
    )
    members = [("way", way, "outer") for way in outer_ways] + [
        ("way", single_road.add_way(*make_rectangle(120, 20, 10, 10)), "inner")
    ]
    single_road.add_relation(*members, type="multipolygon", tourism="museum")
    roads = single_road.build_map()
    pois = roads.pois.to_pandas()
    assert pois.category.tolist() == ["cafe", "police", "museum"]
    assert pois.osm_type.tolist() == ["node", "way", "relation"]
    assert pois.area_m2.tolist() == pytest.approx([0, 200, 4900], rel=2e-3)
    assert dict(pois.tags[0]) == {"amenity": "cafe;bar", "wikidata": "Q1"}
    dropped = roads.quality["pois"]["dropped"]
    assert (dropped["not_in_taxonomy"], dropped["closed_or_disused"]) == (1, 1)


def test_area_is_dropped_and_counted_when_outline_is_incomplete(single_road):
    single_road.add_way(*make_rectangle(50, 10, 20, 10), amenity="police")
    single_road.missing = {(70, 20)}
    outer_way = single_road.add_way((100, 10), (200, 10), (200, 60))
    single_road.add_relation(
        ("way", outer_way, "outer"), ("way", 99, "outer"), type="multipolygon", shop="mall"
    )
    roads = single_road.build_map()
    assert len(roads.pois) == 0
    assert roads.quality["pois"]["dropped"]["outline_incomplete"] == 2


def test_node_merges_with_outline_only_when_categories_match(single_road):
    single_road.add_way(*make_rectangle(0, 10, 30, 30), amenity="fuel")
    single_road.add_node((10, 20), amenity="fuel", name="Aral")
    single_road.add_way(*make_rectangle(100, 10, 100, 100), shop="mall", name="Arcade")
    single_road.add_node((110, 20), shop="clothes", name="One")
    single_road.add_node((112, 20), shop="clothes", name="Two")
    single_road.add_node((114, 20), shop="clothes", name="TWO")
    single_road.add_node((116, 20), shop="clothes")
    single_road.add_node((500, 20), shop="clothes", name="One")
    roads = single_road.build_map()
    assert list_pois(roads) == [
        ("clothes_shop", "", 1),
        ("clothes_shop", "One", 1),
        ("clothes_shop", "One", 1),
        ("clothes_shop", "Two", 2),
        ("fuel", "Aral", 2),
        ("mall", "Arcade", 1),
    ]
    assert roads.pois["area_m2"][0].as_py() == pytest.approx(900, rel=2e-3)


def test_station_building_and_entrances_merge_into_one_poi(single_road):
    single_road.add_node((0, 60), railway="station", name="München Hauptbahnhof")
    single_road.add_node((40, 80), railway="station", station="subway", name="Hauptbahnhof")
    single_road.add_way(
        *make_rectangle(-30, 20, 60, 20), building="train_station", name="Empfangsgebäude"
    )
    single_road.add_node((100, 8), railway="subway_entrance", name="Bayerstraße")
    single_road.add_node((-90, 8), railway="subway_entrance")
    single_road.add_node((220, 60), railway="station", station="subway", name="Karlsplatz")
    roads = single_road.build_map()
    assert list_pois(roads) == [
        ("metro_station", "Karlsplatz", 1),
        ("rail_station", "München Hauptbahnhof", 5),
    ]
    station = roads.pois.to_pylist()[0]
    assert shapely.get_num_geometries(shapely.from_wkb(station["entrances"])) == 2
    assert station["distance_m"] == pytest.approx(8, abs=0.05)


def test_custom_taxonomy_replaces_built_in_categories(single_road, tmp_path):
    single_road.add_node((0, 10), amenity="bench", backrest="yes")
    single_road.add_node((50, 10), amenity="bench")
    single_road.add_node((90, 10), shop="bakery")
    path = tmp_path / "taxonomy.yaml"
    path.write_text("categories:\n  backed_bench: {rules: [amenity=bench backrest=*]}\n")
    assert list_pois(single_road.build_map(settings=PoiSettings(taxonomy=path))) == [
        ("backed_bench", "", 1)
    ]
    path.write_text("categories:\n  backed_bench: {rules: [bench]}\n")
    with pytest.raises(DrivescapeError, match=r"backed_bench.*'bench' is not of the form"):
        single_road.build_map(settings=PoiSettings(taxonomy=path))


@pytest.mark.filterwarnings("ignore:::pyrosm")
def test_pois_match_pyrosm(helsinki, helsinki_extract):
    tags_by_category = {
        "restaurant": ("amenity", "restaurant"),
        "clothes_shop": ("shop", "clothes boutique baby_goods"),
        "museum": ("tourism", "museum"),
        "pharmacy": ("amenity", "pharmacy"),
    }
    pois = helsinki.pois.to_pandas()
    for category, (key, value) in tags_by_category.items():
        expected = (
            OSM(str(helsinki_extract)).get_pois({key: value.split()}).set_index(["osm_type", "id"])
        )
        actual = pois[pois.category == category].set_index(["osm_type", "osm_id"])
        common_ids = actual.index.intersection(expected.index)
        # Drivescape also reads lists such as "clothes;shoes", and merges duplicates.
        assert len(common_ids) >= 0.97 * len(actual) > 0
        assert actual.object_count.sum() >= 0.97 * len(expected)
        distances = shapely.distance(
            shapely.from_wkb(actual.geometry[common_ids]), expected.geometry[common_ids].array
        )
        assert distances.max() < 1e-6


def test_coincident_objects_merge_by_name(map_builder):
    map_builder.add_road((0, 0), (100, 0))
    for number in range(300):
        map_builder.add_node((50, 10, number), shop="bakery", name=f"Stall {number % 100:03}")
    assert map_builder.build_map().pois["object_count"].to_pylist() == [3] * 100
