import json
import shutil

import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest

from drivescape import DrivescapeError, RoadMap
from drivescape.roads.road_map import resolve_map
from drivescape.storage import checksums


def test_save_and_load_preserve_tables_arrays_and_crs(helsinki, tmp_path):
    helsinki.save(tmp_path)
    roads = RoadMap.load(tmp_path)
    for name in ("nodes", "links", "restrictions", "pois"):
        assert getattr(roads, name).to_pylist() == getattr(helsinki, name).to_pylist()
    assert isinstance(roads.graph.arcs.base, np.memmap)
    np.testing.assert_array_equal(roads.graph.turns, helsinki.graph.turns)
    assert geopandas.read_parquet(tmp_path / "pois.parquet").crs.equals("OGC:CRS84")


def test_load_rebuilds_arrays_when_table_was_edited(map_builder, tmp_path):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.build_map().save(tmp_path / "map")
    path = tmp_path / "map" / "links.parquet"
    links = pq.read_table(path)
    index = links.schema.get_field_index("backward_allowed")
    pq.write_table(links.set_column(index, "backward_allowed", [[False]]), path)
    assert RoadMap.load(tmp_path / "map").graph.arcs["wrong_way"].tolist() == [False, True]


def test_load_rejects_missing_manifest_and_newer_format(helsinki, tmp_path):
    with pytest.raises(DrivescapeError, match="drivescape build"):
        RoadMap.load(tmp_path)
    helsinki.save(tmp_path)
    (tmp_path / "map.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(DrivescapeError, match="format 99"):
        RoadMap.load(tmp_path)


def test_pois_command_after_build_without_pois_equals_full_build(
    cli, helsinki, helsinki_extract, tmp_path
):
    assert cli("build", helsinki_extract, "--no-pois", "--out", tmp_path).code == 0
    assert not RoadMap.load(tmp_path).has_pois
    assert cli("pois", helsinki_extract, "--map", tmp_path, "--out", tmp_path).code == 0
    roads = RoadMap.load(tmp_path)
    assert roads.pois.to_pylist() == helsinki.pois.to_pylist()
    assert roads.quality == helsinki.quality


@pytest.fixture
def map_directory(helsinki, tmp_path):
    helsinki.save(tmp_path / "map")
    return tmp_path / "map"


def corrupt_file(path):
    """Overwrite 4 KiB in the middle of the file at `path` with zeros."""
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


@pytest.mark.parametrize("name", ["turns.npy", "vertices.npy", "links.arrow"])
@pytest.mark.parametrize("use_checksum_cache", [False, True])
def test_load_rebuilds_damaged_cache_file(
    map_directory, name, use_checksum_cache, monkeypatch, tmp_path
):
    if use_checksum_cache:
        monkeypatch.setattr(checksums, "user_cache_path", lambda _: tmp_path / "cache")
        monkeypatch.setattr(checksums, "_MIN_DISK_CACHED_BYTES", 0)
        monkeypatch.setattr(checksums, "_TIMESTAMP_RESOLUTION_S", -1)
    original = RoadMap.load(map_directory)
    expected_links = original.links.to_pylist()
    expected_arrays = [array.copy() for array in original.graph]
    corrupt_file(map_directory / "arrays" / name)
    roads = RoadMap.load(map_directory)
    assert roads.links.to_pylist() == expected_links
    for actual, expected in zip(roads.graph, expected_arrays, strict=True):
        assert (actual == expected).all()


def test_load_rejects_damaged_table(map_directory):
    corrupt_file(map_directory / "links.parquet")
    with pytest.raises(DrivescapeError, match=r"links\.parquet is damaged"):
        RoadMap.load(map_directory)


@pytest.mark.parametrize("name", ["links", "nodes"])
@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(0, -1)])
def test_load_rejects_sorted_or_filtered_links_and_nodes(map_directory, name, rows):
    pq.write_table(
        pq.read_table(map_directory / f"{name}.parquet")[rows], map_directory / f"{name}.parquet"
    )
    with pytest.raises(DrivescapeError, match=f"{name}.parquet was sorted or filtered"):
        RoadMap.load(map_directory)


