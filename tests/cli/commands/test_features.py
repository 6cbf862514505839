"""The `features` command."""

import numpy as np
import pandas as pd
import pytest

from drivescape.zones.experiments.dataset import Dataset
from synthetic_zones import write_region


@pytest.fixture
def features_runner(cli, tmp_path):
    def run_features(*options, output_name="features"):
        return cli("features", tmp_path / "vicinity", "--out", tmp_path / output_name, *options)

    return run_features


def test_features_standardises_beliefs_on_training_split(features_runner, tmp_path):
    write_region(tmp_path, "helsinki", label_names=list("abcde"))
    assert features_runner().code == 0
    table = pd.read_parquet(tmp_path / "features/features.parquet")
    assert table.shape == (45, 3 + 20)
    belief = table.groupby("split")["c.positive"]
    assert belief.mean()["train"] == pytest.approx(0)
    assert belief.std(ddof=0)["train"] == pytest.approx(1)
    assert abs(belief.mean()["test"]) > 0.01
    weights = pd.read_parquet(tmp_path / "features/belief_weights.parquet")
    positive_weights = weights.query("belief == 'positive'")[["label", "category", "weight"]]
    assert positive_weights.to_numpy().tolist() == [
        [label, f"category_{index}", pytest.approx(1)] for index, label in enumerate("abcde")
    ]


def test_features_training_data_is_independent_of_test_split(features_runner, tmp_path):
    params = tmp_path / "params.yaml"
    params.write_text("regions: [a, b]\nfeatures: {split: regions, test_regions: [b]}")
    write_region(tmp_path, "a")
    for seed in (1, 2):
        write_region(tmp_path, "b", count=20 * seed, seed=seed)
        features_runner("--params", params, output_name=f"run{seed}")
    first, second = (tmp_path / f"run{seed}" for seed in (1, 2))
    assert (
        Dataset.from_directory(first).hash_training_data()
        == Dataset.from_directory(second).hash_training_data()
    )
    for name, rows in (("belief_weights", slice(None)), ("features", slice(45))):
        tables = [pd.read_parquet(run / f"{name}.parquet")[rows] for run in (first, second)]
        pd.testing.assert_frame_equal(*tables)


def test_features_uses_only_listed_regions_in_any_order(features_runner, tmp_path):
    write_region(tmp_path, "a")
    write_region(tmp_path, "b", label_names=("fuel", "shops"), seed=1)
    write_region(tmp_path, "unlabelled", count=0, label_names=())
    features_runner("--region", "a", "--region", "b", "--region", "unlabelled", output_name="first")
    write_region(tmp_path, "earlier", seed=2)
    params = tmp_path / "params.yaml"
    params.write_text("regions: [unlabelled, b, a, b]\nfeatures:")
    features_runner("--params", params, output_name="second")
    for file in (tmp_path / "first").iterdir():
        assert file.read_bytes() == (tmp_path / "second" / file.name).read_bytes()
    dataset = Dataset.from_directory(tmp_path / "first")
    # Both regions use the same ids, and their label columns come in opposite orders.
    assert ((dataset.counts[:45, :2] > 0) == dataset.labels[:45]).all()
    assert ((dataset.counts[45:, :2] > 0) == dataset.labels[45:, ::-1]).all()


def test_features_keeps_unmatched_sections_without_split(features_runner, tmp_path):
    write_region(tmp_path, "helsinki", status=np.where(np.arange(45) < 3, "off_map", "matched"))
    assert "28 training and 14 test sections; 3 excluded as unmatched" in features_runner().out
    samples = pd.read_parquet(tmp_path / "features/labelled_samples.parquet")
    assert samples["split"].isna().tolist() == [True] * 3 + [False] * 42


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (
            {"a": {}, "b": {"label_names": ["shops", "zoo"]}},
            "a has shops, fuel and b has shops, zoo",
        ),
        ({"a": {"label_names": ["split"]}}, "cannot be called 'split'"),
        ({"a": {"count": 1}}, "Label more road sections"),
    ],
)
def test_features_rejects_invalid_labels(features_runner, tmp_path, regions, message):
    for region, options in regions.items():
        write_region(tmp_path, region, **options)
    outcome = features_runner(*(f"--region={region}" for region in regions))
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("regions: helsinki", "regions: [helsinki]"),
        ("regions: []", "regions: [helsinki]"),
        ("regions: [oslo]", "vicinities.parquet does not exist"),
    ],
)
def test_features_rejects_invalid_region_list(features_runner, tmp_path, line, message):
    (tmp_path / "params.yaml").write_text(f"{line}\nfeatures:")
    outcome = features_runner("--params", tmp_path / "params.yaml")
    assert outcome.code == 2
    assert message in outcome.err
