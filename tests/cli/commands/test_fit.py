"""The `fit` command uses every label of the user, or reports why it cannot."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import shapely

from drivescape import ZoneModel
from map_builder import MapBuilder

REGION_LONS = {"east": 9.0, "west": 8.0}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty label directory, and two maps of one road with a school every 600 m."""
    monkeypatch.chdir(tmp_path)
    Path("labels").mkdir()
    for region, lon in REGION_LONS.items():
        builder = MapBuilder(tmp_path, lon)
        builder.add_road((0, 0), (4000, 0))
        for x in range(600, 4000, 600):
            builder.add_node((x, 20), amenity="school")
        builder.build_map().save(tmp_path / "maps" / region)


@pytest.fixture
def fit_runner(cli):
    def run_stage(*regions, options=()):
        Path("params.yaml").write_text(f"regions: [{', '.join(regions)}]")
        return cli(
            "fit", "labels", "--maps", "maps", "--params", "params.yaml", "--out", "m", *options
        )

    return run_stage


def create_row(region, start_x, end_x, value, y=0):
    projection = MapBuilder(None, REGION_LONS[region]).projection
    line = shapely.linestrings(*projection([start_x, end_x], [y, y], inverse=True))
    return {"school": value, "geometry": line.wkt}


def create_rows(region):
    return [create_row(region, x - 90, x + 90, int(x % 600 == 0)) for x in range(300, 2100, 300)]


def write_labels(name, rows, **columns):
    pd.DataFrame(rows).assign(**columns).to_csv(f"labels/{name}.csv", index=False)


def count_user_sections(model_directory="m"):
    trained_on = ZoneModel.load(model_directory).trained_on
    return {region: trained_on[region] for region in REGION_LONS if region in trained_on}


@pytest.mark.parametrize("name", ["schools", "east", "archive/schools"])
def test_fit_fails_when_region_of_user_labels_is_unlisted(fit_runner, name):
    Path("labels/archive").mkdir()
    write_labels(name, create_rows("east"))
    assert fit_runner("east").code == 0
    outcome = fit_runner("west")
    assert outcome.code == 2
    assert f"{name}.csv: 6 of 6 road sections with the labels school" in outcome.err
    assert "Add east to `regions`" in outcome.err
    assert count_user_sections() == {"east": 6}


def test_fit_fails_until_listed_regions_cover_all_labels(fit_runner):
    write_labels("schools", create_rows("east") + create_rows("west")[:2])
    assert "2 of 8 road sections" in fit_runner("east").err
    assert not Path("m/zone_model.json").exists()
    assert fit_runner("east", "west").code == 0
    assert count_user_sections() == {"east": 6, "west": 2}
    shutil.rmtree("maps/west")
    assert "latitude 48.0000, longitude 8.0028" in fit_runner("east").err


def test_fit_ignores_unedited_built_in_labels_of_unlisted_regions(
    fit_runner, repository_root, caplog
):
    shutil.copytree(repository_root / "data/labels", "labels", dirs_exist_ok=True)
    outcome = fit_runner("east")
    assert (outcome.code, outcome.err, caplog.text) == (0, "", "")
    assert "no labels to add to the pretrained model" in outcome.out
    assert ZoneModel.load("m").is_pretrained
    write_labels("monaco", pd.read_csv("labels/monaco.csv"), harbour=1)
    outcome = fit_runner("east")
    assert outcome.code == 2
    assert "with the labels harbour (" in outcome.err
    assert "Add monaco to `regions`" in outcome.err


def test_fit_rejects_invalid_label_file_and_warns_of_other_files(fit_runner, caplog):
    write_labels("schools", create_rows("east"), lanes=1)
    Path("labels/notes.csv").write_text("to do\nlabel more\n")
    Path("labels/more.kml").touch()
    assert fit_runner("east").code == 2
    assert fit_runner("east", options=["--label", "school"]).code == 0
    assert count_user_sections() == {"east": 6}
    assert "notes.csv" in caplog.text
    assert "more.kml" in caplog.text


def test_fit_reports_rows_outside_map_and_accepts_them_later(cli, caplog):
    write_labels("schools", create_rows("east") + create_rows("west")[:4])
    assert cli("fit", "labels/schools.csv", "--map", "maps/east", "--out", "m").code == 0
    assert "excluded 4 of 10 road sections" in caplog.text
    for region, expected in {"east": {"east": 6}, "west": {"east": 6, "west": 4}}.items():
        options = ["--map", f"maps/{region}", "--extend", "m", "--out", region]
        assert cli("fit", "labels/schools.csv", *options).code == 0
        assert count_user_sections(region) == expected


def test_fit_rejects_label_without_matched_positive(cli):
    write_labels("schools", [create_row("east", 200, 400, 0), create_row("west", 500, 700, 1)])
    outcome = cli("fit", "labels/schools.csv", "--map", "maps/east", "--out", "m")
    assert outcome.code == 2
    assert "no positive road section of school" in outcome.err


@pytest.mark.parametrize("command", ["fit", "samples"])
@pytest.mark.parametrize(
    ("start_x", "end_x", "y"), [(510, 690, 0), (690, 510, 0), (560, 740, 9), (580, 640, 0)]
)
def test_conflicting_labels_on_one_section_are_rejected(cli, command, start_x, end_x, y):
    write_labels("s", [*create_rows("east"), create_row("east", start_x, end_x, 0, y)])
    outcome = cli(command, "labels/s.csv", "--map", "maps/east", "--out", "m")
    assert outcome.code == 2
    assert "'s-002' of labels/s.csv and 's-007' differ in school" in outcome.err


def test_fit_rejects_conflicting_labels_in_two_files(fit_runner):
    write_labels("a", create_rows("east"))
    write_labels("b", [create_row("east", 510, 690, 0)])
    assert "'a-002' of labels/a.csv and 'b-001' of labels/b.csv" in fit_runner("east").err


def test_fit_accepts_equal_labels_and_short_overlaps(fit_runner):
    extra_rows = [create_row("east", 510, 690, 1), create_row("east", 650, 830, 0)]
    write_labels("schools", create_rows("east") + extra_rows)
    assert fit_runner("east").code == 0
    assert count_user_sections() == {"east": 8}
