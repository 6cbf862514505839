import bz2
import gzip
import re
import shutil
import subprocess
import sys
from pathlib import Path

import osmium
import pytest

from drivescape import DrivescapeError, RoadMap
from drivescape.roads.build import arrays
from drivescape.roads.osm import opl, read
from drivescape.roads.osm.read import OsmSelection, read_osm
from drivescape.storage.spatial import wkb
from map_builder import make_rectangle


@pytest.fixture
def town_extract(map_builder):
    map_builder.add_road((0, 0), (100, 0), (200, 0), name="Główna")
    map_builder.add_road((100, 0), (100, 100))
    map_builder.add_way(*make_rectangle(20, 10, 20, 20), shop="bakery")
    return map_builder.write_extract()


def convert_format(source, target, options):
    with osmium.SimpleWriter(osmium.io.File(target, options)) as writer:
        for item in osmium.FileProcessor(source).with_locations():
            if "locations_on_ways" not in options or not item.is_node():
                writer.add(item)


def reverse_lines(source, target):
    head, *objects, tail = source.read_text("utf-8").splitlines()
    target.write_text("\n".join([head, *objects[::-1], tail]), "utf-8")


def repeat_lines(source, target):
    head, *objects, tail = source.read_text("utf-8").splitlines()
    target.write_text("\n".join([head, *objects, *objects, tail]), "utf-8")


@pytest.mark.parametrize(
    ("name", "write_variant"),
    [
        ("a.osm.gz", lambda source, target: target.write_bytes(gzip.compress(source.read_bytes()))),
        ("a.xml.bz2", lambda source, target: target.write_bytes(bz2.compress(source.read_bytes()))),
        ("A.PBF", lambda source, target: convert_format(source, target, "pbf")),
        (
            "located.osm.pbf",
            lambda source, target: convert_format(source, target, "pbf,locations_on_ways=true"),
        ),
        ("unsorted.osm", reverse_lines),
        ("merged.osm", repeat_lines),
    ],
)
def test_map_is_independent_of_file_format_and_object_order(town_extract, name, write_variant):
    write_variant(town_extract, town_extract.with_name(name))
    expected = RoadMap.from_osm(town_extract)
    roads = RoadMap.from_osm(town_extract.with_name(name))
    assert (len(roads.links), len(roads.pois)) == (3, 1)
    assert roads.links.equals(expected.links)
    assert roads.pois.equals(expected.pois)


def test_objects_with_negative_ids_are_read(town_extract):
    expected = RoadMap.from_osm(town_extract)
    town_extract.write_text(
        re.sub(r'(id|ref)="', r'\1="-', town_extract.read_text("utf-8")), "utf-8"
    )
    roads = RoadMap.from_osm(town_extract)
    assert sorted(roads.links["length_m"].to_pylist()) == sorted(
        expected.links["length_m"].to_pylist()
    )
    assert roads.pois["osm_id"].to_pylist() == [-3]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("truncated.osm", b'<osm version="0.6"><node id="1"', "XML parsing error"),
        ("page.osm.pbf", b"<html>Not found</html>", "PBF error"),
        ("empty.osm.pbf", b"", "Cannot read"),
        ("no-roads.osm", b'<osm version="0.6"/>', "no road for cars"),
        ("roads.shp", b"", "unsupported suffix"),
        ("old.osh", b"", "history"),
    ],
)
def test_build_reports_invalid_extract_and_writes_no_output(cli, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    outcome = cli("build", tmp_path / name, "--out", tmp_path / "map")
    assert outcome.code == 2
    assert message in outcome.err
    assert not (tmp_path / "map").exists()


def test_extract_is_rejected_when_it_exceeds_size_limit(tmp_path):
    with (tmp_path / "planet.osm.pbf").open("wb") as file:
        file.truncate(int(read.MAX_PBF_BYTES) + 1)
    with pytest.raises(DrivescapeError, match=r"limit is 5 GB.*osmium extract"):
        RoadMap.from_osm(tmp_path / "planet.osm.pbf")


def test_error_names_tmpdir_when_free_space_is_insufficient(town_extract, monkeypatch):
    usage = shutil.disk_usage(town_extract)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DrivescapeError, match="set TMPDIR"):
        RoadMap.from_osm(town_extract)


