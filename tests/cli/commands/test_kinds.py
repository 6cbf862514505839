"""The `kinds` command."""

from drivescape.storage.contracts.road_kinds import KINDS, ROAD_KINDS


def test_kinds_separates_streets_by_pois_and_leaves_empty_street_unclassified(
    cli, map_builder, tmp_path
):
    for y, tags, link_count in [
        (0, {"shop": "clothes"}, 30),
        (900, {"amenity": "bar"}, 20),
        (1800, {}, 5),
    ]:
        for x in range(0, 50 * link_count, 50):
            map_builder.add_road((x, y), (x + 50, y))
            map_builder.add_node((x + 25, y + 10), name=f"{x}", **tags)
    map_builder.build_map().save(tmp_path / "a&b")
    assert cli("kinds", "--map", tmp_path / "a&b", "--out", tmp_path).code == 0
    assert ROAD_KINDS.read_table(tmp_path)["kind"].to_pylist() == [0] * 30 + [1] * 20 + [None] * 5
    assert KINDS.read_table(tmp_path)["name"].to_pylist() == ["clothes shop", "bar"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Road types in a&amp;b" in page


def test_kinds_finds_no_road_types_without_pois(cli, map_builder, tmp_path):
    map_builder.add_road((0, 0), (100, 0))
    assert cli("kinds", "--map", map_builder.write_extract(), "--out", tmp_path).out.startswith(
        "0 road types"
    )
    assert "No link has enough POIs" in (tmp_path / "report.html").read_text("utf-8")
    map_builder.build_map(pois=False).save(tmp_path / "no-pois")
    assert "without POIs" in cli("kinds", "--map", tmp_path / "no-pois", "--out", tmp_path).err


def test_kinds_finds_few_road_types_including_shopping_in_helsinki(cli, helsinki, tmp_path):
    helsinki.save(tmp_path)
    cli("kinds", "--map", tmp_path, "--out", tmp_path)
    names = KINDS.read_table(tmp_path)["name"].to_pylist()
    assert 4 <= len(names) <= 16
    assert any(name.startswith("clothes shop") for name in names)
