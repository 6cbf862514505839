import pytest
from numba import typeof

from drivescape import RoadMap, RoadZones
from drivescape.roads import road_map
from drivescape.zones.features import poi_index


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(poi_index, "_MIN_CACHED_POIS", 1)
    monkeypatch.setattr(road_map, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache"


def compute_zone_table(map_directory):
    return RoadZones(RoadMap.load(map_directory)).table()


def test_cached_index_gives_same_zones_without_rebuilding(helsinki, tmp_path, monkeypatch):
    expected = RoadZones(helsinki).table()
    helsinki.save(tmp_path / "map")
    assert compute_zone_table(tmp_path / "map").equals(expected)
    monkeypatch.setattr(poi_index, "build_poi_index", None)
    assert compute_zone_table(tmp_path / "map").equals(expected)


def test_rebuilt_map_replaces_cache_entry(map_builder, tmp_path, cache_directory):
    map_builder.add_road((0, 0), (100, 0))
    for amenity, is_zone in (("fuel", True), ("cafe", False)):
        map_builder.add_node((50, 10), amenity=amenity)
        map_builder.build_map().save(tmp_path / "map")
        assert compute_zone_table(tmp_path / "map")["motor_service_area"][0].as_py() is is_zone
    assert len(list(cache_directory.glob("places/*"))) == 1


def test_zones_are_unchanged_when_cache_is_corrupt_or_unwritable(
    helsinki, tmp_path, cache_directory
):
    helsinki.save(tmp_path / "map")
    cache_directory.write_text("not a directory")
    expected = compute_zone_table(tmp_path / "map")
    cache_directory.unlink()
    compute_zone_table(tmp_path / "map")
    edges_path = next(cache_directory.rglob("*.edges.*"))
    edges_path.write_bytes(edges_path.read_bytes()[:1000])
    assert compute_zone_table(tmp_path / "map").equals(expected)
    assert edges_path.stat().st_size > 1000


def test_cached_arrays_have_same_numba_type_as_built_arrays(helsinki, tmp_path):
    helsinki.save(tmp_path / "map")
    stored_map = RoadMap.load(tmp_path / "map")
    built_arrays, cached_arrays = (poi_index.load_poi_index(stored_map).arrays for _ in range(2))
    assert typeof(cached_arrays) == typeof(built_arrays)
    assert typeof(stored_map.graph) == typeof(helsinki.graph)
