"""`drivescape inputs`, alone and under DVC."""

import shutil
from pathlib import Path

import geopandas
import osmium
import pytest
import shapely
import yaml

from drivescape.simulation.fleet import FleetSettings, simulate_fleet
from project import ROOT, Project, run_git


@pytest.fixture
def inputs_runner(cli, tmp_path, monkeypatch):
    """A function that runs the command in a project in a subdirectory of a Git repository."""
    run_git(tmp_path, "init")
    (tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path / "study")

    def run_command(group, **sections):
        params = yaml.safe_load((ROOT / "params.yaml").read_text())
        params["annotate"]["geofences"] = None  # the default is a path in the repository
        params["pois"]["places"] = None
        for name, values in sections.items():
            params[name] |= values
        Path("params.yaml").write_text(yaml.safe_dump(params))
        return cli("inputs", group, "--params", "params.yaml", "--out", "data/inputs")

    return run_command


def write_shapefile(path, name):
    frame = {"name": [name], "category": ["fuel"], "geometry": [shapely.Point(24.945, 60.17)]}
    geopandas.GeoDataFrame(frame, crs=4326).to_file(path)


def get_git_status(directory):
    return run_git(directory, "status", "--short", "--untracked-files=all")


@pytest.mark.parametrize("directory", ["vans", "../telematics", "raw [2024]/Jörg *", "#1"])
def test_inputs_git_ignores_logs_at_any_path(inputs_runner, tmp_path, directory):
    Path(directory).mkdir(parents=True)
    Path(directory, "private.csv").touch()
    assert "private.csv" in get_git_status(tmp_path)
    for _ in range(2):
        assert inputs_runner("drives", drives={"folder": directory}).code == 0
    assert "private.csv" not in get_git_status(tmp_path)
    assert "params.yaml" in get_git_status(tmp_path)
    (ignore_file,) = tmp_path.rglob(".gitignore")
    assert len(ignore_file.read_text("utf-8").splitlines()) == 1


def test_inputs_git_ignores_symlink_to_external_logs(inputs_runner, tmp_path_factory):
    external_directory = tmp_path_factory.mktemp("external")
    Path("vans").symlink_to(external_directory)
    assert inputs_runner("drives", drives={"folder": "vans"}).code == 0
    assert Path(".gitignore").read_text() == "/vans\n"
    assert not any(external_directory.iterdir())


def test_inputs_git_ignores_custom_pois_and_images(inputs_runner, tmp_path):
    write_shapefile("private.shp", "Depot")
    Path("clip").mkdir()
    Path("clip/private.jpg").touch()
    datasets = {"custom": {"train": "clip", "test": "clip"}}
    outcome = inputs_runner(
        "sources", pois={"places": "private.shp"}, lights={"datasets": datasets}
    )
    assert outcome.code == 0
    shutil.rmtree("data")
    assert "private" not in get_git_status(tmp_path)


def test_inputs_warns_when_git_tracks_logs(inputs_runner, caplog):
    Path("logs").mkdir()
    Path("logs/van.csv").touch()
    inputs_runner("drives", drives={"folder": "logs"})
    assert "already tracks" not in caplog.text
    run_git(".", "add", "--force", "logs")
    inputs_runner("drives", drives={"folder": "logs"})
    assert "already tracks" in caplog.text


def test_inputs_checks_default_drives_directory_of_earlier_release(inputs_runner, helsinki, caplog):
    drives = {"folder": "data/fleet"}
    outcome = inputs_runner("drives", drives=drives)
    assert (outcome.code, "data/simulated" in outcome.err) == (2, True)
    simulate_fleet(helsinki, FleetSettings(drivers=2, days=1, trip_m=300)).save(Path("data/fleet"))
    assert inputs_runner("drives", drives=drives).code == 0
    assert "no stage updates" in caplog.text
    Path("data/fleet/van.csv").touch()
    outcome = inputs_runner("drives", drives=drives)
    assert (outcome.code, "simulated fleet and also data/fleet/van.csv" in outcome.err) == (2, True)


def test_inputs_links_sidecars_of_logs_and_geofences(inputs_runner):
    write_shapefile("log.shp", "Van")
    write_shapefile("sites.shp", "Depot")
    Path("sites.prj").rename("sites.PRJ")
    outcome = inputs_runner(
        "drives", drives={"folder": "log.shp"}, annotate={"geofences": "sites.shp"}
    )
    assert outcome.code == 0
    targets = {link.resolve() for link in Path("data/inputs/drives").iterdir()}
    assert {Path(name).resolve() for name in ("log.dbf", "sites.dbf", "sites.PRJ")} <= targets


@pytest.mark.parametrize(
    "sections", [{"map": {"profile": "a.yaml"}}, {"pois": {"places": "a.shp"}}]
)
def test_inputs_rejects_missing_file(inputs_runner, sections):
    outcome = inputs_runner("sources", **sections)
    assert (outcome.code, "a." in outcome.err) == (2, True)


def test_dvc_rebuilds_map_when_profile_sidecar_or_mirror_file_changes(helsinki_extract, tmp_path):
    project = Project(tmp_path)
    directory = project.directory
    map_stage = "map@town"
    (directory / "mirror").mkdir()
    extract = Path(shutil.copy(helsinki_extract, directory / "mirror/town.osm.pbf"))
    (directory / "van.yaml").write_text("{like: truck, height_m: 3.0}")
    write_shapefile(directory / "places.shp", "Depot A")
    project.update_params(regions=["town"], extract={"mirror": "mirror"})
    project.update_params(map={"profile": "van.yaml"}, pois={"places": "places.shp"})
    assert map_stage in project.reproduce_stages("map")
    assert project.reproduce_stages("map") == {}

    (directory / "van.yaml").write_text("{like: truck, height_m: 4.4}")
    project.run_dvc("repro", "map")  # with the run cache, which must not restore the earlier map
    assert "4.4" in (directory / "data/map/town/quality.json").read_text()

    attributes = directory / "places.dbf"
    attributes.write_bytes(attributes.read_bytes().replace(b"Depot A", b"Depot B"))
    assert project.reproduce_stages("map").keys() == {"source_inputs", map_stage}

    with osmium.SimpleWriter(tmp_path / "roads.osm.pbf") as writer:
        for entity in osmium.FileProcessor(extract, osmium.osm.NODE | osmium.osm.WAY):
            writer.add(entity)
    shutil.copy(tmp_path / "roads.osm.pbf", extract)
    assert map_stage in project.reproduce_stages("map")
    assert (directory / "data/extract/town/town.osm.pbf").read_bytes() == extract.read_bytes()
