"""The `train` and `evaluate` commands."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import f1_score

from drivescape.zones.experiments.dataset import Dataset
from drivescape.zones.model import TrainedEngine
from synthetic_zones import TINY_SEARCH, write_region

ENGINES = ["fis-bell", "svm-rbf", "mlp-unified"]


@pytest.fixture
def pipeline_runner(cli, tmp_path, monkeypatch):
    """A function that runs the three stages in `tmp_path`, and returns the metrics and the HTML."""
    monkeypatch.chdir(tmp_path)

    def run_stages(*regions, engines=ENGINES, jobs=1):
        train = TINY_SEARCH | {"engines": engines}
        params = {"regions": list(regions), "features": {}, "train": train, "evaluate": {}}
        (tmp_path / "params.yaml").write_text(yaml.safe_dump(params))
        for command in (
            "features vicinity --out features",
            f"train features --out models --jobs {jobs}",
            "evaluate features --models models --maps map --out reports",
        ):
            outcome = cli(*command.split(), "--params", "params.yaml")
            assert outcome.code == 0, outcome.err
        metrics = json.loads((tmp_path / "reports/metrics.json").read_text("utf-8"))
        return metrics, (tmp_path / "reports/index.html").read_text("utf-8")

    return run_stages


def test_evaluate_outputs_agree_with_each_other_and_with_sklearn(
    pipeline_runner, open_page, tmp_path
):
    write_region(tmp_path, "a", fuel=np.random.default_rng(5).random(45) < 0.4)
    write_region(tmp_path, "b", seed=1)
    metrics, html = pipeline_runner("a", "b")
    assert list(metrics["engines"]) == ENGINES
    assert metrics["samples"] == {"train": 60, "test": 30, "unmatched": 0}
    predictions = pd.read_parquet("reports/predictions.parquet")
    scores = pd.read_parquet("reports/scores.parquet").query("scope == 'macro'").set_index("engine")
    plot_data = pd.read_csv("reports/plots/engines.csv", index_col="engine")
    for name, rows in predictions.groupby("engine"):
        by_label = rows.pivot(index=["region", "sample_id"], columns="label")
        macro = f1_score(by_label["truth"], by_label["predicted"], average="macro")
        overall = f1_score(
            by_label["truth"], by_label["predicted"], average="samples", zero_division=1
        )
        assert 0.5 < macro < 1
        assert scores.f1[name] == pytest.approx(macro)
        assert metrics["engines"][name]["macro_f1"] == plot_data.macro_f1[name] == round(macro, 4)
        assert metrics["engines"][name]["overall_f1"] == round(overall, 4)
        assert f"{macro:.4f}" in html
    unlabelled_fraction = round((~by_label["truth"].any(axis=1)).mean(), 4)
    assert metrics["baselines"] == {
        "predict-nothing": {"macro_f1": 0, "overall_f1": unlabelled_fraction}
    }
    assert list(json.loads((tmp_path / "reports/timings.json").read_text())["engines"]) == ENGINES
    assert len(pd.read_csv("reports/plots/mlp_search.csv")) == 2 * 2
    assert set(pd.read_csv("reports/plots/svm_search.csv").log10_c) == {0, 2}
    for text in ("Table 1", "Table 2", "Table 3", "Table 4", "0.8844", "model-labelled"):
        assert text in html
    best_engine = max(ENGINES, key=lambda name: metrics["engines"][name]["macro_f1"])
    page = open_page(tmp_path / "reports/index.html", phone=True)
    assert (
        page.inner_text("tr.best th")
        == page.inner_text("#engine :checked")
        == f"{best_engine} (best)"
    )
    assert page.locator("#region option").all_inner_texts() == ["a", "b"]
    assert "Test: true positive" in page.inner_text(".legend")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert html.count("shaded selected") == 3


def test_trained_engine_reproduces_beliefs_of_features_table(pipeline_runner, tmp_path):
    write_region(tmp_path, "a")
    pipeline_runner("a", engines=["svm-linear"])
    beliefs = TrainedEngine.load("models/svm-linear").engine.beliefs_
    expected = pd.read_parquet("features/features.parquet").iloc[:, 3:].to_numpy()
    assert beliefs.transform(Dataset.from_directory(tmp_path / "features").counts) == pytest.approx(
        expected
    )


def test_train_is_independent_of_job_count_and_earlier_runs(pipeline_runner, tmp_path):
    def collect_outputs(**options):
        metrics, _ = pipeline_runner("a", **options)
        return metrics, [path.read_bytes() for path in sorted(tmp_path.glob("models/[fs]*/*"))]

    write_region(tmp_path, "a")
    first = collect_outputs(engines=ENGINES[:2])
    pipeline_runner("a", engines=["mlp-unified"])
    assert collect_outputs(engines=ENGINES[1::-1], jobs=2) == first


def test_report_lists_excluded_labels_and_sections_with_escaping(pipeline_runner, tmp_path):
    ids = ["<b>unmatched</b>", *(f'it\'s "{row}" & <i>' for row in range(44))]
    empty_label = {"<u>never</u>": np.zeros(45, bool)}
    write_region(
        tmp_path, "a", sample_id=ids, status=["mismatch"] + ["matched"] * 44, **empty_label
    )
    metrics, html = pipeline_runner("a", engines=["svm-rbf"])
    assert metrics["samples"]["unmatched"] == 1
    assert (
        metrics["labels_not_learnt"] == metrics["labels_without_test_positives"] == [*empty_label]
    )
    assert "Could not be trained: &lt;u&gt;never&lt;/u&gt;." in html
    assert re.search(r"<td[^>]*>&lt;b&gt;unmatched&lt;/b&gt;</td><td[^>]*>mismatch", html)
    assert not re.search("<b>unmatched|<i>|<u>|it's", html.partition("</main>")[0])
    assert "Table 1" not in html


@pytest.mark.parametrize(
    ("region", "expected_remedy"),
    [
        ({"count": 0, "label_names": ()}, "data/labels/"),
        ({"count": 2, "status": ["off_map"] * 2}, "longitude before latitude"),
    ],
)
def test_stages_succeed_without_training_data(pipeline_runner, tmp_path, region, expected_remedy):
    write_region(tmp_path, "a", **region)
    metrics, html = pipeline_runner("a")
    assert metrics["engines"] == {}
    assert "no training data" in html
    assert expected_remedy in html
    assert "Map of the labelled road sections" in html
    assert pd.read_parquet("reports/predictions.parquet").empty


def test_evaluate_rejects_models_of_another_split(pipeline_runner, cli, tmp_path):
    write_region(tmp_path, "a")
    pipeline_runner("a", engines=["svm-linear"])
    (tmp_path / "params.yaml").write_text("regions: [a]\nfeatures: {seed: 1}")
    cli("features", "vicinity", "--out", "features", "--params", "params.yaml")
    outcome = cli("evaluate", "features", "--models", "models", "--out", "reports")
    assert outcome.code == 2
    assert "may include this test split" in outcome.err


def test_stages_run_without_params_or_maps(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_region(tmp_path, "helsinki")
    cli("features", "vicinity", "--out", "features")
    cli("train", "features", "--out", "models", "--engine", "svm-linear")
    outcome = cli("evaluate", "features", "--models", "models", "--out", "reports")
    assert re.search("svm-linear +macro F1 1.000", outcome.out)


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "written by `drivescape features`"), (["--engine", "forest"], "'fis-triangular'")],
)
def test_train_rejects_invalid_input(cli, tmp_path, options, message):
    outcome = cli("train", tmp_path, "--out", tmp_path / "models", *options)
    assert outcome.code == 2
    assert message in outcome.err


def test_train_reads_stored_features(pipeline_runner, cli, tmp_path):
    write_region(tmp_path, "a")
    pipeline_runner("a", engines=["svm-linear"])
    train = TINY_SEARCH | {"engines": ["svm-linear"], "training_beliefs": "in_sample"}
    (tmp_path / "params.yaml").write_text(yaml.safe_dump({"train": train}))

    def train_model():
        assert cli("train", "features", "--out", "models", "--params", "params.yaml").code == 0
        return (tmp_path / "models/svm-linear/arrays.npz").read_bytes()

    models = [train_model()]
    for name in ("features", "belief_weights"):
        table = pd.read_parquet(path := tmp_path / f"features/{name}.parquet")
        table[table.select_dtypes(float).columns] *= 2
        table.to_parquet(path)
        models.append(train_model())
    assert models[0] != models[1] != models[2]
