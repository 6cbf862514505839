import json
import subprocess
import sys
from dataclasses import replace

import pytest

from drivescape import DrivescapeError, ZoneModel
from drivescape.zones.engines.registry import make_engine
from drivescape.zones.labels import read_labels
from drivescape.zones.model import TrainedEngine, resolve_zone_model
from drivescape.zones.training.training_set import hash_label_column
from synthetic_zones import generate_samples, make_tiny_settings

CATEGORIES = ["shop", "pump", "cafe", "bank", "school"]


@pytest.fixture(scope="module")
def trained_engine():
    engine = make_engine("mlp-unified", make_tiny_settings()).fit(*generate_samples(60))
    return TrainedEngine(engine, ["shops", "fuel"], CATEGORIES)


@pytest.fixture
def engine_directory(trained_engine, tmp_path):
    trained_engine.save(directory=str(tmp_path))
    return tmp_path


def test_zone_model_round_trips_through_save_and_load(tmp_path):
    model = ZoneModel.pretrained()
    model.save(directory=tmp_path)
    loaded = ZoneModel.load(directory=tmp_path)
    assert (loaded.labels, loaded.subtypes) == (model.labels, model.subtypes)
    assert (loaded.thresholds == model.thresholds).all()
    for actual, expected in zip(loaded.coefficients, model.coefficients, strict=True):
        assert (actual == expected).all()
    assert loaded.digest == model.digest != replace(model, surveys=None).digest
    assert (tmp_path / "zone_model.json").stat().st_size < 2e6


def test_pretrained_model_records_built_in_label_files(repository_root):
    paths = list(repository_root.glob("data/labels/*.csv"))
    model = ZoneModel.pretrained()
    assert model.trained_on.keys() == {path.stem for path in paths} - {"service-roads"}
    files = [read_labels(path) for path in paths]
    digests = {hash_label_column(labels, name) for labels in files for name in labels.values}
    assert {*model.label_digests} >= digests


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda file: file.update(format_version=4, more=1), "format 4.*Upgrade"),
        (lambda file: file["labels"]["tourist_zone"]["gate"].pop("door_m"), "unknown: door_m"),
        (lambda file: file["labels"]["tourist_zone"]["weights"].update(zoo=-1), "weights.zoo"),
        (lambda file: file["labels"]["tourist_zone"].update(threshold=2), "threshold"),
        (lambda file: file["surveys"]["labels"]["tourist_zone"]["mixture"].pop(), "sum to 1"),
        (lambda file: file["labels"].pop("tourist_zone"), "surveys.labels has tourist_zone"),
    ],
)
def test_zone_model_load_rejects_corrupt_or_newer_file(tmp_path, corrupt, message):
    ZoneModel.pretrained().save(tmp_path)
    content = json.loads((tmp_path / "zone_model.json").read_bytes())
    corrupt(content)
    (tmp_path / "zone_model.json").write_text(json.dumps(content))
    with pytest.raises(DrivescapeError, match=message):
        ZoneModel.load(tmp_path)


@pytest.mark.parametrize("labels", [["link_id"], ["a", "a_pois"]])
def test_zone_model_rejects_label_that_collides_with_column(labels):
    with pytest.raises(DrivescapeError, match=f"cannot be called '{labels[-1]}'"):
        replace(ZoneModel.pretrained(), labels=labels)


def test_resolve_zone_model_accepts_none_instance_and_path(tmp_path):
    pretrained = ZoneModel.pretrained()
    renamed = replace(pretrained, labels=list("abcde"))
    renamed.save(tmp_path)
    assert resolve_zone_model(None) is pretrained
    assert resolve_zone_model(renamed) is renamed
    assert resolve_zone_model(tmp_path).digest == renamed.digest
    assert resolve_zone_model(str(tmp_path)).digest == renamed.digest


def test_resolve_zone_model_names_parameter_when_type_is_invalid():
    with pytest.raises(DrivescapeError, match=r"^model must be a ZoneModel, got int"):
        resolve_zone_model(0)
    with pytest.raises(DrivescapeError, match=r"^zone_model must be a ZoneModel, got list"):
        resolve_zone_model([], parameter_name="zone_model")


def test_model_reprs_list_labels(trained_engine):
    model = replace(ZoneModel.pretrained(), labels=list("abcde"))
    assert repr(model) == "<ZoneModel labels: a, b, c, d, e>"
    assert repr(trained_engine) == "<TrainedEngine mlp-unified, labels: shops, fuel>"


def test_trained_engine_predicts_from_named_counts_without_torch(engine_directory):
    script = f"""
import sys
from drivescape.zones.model import TrainedEngine
counts = [{{"pump": 3, "unknown_category": 9}}, {{"cafe": 1, "shop": 4}}, {{}}]
model = TrainedEngine.load({str(engine_directory)!r})
print(model.predict(counts).astype(int).tolist(), "torch" in sys.modules)
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert process.stdout.strip() == "[[0, 1], [1, 0], [0, 0]] False"


def test_trained_engine_returns_no_rows_for_empty_input(engine_directory):
    assert TrainedEngine.load(engine_directory).predict_proba([]).shape == (0, 2)


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("arrays.npz", lambda content: content[:200], "is damaged"),
        ("arrays.npz", lambda _: b"", "is damaged"),
        ("model.json", lambda content: content[:20], "JSONDecodeError"),
        ("model.json", lambda content: content.replace(b": 1,", b": 2,", 1), "of format 2"),
    ],
)
def test_trained_engine_load_rejects_corrupt_or_newer_file(
    engine_directory, name, corrupt, message
):
    path = engine_directory / name
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(DrivescapeError, match=f"{message}.*drivescape train"):
        TrainedEngine.load(engine_directory)
