"""The `zones` command, and custom zones from `fit`."""

import json
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from drivescape import RoadMap, RoadZones, ZoneModel
from drivescape.zones.training.metrics import compute_macro_f1
from synthetic_zones import write_region


@pytest.fixture
def section_writer(map_builder, tmp_path, monkeypatch):
    """A function that writes `sections.csv` for the map `map`.

    The map's road has a fuel station at 1 km, and a school every 600 m from 3 km on.
    """
    map_builder.add_road((0, 0), (15000, 0), highway="secondary")
    map_builder.add_node((1000, 15), amenity="fuel", name="=1+1")
    for x in range(3000, 15000, 600):
        map_builder.add_node((x, 20), amenity="school")
        map_builder.add_node((x + 300, 20), amenity="restaurant")
    map_builder.build_map().save(tmp_path / "map")
    monkeypatch.chdir(tmp_path)

    def write_sections(intervals, **labels):
        def to_wkt(start, end, y=0):
            lon, lat = map_builder.projection([start, end], [y, y], inverse=True)
            return shapely.linestrings(lon, lat).wkt

        columns = {
            "sample_id": list(intervals),
            "geometry": [to_wkt(*interval) for interval in intervals.values()],
        }
        pd.DataFrame(columns | labels).to_csv("sections.csv", index=False)

    return write_sections


@pytest.mark.parametrize("suffix", ["parquet", "geojson", "gpkg"])
@pytest.mark.usefixtures("section_writer")
def test_zones_writes_every_road_with_crs(cli, suffix):
    assert "Wrote 15.0 km" in cli("zones", "--map", "map", "--out", f"zones.{suffix}").out
    zones = (geopandas.read_parquet if suffix == "parquet" else geopandas.read_file)(
        f"zones.{suffix}"
    )
    assert zones.crs.equals("OGC:CRS84", ignore_axis_order=True)
    assert set(zones.query("motor_service_area")["motor_service_area_pois"]) == {"=1+1 (fuel)"}


def test_zones_writes_one_row_per_input_section(cli, section_writer):
    intervals = {
        "z": (1100, 900),
        "distant": (0, 200, 9000),
        "long": (0, 2500),
        "tiny": (999, 1001),
    }
    section_writer(intervals | {"a": (1500, 1700)})
    outcome = cli("zones", "--map", "map", "--samples", "sections.csv", "--out", "out.csv")
    assert "are unmatched" in outcome.err
    rows = pd.read_csv("out.csv", index_col="sample_id")
    assert rows.index.tolist() == [*intervals, "a"]
    assert rows["status"]["distant"] == "off_map"
    assert rows["motor_service_area"].tolist() == [True, False, False, True, False]
    assert 0.05 < rows["motor_service_area_probability"]["long"] < 0.3
    assert rows["motor_service_area_pois"]["z"] == "'=1+1 (fuel)"


def test_fit_from_features_adds_custom_label_to_pretrained_model(cli, section_writer):
    section_writer(
        {f"s{x}": (x - 90, x + 90) for x in range(3000, 12000, 300)}, school_zone=[1, 0] * 15
    )
    for command in (
        "samples sections.csv --map map --out samples",
        "vicinity samples --map map --out vicinity/town",
        "features vicinity --region town --out features",
        "fit features --extend pretrained --out model",
        "zones --map map --model model --out zones.parquet",
    ):
        outcome = cli(*command.split())
        assert outcome.code == 0, outcome.err
    zones = pd.read_parquet("zones.parquet")
    assert zones["motor_service_area"].any()
    unlabelled_rows = np.searchsorted(zones["end_m"], np.arange(12000, 15000, 300))
    assert zones["school_zone"][unlabelled_rows].tolist() == [True, False] * 5


def test_fit_from_label_file_adds_label_and_writes_held_out_scores(cli, section_writer):
    section_writer(
        {f"s{x}": (x - 90, x + 90) for x in range(3000, 15000, 300)}, school_zone=[1, 0] * 20
    )
    outcome = cli("fit", "sections.csv", "--map", "map", "--out", "model")
    assert "school_zone is associated with: school" in outcome.out
    assert "Warning" not in outcome.err
    assert json.loads(Path("model/held_out.json").read_text())["school_zone"]["f1"] > 0.85
    model = ZoneModel.load("model")
    pretrained_model = ZoneModel.pretrained()
    assert model.labels == [*pretrained_model.labels, "school_zone"]
    zones = RoadZones(RoadMap.load("map"), model).pieces()
    pretrained_zones = RoadZones(RoadMap.load("map"), pretrained_model).pieces()
    assert (zones.probabilities[:, :5] == pretrained_zones.probabilities).all()
    from_school_m = abs((zones.start_m[zones.is_positive[:, 5]] + 25 + 300) % 600 - 300)
    assert len(from_school_m) >= 40
    assert from_school_m.max() < 80