@pytest.mark.parametrize("name", ["pois", "road_points", "restrictions", "conditional_limits"])
def test_load_rejects_table_from_another_map(map_directory, map_builder, name):
    map_builder.add_road((0, 0), (100, 0), maxspeed__conditional="30 @ wet")
    map_builder.add_road((100, 0), (200, 0))
    map_builder.add_restriction(1, (100, 0), 2, restriction="no_entry")
    map_builder.add_node((100, 0), highway="stop")
    map_builder.add_node((50, 10), shop="bakery")
    map_builder.build_map().save(map_builder.directory / "other")
    shutil.copy(map_builder.directory / "other" / f"{name}.parquet", map_directory)
    with pytest.raises(DrivescapeError, match=f"{name}.parquet is inconsistent with"):
        RoadMap.load(map_directory)


def test_load_accepts_filtered_poi_table(map_directory):
    pq.write_table(
        pq.read_table(map_directory / "pois.parquet")[::2], map_directory / "pois.parquet"
    )
    assert (
        len(RoadMap.load(map_directory).pois)
        == pq.read_metadata(map_directory / "pois.parquet").num_rows
    )


def test_format_1_map_loads_with_null_columns_and_retains_its_version(repository_root, tmp_path):
    directory = shutil.copytree(repository_root / "tests/stored/format-1/map", tmp_path / "old")
    RoadMap.load(directory).save(tmp_path / "saved")
    assert json.loads((directory / "map.json").read_text())["format_version"] == 1
    for roads in map(RoadMap.load, [directory, tmp_path / "saved"]):
        assert roads.links["speed_limit_source"].null_count == len(roads.links)
        link_ids = np.arange(len(roads.links))
        limits = roads.speed_limits.along(link_ids, np.full(len(link_ids), True))
        np.testing.assert_equal(limits.kmh, roads.links["speed_limit_forward_kmh"].to_numpy())
        with pytest.raises(DrivescapeError, match="drivescape build"):
            _ = roads.road_points


def test_derived_cache_retains_recently_used_entry(street_builder):
    roads = street_builder.build_map()
    expected = roads.get_derived("frequent", object)
    for key in range(50):
        roads.get_derived(key, object)
        assert roads.get_derived("frequent", object) is expected


class CustomPath:
    """An `os.PathLike` that is not a `pathlib.Path`."""

    def __init__(self, path):
        self._path = path

    def __fspath__(self):
        return str(self._path)


def test_path_arguments_accept_any_path_like(high_street, tmp_path):
    files = {
        "profile": ("van.yaml", "like: truck\nheight_m: 2.8"),
        "speed_limits": ("limits.yaml", "DE: {hgv: {rural: 45, urban: 45}}"),
        "places": ("places.csv", "lat,lon,category\n48.0001,9.001,cafe\n"),
    }
    for file_name, content in files.values():
        (tmp_path / file_name).write_text(content)
    paths = {keyword: CustomPath(tmp_path / name) for keyword, (name, _) in files.items()}
    RoadMap.from_osm(CustomPath(high_street.write_extract()), **paths).save(
        directory=CustomPath(tmp_path / "map")
    )
    roads = RoadMap.load(CustomPath(tmp_path / "map"))
    assert roads.quality["profile"]["height_m"] == 2.8
    assert roads.speed_limits.at(0, True).kmh == 45
    assert roads.pois["category"].to_pylist() == ["fuel", "police", "cafe"]


def test_repr_shows_row_counts(high_street):
    roads = high_street.build_map()
    assert repr(roads) == "<RoadMap links: 2 rows, nodes: 3 rows, pois: 2 rows>"
    assert repr(roads.without_pois()) == "<RoadMap links: 2 rows, nodes: 3 rows>"


def test_resolve_map_returns_road_map_unchanged(helsinki):
    assert resolve_map(helsinki) is helsinki


@pytest.mark.parametrize("path_type", [str, CustomPath])
def test_resolve_map_loads_directory_or_builds_osm_file(high_street, tmp_path, path_type):
    expected = high_street.build_map()
    expected.save(tmp_path / "map")
    for path in (tmp_path / "map", high_street.write_extract()):
        roads = resolve_map(path_type(path))
        assert (roads.id, roads.poi_id) == (expected.id, expected.poi_id)


def test_resolve_map_skips_pois_of_osm_file_when_pois_is_false(high_street):
    assert not resolve_map(high_street.write_extract(), pois=False).has_pois


def test_resolve_map_rejects_missing_path_and_other_types(tmp_path):
    with pytest.raises(DrivescapeError, match="absent does not exist"):
        resolve_map(tmp_path / "absent")
    with pytest.raises(DrivescapeError, match=r"roads must be a RoadMap, got int.*path of a map"):
        resolve_map(1)