@pytest.mark.parametrize("max_file_mb", [1, 20])
def test_write_failure_is_reported_as_temporary_file_error(tmp_path, max_file_mb):
    resource = pytest.importorskip("resource")
    nodes = "".join(
        f'<node id="{index}" lat="1" lon="1"><tag k="note" v="{" " * 250}"/></node>'
        for index in range(1, 40_000)
    )
    (tmp_path / "notes.osm").write_text(f'<osm version="0.6">{nodes}</osm>')
    process = subprocess.run(
        [
            sys.executable,
            "-m",
            "drivescape",
            "build",
            tmp_path / "notes.osm",
            "--out",
            tmp_path / "m",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_mb << 20,) * 2),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 2
    assert "Cannot write temporary files" in process.stderr


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="open files cannot be listed")
def test_read_osm_leaks_no_file_descriptor(town_extract):
    read_osm(town_extract, OsmSelection(keys=frozenset({"shop"})))
    open_descriptors = set(Path("/dev/fd").iterdir())
    read_osm(town_extract, OsmSelection(keys=frozenset({"shop"})))
    assert set(Path("/dev/fd").iterdir()) <= open_descriptors


def test_map_is_independent_of_batch_sizes(helsinki, helsinki_extract, monkeypatch):
    monkeypatch.setattr(opl, "_BLOCK_BYTES", 200_000)
    monkeypatch.setattr(opl, "_WAYS_PER_BATCH", 97)
    monkeypatch.setattr(wkb, "_BATCH_LINES", 97)
    monkeypatch.setattr(arrays, "_LINKS_PER_BATCH", 97)
    roads = RoadMap.from_osm(helsinki_extract)
    assert roads.links.equals(helsinki.links)
    assert roads.pois["link_id"].equals(helsinki.pois["link_id"])
    graph = roads.graph
    expected = helsinki.graph
    assert graph.vertices["offset_m"] == pytest.approx(expected.vertices["offset_m"])
    assert graph.turns["cosine"] == pytest.approx(expected.turns["cosine"], abs=1e-6)
    for name in ("arcs", "vertex_starts", "bucket_starts", "bucket_links"):
        assert (getattr(graph, name) == getattr(expected, name)).all()
    exact_fields = ["to_arc", "banned", "barrier"]
    assert (graph.turns[exact_fields] == expected.turns[exact_fields]).all()


def test_read_osm_returns_only_selected_keys_and_tags(map_builder):
    map_builder.add_node((0, 0), name="key", shop="x")
    map_builder.add_node((1, 0), name="longer key", disused__shop="x", shopping="x")
    map_builder.add_node((2, 0), name="in a value", note="a,shop=x")
    map_builder.add_node((3, 0), name="tag", cuisine="thé, 茶 (hot)")
    map_builder.add_node((4, 0), name="longer value", cuisine="thé, 茶 (hot);cake")
    selection = OsmSelection(
        keys=frozenset({"shop"}), tags=frozenset({("cuisine", "thé, 茶 (hot)")})
    )
    names = read_osm(map_builder.write_extract(), selection).nodes.tags.get_column("name")
    assert names.to_pylist() == ["key", "tag"]


def test_way_without_nodes_is_counted_as_dropped(town_extract):
    empty_way = '<way id="900"><tag k="highway" v="primary"/></way></osm>'
    town_extract.write_text(town_extract.read_text("utf-8").replace("</osm>", empty_way), "utf-8")
    roads = RoadMap.from_osm(town_extract)
    assert (len(roads.links), roads.quality["roads"]["dropped"]["ways_without_length"]) == (3, 1)


def test_build_raises_error_when_all_way_nodes_are_missing(map_builder):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.missing = {(0, 0), (100, 0)}
    with pytest.raises(DrivescapeError, match="nodes of its ways"):
        map_builder.build_map()


def test_format_samples_build_or_raise_drivescape_error(shared_directory):
    link_counts = {}
    for path in (shared_directory / "data" / "osm-formats").glob("*.os*"):
        try:
            link_counts[path.name] = len(RoadMap.from_osm(path).links)
        except DrivescapeError:
            link_counts[path.name] = 0
    stem = "liechtenstein-2013-08-03.osm"
    assert link_counts[f"{stem}.bz2"] == link_counts[f"{stem}.pbf"] > 2000
    assert link_counts["monaco-lz4.osm.pbf"] > 1000
    assert link_counts["testdata-64bit_ids.osm"] > 100


def test_subprocess_reader_returns_same_map_and_propagates_errors(
    helsinki, helsinki_extract, monkeypatch, tmp_path
):
    monkeypatch.setattr("drivescape.roads.osm.read._MAX_IN_PROCESS_BYTES", 0)
    assert RoadMap.from_osm(helsinki_extract).quality == helsinki.quality
    (tmp_path / "truncated.osm.pbf").write_bytes(helsinki_extract.read_bytes()[:100_000])
    with pytest.raises(DrivescapeError, match=r"truncated\.osm\.pbf"):
        RoadMap.from_osm(tmp_path / "truncated.osm.pbf")
