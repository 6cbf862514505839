"""The options for reading traces."""

import datetime as dt

import pandas as pd
import typer
import yaml
from typer.testing import CliRunner

from drivescape.cli.trace_options import TracePaths, add_reading_options
from drivescape.traces.options import DriveSettings, ReadingOptions
from drivescape.traces.read import read_traces


def test_add_reading_options_adds_flags_to_command(tmp_path):
    path = tmp_path / "drive.csv"
    path.write_text("01/02/2024 12:00,60,24,36,NW\n")
    fixes = []
    app = typer.Typer()

    @app.command()
    @add_reading_options
    def collect_fixes(traces: TracePaths, reading_options, limit: int = 0):
        fixes.extend(read_traces(traces, **vars(reading_options))[:limit].to_pylist())

    options = (
        "--header time,p,lon,speed,heading --column lat=p --column heading= --speed-unit km/h "
        "--month-first --time-zone Europe/Helsinki --date 2024-01-01 --limit 1"
    )
    CliRunner().invoke(app, [str(path), *options.split()], catch_exceptions=False)
    (fix,) = fixes
    assert fix["time"] == dt.datetime(2024, 1, 2, 10, tzinfo=dt.UTC)
    assert (fix["lat"], fix["speed"], fix["input_heading"]) == (60, 10, "NW")


def test_reading_options_match_params_keys_and_flags_take_precedence(
    cli, repository_root, street_builder, tmp_path
):
    default_section = yaml.safe_load((repository_root / "params.yaml").read_text())["drives"]
    assert (
        default_section.keys()
        == {"folder", *vars(ReadingOptions())}
        == DriveSettings.model_fields.keys()
    )
    fix = street_builder.make_trace([(100, 0)]).iloc[0]
    (tmp_path / "log.csv").write_text(f"a,b,c\n01/02/2024 12:00,{fix.lat},{fix.lon}\n")
    drives = {
        "columns": {"time": "a", "lat": "b", "lon": "c"},
        "day_first": True,
        "time_zone": "+01:00",
    }
    (tmp_path / "params.yaml").write_text(yaml.safe_dump({"match": {}, "drives": drives}))
    options = (
        "--map",
        street_builder.write_extract(),
        "--params",
        tmp_path / "params.yaml",
        "--out",
        tmp_path / "out",
    )
    for flags, expected_time in (
        ((), "2024-02-01 11:00Z"),
        (("--month-first",), "2024-01-02 11:00Z"),
    ):
        assert cli("match", tmp_path / "log.csv", *options, *flags).code == 0
        assert pd.read_parquet(tmp_path / "out/fixes.parquet").time[0] == pd.Timestamp(
            expected_time
        )
