"""Results record their map, model and settings, and are never combined with other ones."""

import hashlib
import inspect
import json
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer import Typer

from drivescape import (
    Assessment,
    DrivescapeError,
    RoadMap,
    TurnModel,
    ZoneModel,
    annotate,
    match,
    show,
    summarise,
)
from drivescape.cli import COMMAND_PANELS, load_command
from drivescape.storage.provenance import Provenance
from map_builder import sample_line


@pytest.fixture(autouse=True)
def project(high_street, tmp_path, monkeypatch):
    """A map, a map of the same ways with other limits, and two drives."""
    monkeypatch.chdir(tmp_path)
    high_street.build_map().save("map")
    shutil.copy("map.osm", "original.osm")
    high_street.ways[0][1]["maxspeed"] = "20"
    RoadMap.from_osm(high_street.write_extract("slow.osm")).save("slow")
    for name, end_m in (("short.csv", 900), ("long.csv", 2000)):
        high_street.make_trace(sample_line((0, 0), (end_m, 0))).to_csv(name, index=False)
    return tmp_path


@pytest.fixture
def command_runner(cli):
    """A function that runs a command line, asserts its exit status and returns the outcome."""

    def run_command(command, expected_status=0):
        outcome = cli(*command.split())
        assert outcome.code == expected_status, outcome.err
        return outcome

    return run_command


def read_runs(path):
    return {run["command"]: run for run in json.loads(path.read_text())["runs"]}


def test_map_records_its_id_and_source(project):
    manifest = json.loads((project / "map/map.json").read_text())
    assert manifest["id"] == RoadMap.load("map").id != RoadMap.load("slow").id
    assert manifest["id"] == RoadMap.load("original.osm", pois=False).id
    assert manifest["source"]["file"] == "map.osm"
    expected_hash = hashlib.sha256((project / "map.osm").read_bytes()).hexdigest()
    assert manifest["source"]["sha256"] == expected_hash


def test_map_id_is_stable_when_rewritten_and_changes_when_edited():
    original = RoadMap.load("map").record
    links = pq.read_table("map/links.parquet")
    pq.write_table(links, "map/links.parquet", row_group_size=1)
    assert RoadMap.load("map").id == original.id
    column_index = links.column_names.index("name")
    edited = links.set_column(column_index, "name", pa.array(["a"] * len(links)))
    pq.write_table(edited, "map/links.parquet")
    for _ in range(2):  # the first load rewrites map.json
        record = RoadMap.load("map").record
        assert record.id != original.id
        assert (record.poi_id, record.source.is_edited) == (original.poi_id, True)


def test_results_record_their_map_model_and_settings(command_runner, project):
    command_runner("annotate short.csv --map map --min-stop-s 300 --time-zone UTC --out out")
    command_runner("summarise out --map map --out summary")
    command_runner("zones --map map --out zones.csv")
    annotated = read_runs(project / "out/provenance.json")["annotate"]["provenance"]
    expected_model = {"id": ZoneModel.pretrained().digest, "is_pretrained": True}
    assert annotated["maps"][0]["id"] == RoadMap.load("map").id
    assert annotated["models"] == {"zone_model": expected_model}
    assert annotated["settings"]["annotate"]["min_stop_s"] == 300
    assert annotated["settings"].pop("drives")["time_zone"] == "UTC"
    assert json.loads(pq.read_schema("out/trips.parquet").metadata[b"drivescape"]) == annotated
    summary = read_runs(project / "summary/provenance.json")["summarise"]["provenance"]
    assert summary["sources"] == [annotated]
    zones = read_runs(project / "zones.csv.provenance.json")["zones"]["provenance"]
    assert (zones["maps"], zones["models"]) == (annotated["maps"], annotated["models"])
    library = annotate("short.csv", RoadMap.load("map"), min_stop_s=300).provenance
    assert library.model_dump(mode="json") == annotated


def test_summarise_rejects_a_map_with_the_same_ways_and_other_limits(command_runner):
    command_runner("annotate short.csv --map map --out out")
    message = command_runner("summarise out --map slow --out summary", 2).err
    assert "built from map.osm" in message
    assert "built from slow.osm" in message
    assert command_runner("summarise out --map original.osm --out summary").err == ""


def test_library_rejects_result_of_another_map():
    roads = RoadMap.load("map")
    other = RoadMap.load("slow")
    annotation = annotate("short.csv", roads)
    for function, result in [
        (summarise, annotation),
        (show, annotation),
        (show, match("short.csv", roads)),
        (show, summarise(annotation, roads)),
    ]:
        with pytest.raises(DrivescapeError, match="not made with this map"):
            function(result, other)


def test_summarise_warns_when_map_has_same_source_but_another_id(caplog):
    roads = RoadMap.load("map")
    rebuilt = RoadMap.load("slow")
    rebuilt.source = roads.source
    assert len(summarise(annotate("short.csv", roads), rebuilt).days) == 1
    assert "same extract and settings" in caplog.text


def test_show_states_simulated_data_and_the_origin_of_the_zone_model(project):
    roads = RoadMap.load("map")
    for is_simulated in (False, True):
        fixes = pd.read_csv("short.csv").assign(**{"simulated": True} if is_simulated else {})
        annotation = annotate(fixes, roads)
        show(summarise(annotation, roads), roads).save("summary.html")
        assert ("(simulated drives)" in (project / "summary.html").read_text()) == is_simulated
    show(annotation, roads).save("trips.html")
    assert "model-labelled" in (project / "trips.html").read_text()


