"""The `inspect` command."""

import duckdb
import geopandas
import pandas as pd
import pytest


@pytest.fixture
def links_path(high_street, tmp_path):
    high_street.build_map().save(tmp_path / "map")
    return tmp_path / "map/links.parquet"


def test_inspect_prints_contract_counts_and_first_rows(cli, links_path):
    text = cli("inspect", links_path, "--rows", 1).out
    for expected_text in (
        "2 rows",
        "Contract roads/links",
        "WGS 84",
        "2 secondary",
        "LINESTRING (",
        "1 null",
    ):
        assert expected_text in text


def test_inspect_removes_control_characters_from_unknown_table(cli, tmp_path):
    pd.DataFrame({"note": ["\x1b[2Jgone", None]}).to_parquet(tmp_path / "notes.parquet")
    text = cli("inspect", tmp_path / "notes.parquet").out
    assert "none of Drivescape's contracts" in text
    assert "[2Jgone" in text
    assert "\x1b" not in text


def test_inspect_rejects_directory_and_non_parquet_file(cli, links_path):
    assert "links.parquet" in cli("inspect", links_path.parent).err
    assert "not a valid Parquet file" in cli("inspect", links_path.with_name("quality.json")).err


def test_geopandas_and_duckdb_read_crs_of_links_table(links_path):
    assert geopandas.read_parquet(links_path).crs.equals("OGC:CRS84")
    with duckdb.connect() as database:
        type_name, row_count = database.execute(
            "select typeof(any_value(geometry)), count(*) from read_parquet(?)", [str(links_path)]
        ).fetchone()
    assert (type_name, row_count) == ("GEOMETRY('OGC:CRS84')", 2)
