"""The `match` command."""

from pathlib import Path
from typing import NamedTuple

import geopandas
import pandas as pd
import pytest

from drivescape import RoadMap, match, read_traces
from map_builder import sample_line


class InputFiles(NamedTuple):
    trace: Path
    extract: Path


@pytest.fixture
def input_files(map_builder, tmp_path):
    map_builder.add_road((0, 0), (200, 0), (400, 0))
    map_builder.add_road((200, 0), (200, 200))
    trace = map_builder.make_trace(
        sample_line((50, 2), (200, 2), (200, 152)), status="=busy", fuel_l=3.5
    )
    trace.to_csv(tmp_path / "drive.csv", index=False)
    return InputFiles(trace=tmp_path / "drive.csv", extract=map_builder.write_extract())


def test_match_writes_tables_with_input_columns(cli, input_files, tmp_path):
    outcome = cli(
        "match", input_files.trace, "--map", input_files.extract, "--out", tmp_path / "out"
    )
    assert "31 matched" in outcome.out
    fixes = pd.read_parquet(tmp_path / "out/fixes.parquet")
    assert (fixes.status[0], fixes.input_status[0], fixes.fuel_l[0]) == ("matched", "=busy", 3.5)
    assert pd.read_parquet(tmp_path / "out/traversals.parquet").way_id.tolist() == [1, 2]
    routes = geopandas.read_parquet(tmp_path / "out/routes.parquet")
    assert routes.to_crs(32632).length[0] == pytest.approx(300, abs=4)


def test_match_writes_same_route_in_every_format(cli, input_files, tmp_path):
    formats = [f"--format={name}" for name in ("csv", "geojson", "gpx")]
    assert (
        cli(
            "match",
            input_files.trace,
            "--map",
            input_files.extract,
            "--out",
            tmp_path / "out",
            *formats,
        ).code
        == 0
    )
    assert pd.read_csv(tmp_path / "out/traversals.csv").way_id.tolist() == [1, 2]
    lines = geopandas.read_file(tmp_path / "out/traversals.geojson").to_crs(32632)
    assert lines.length.tolist() == pytest.approx([150, 152], abs=3)
    assert len(read_traces(tmp_path / "out/routes.gpx")) > 2


def test_match_does_not_overwrite_input(cli, input_files, tmp_path):
    source = input_files.trace.rename(tmp_path / "fixes.csv")
    content = source.read_bytes()
    outcome = cli("match", source, "--map", input_files.extract, "--out", tmp_path, "--format=csv")
    assert (outcome.code, source.read_bytes()) == (2, content)


def test_match_accepts_its_own_output_as_input(input_files):
    roads = RoadMap.load(input_files.extract)
    first = match(input_files.trace, roads).fixes
    second = match(first, roads).fixes
    assert second["link_id"] == second["input_link_id"] == first["link_id"]
    assert len(set(second.column_names)) == len(second.column_names)


@pytest.mark.parametrize(
    ("params", "message"),
    [("match: {matchr: hmm}", "match.matchr"), ("match: {noise_m: -1}", "match.noise_m")],
)
def test_match_names_invalid_parameter(cli, input_files, tmp_path, params, message):
    (tmp_path / "params.yaml").write_text(params)
    options = [
        "--map",
        input_files.extract,
        "--out",
        tmp_path / "out",
        "--params",
        tmp_path / "params.yaml",
    ]
    outcome = cli("match", input_files.trace, *options)
    assert (outcome.code, message in outcome.err) == (2, True)


def test_match_uses_leuven_matcher_from_params(cli, input_files, tmp_path):
    (tmp_path / "params.yaml").write_text("match: {matcher: leuven}")
    options = ["--out", tmp_path, "--params", tmp_path / "params.yaml"]
    cli("match", input_files.trace, "--map", input_files.extract, *options)
    fixes = pd.read_parquet(tmp_path / "fixes.parquet")
    assert fixes.way_id.unique().tolist() == [1, 2]
    assert fixes.confidence.isna().all()