def test_new_run_removes_earlier_tables_in_other_formats(command_runner, project, caplog):
    command_runner("annotate short.csv --map map --format parquet --format geojson --out out")
    (project / "out/notes.csv").write_text("user data")
    (project / "out/trips.geojson").write_text("edited")
    command_runner("annotate long.csv --map map --format csv --out out")
    assert not list((project / "out").glob("*.parquet"))
    assert [path.read_text() for path in (project / "out").glob("*.geojson")] == ["edited"]
    assert (project / "out/notes.csv").read_text() == "user data"
    assert "not updated by this run: trips.geojson" in caplog.text
    assert "has no trips.parquet" in command_runner("summarise out --map map --out summary", 2).err


def test_same_run_in_another_format_keeps_earlier_tables(command_runner, project):
    command_runner("annotate short.csv --map map --out out")
    command_runner("annotate short.csv --map map --format csv --workers 1 --out out")
    command_runner("summarise out --map map --out summary")
    shutil.copy("long.csv", "short.csv")
    command_runner("annotate short.csv --map map --format csv --out out")
    assert not list((project / "out").glob("*.parquet"))


def test_summarise_rejects_unrecorded_tables_beside_a_later_run(command_runner, project):
    command_runner("annotate short.csv --map map --out out")
    (project / "out/provenance.json").unlink()  # as an earlier release left it
    command_runner("annotate long.csv --map map --format csv --out out")
    assert (
        "did not come from the latest"
        in command_runner("summarise out --map map --out summary", 2).err
    )


@pytest.mark.parametrize("command", ["match", "annotate"])
def test_turn_model_rejects_unrecorded_traversals_beside_a_later_run(
    command_runner, project, command
):
    command_runner(f"{command} short.csv --map map --out out")
    (project / "out/provenance.json").unlink()
    command_runner(f"{command} long.csv --map map --format csv --out out")
    with pytest.raises(DrivescapeError, match=f"latest `drivescape {command}` run"):
        TurnModel().fit("out", "map")


@pytest.mark.parametrize("match_first", [True, False])
def test_turn_model_reads_traversals_beside_csv_output_of_other_command(
    command_runner, match_first
):
    commands = ["match short.csv --format csv", "annotate long.csv"]
    for command in commands if match_first else reversed(commands):
        command_runner(f"{command} --map map --out out")
    expected = TurnModel().fit(match("long.csv", "map").traversals, "map")
    assert TurnModel().fit("out", "map") == expected


def test_assessment_load_rejects_table_that_latest_run_does_not_list(command_runner, project):
    command_runner("drivers long.csv --no-ptarl --out out")
    assert len(Assessment.load("out").drivers) == 1
    manifest = json.loads((project / "out/provenance.json").read_text())
    del manifest["runs"][0]["outputs"]["events.parquet"]
    (project / "out/provenance.json").write_text(json.dumps(manifest))
    with pytest.raises(DrivescapeError, match=r"events\.parquet did not come from the latest"):
        Assessment.load("out")


def test_foreign_provenance_file_is_not_replaced(command_runner, project):
    (project / "out").mkdir()
    (project / "out/provenance.json").write_text('{"author": "me"}')
    assert "Move or delete it" in command_runner("match missing.csv --map map --out out", 2).err
    assert [path.name for path in (project / "out").iterdir()] == ["provenance.json"]


def test_map_that_covers_no_fix_is_rejected_despite_outliers(command_runner, high_street):
    points = sample_line((0, 90_000), (2000, 90_000))
    points[50::40] += 5000
    high_street.make_trace(points).to_csv("far.csv", index=False)
    for command in ("match", "annotate", "drivers"):
        assert (
            "Use a map that covers"
            in command_runner(f"{command} far.csv --map map --out out", 2).err
        )


def test_provenance_files_are_not_read_as_traces_or_geofences(command_runner, project):
    command_runner("zones --map map --out areas/zones.geojson")
    (project / "areas/zones.geojson").unlink()
    shutil.copytree("areas", "logs")
    shutil.copy("short.csv", "logs")
    (project / "areas/depots.csv").write_text("name,lat,lon,radius_m\nDepot,48,9,50\n")
    command_runner("annotate logs --map map --geofences areas --out out")
    assert pd.read_parquet("out/fixes.parquet")["Depot"].any()


def test_run_that_skips_a_file_is_recorded(command_runner, project):
    command_runner("match short.csv --map map --out out")
    (project / "broken.gpx").write_text("<gpx><trk>")
    command_runner("match long.csv broken.gpx --map map --format csv --out out", 3)
    outputs = read_runs(project / "out/provenance.json")["match"]["outputs"]
    assert {path.name for path in (project / "out").iterdir()} == {*outputs, "provenance.json"}
    assert "fixes.csv" in outputs


def test_labelled_sections_outside_map_are_rejected(command_runner, project):
    (project / "far.csv").write_text(
        'sample_id,geometry,shops\na,"LINESTRING (10 49, 10 49.002)",1\n'
    )
    for command in ("samples far.csv --out samples", "zones --samples far.csv --out zones.csv"):
        assert "Use a map that covers them" in command_runner(f"{command} --map map", 2).err


def test_every_command_that_writes_a_result_returns_its_provenance():
    # A map records its own source, and the others only copy or link files.
    exempt_commands = {"build", "pois", "extract", "inputs", "init", "inspect", "serve"}
    for name in COMMAND_PANELS.keys() - exempt_commands:
        command = load_command(name)
        is_group = isinstance(command, Typer)
        functions = (
            [info.callback for info in command.registered_commands] if is_group else [command]
        )
        for function in functions:
            return_type = inspect.signature(inspect.unwrap(function)).return_annotation
            assert return_type is Provenance, f"{function.__name__} returns {return_type}"


def test_pois_rejects_extract_of_another_area(command_runner, helsinki_extract):
    assert (
        "Use an extract of the map's area"
        in command_runner(f"pois {helsinki_extract} --map map --out m", 2).err
    )