def test_fit_warns_when_no_poi_category_predicts_label(cli, section_writer):
    section_writer(
        {f"s{x}": (x - 90, x + 90) for x in range(3000, 15000, 300)}, yard=[1, 1, 0, 0] * 10
    )
    assert (
        "no POI category is associated with yard"
        in cli("fit", "sections.csv", "--map", "map", "--out", "m").err
    )


def test_fit_rejects_sections_outside_map(cli, section_writer):
    section_writer({"a": (0, 200, 9000), "b": (500, 700, 9000)}, yard=[1, 0])
    assert "lies on this map" in cli("fit", "sections.csv", "--map", "map", "--out", "m").err
    assert not Path("m/zone_model.json").exists()


@pytest.mark.parametrize("name", ["town.csv", "my schools.csv"])
def test_fit_from_directory_keeps_pretrained_zones_for_any_file_name(
    cli, section_writer, repository_root, name
):
    section_writer(
        {f"s{x}": (x - 90, x + 90) for x in range(3000, 9000, 300)}, school_zone=[1, 0] * 10
    )
    shutil.copytree(repository_root / "data/labels", "labels")
    shutil.copytree("map", "maps/town")
    shutil.copy("sections.csv", f"labels/{name}")
    Path("labels/notes.csv").write_text("to do\nlabel more\n")
    Path("params.yaml").write_text("regions: [town]")
    assert cli("fit", "labels", "--maps", "maps", "--params", "params.yaml", "--out", "m").code == 0
    model = ZoneModel.load("m")
    pretrained_model = ZoneModel.pretrained()
    assert model.labels == [*pretrained_model.labels, "school_zone"]
    assert (model.coefficients.odds[:5] == pretrained_model.coefficients.odds).all()


def test_fit_associates_yard_label_with_industrial_area(cli, shared_directory, tmp_path):
    label_file = shared_directory / "cases/zones/yard40.csv"
    extract = shared_directory / "data/osm/herrenberg-region.osm.pbf"
    assert (
        "yard is associated with: industrial_area"
        in cli("fit", label_file, "--map", extract, "--out", tmp_path).out
    )
    assert json.loads((tmp_path / "held_out.json").read_text())["yard"]["f1"] > 0.76


def test_context_engine_is_evaluated_and_loads_as_zone_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_region(tmp_path, "a")
    write_region(tmp_path, "b", seed=1)
    cli("features", "vicinity", "--region", "a", "--region", "b", "--out", "features")
    cli("train", "features", "--engine", "context", "--out", "models")
    assert cli("evaluate", "features", "--models", "models", "--out", "reports").code == 0
    predictions = pd.read_parquet("reports/predictions.parquet")
    assert (predictions["truth"] == predictions["predicted"]).mean() > 0.95
    assert sum(ZoneModel.load("models/context").trained_on.values()) == 60
    assert "held-out F1 1.000" in cli("fit", "features", "--cross-validate", "--out", "all").out
    assert ZoneModel.load("all").trained_on == {"a": 45, "b": 45}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("zones --map map --out zones.shp", ".geojson, .gpkg, .parquet"),
        ("zones --map map --model map --out z.csv", "written by `drivescape fit`"),
        ("fit map/map.json --out m", "Add --map"),
        ("fit features --extend pretrained --cross-validate --out m", "would not be test scores"),
    ],
)
@pytest.mark.usefixtures("section_writer")
def test_zones_and_fit_reject_invalid_options(cli, command, message):
    outcome = cli(*command.split())
    assert outcome.code == 2
    assert message in outcome.err


def test_pretrained_model_reproduces_its_training_labels(cli, helsinki, repository_root, tmp_path):
    """This is not a test score: it detects a change of features without a refit of the model."""
    helsinki.save(tmp_path)
    label_file = repository_root / "data/labels/helsinki.csv"
    output_file = tmp_path / "out.csv"
    cli("zones", "--map", tmp_path, "--samples", label_file, "--out", output_file)
    labels = ZoneModel.pretrained().labels
    truth, predicted = (
        pd.read_csv(path)[labels].to_numpy(bool) for path in (label_file, output_file)
    )
    assert compute_macro_f1(truth, predicted) > 0.65
