from functools import cache

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from drivescape.core.errors import DrivescapeError
from drivescape.zones.engines.registry import make_engine
from drivescape.zones.engines.settings import PAPER_ENGINES
from drivescape.zones.model import TrainedEngine
from drivescape.zones.training.metrics import compute_macro_scores
from synthetic_zones import TINY_SEARCH, generate_samples, make_tiny_settings

TRAINING_SAMPLES = generate_samples(60, label_count=5)
NEW_COUNTS, NEW_LABELS = generate_samples(50, label_count=5, seed=1)
FAMILIES = ["fis-triangular", "svm-rbf", "mlp-independent", "mlp-unified"]
# Enough generations for the rule search to converge with every tested seed.
FUZZY_SEARCH = TINY_SEARCH["fuzzy"] | {"rule_generations": 25}


@cache
def fit_engine(name):
    return make_engine(name, make_tiny_settings(fuzzy=FUZZY_SEARCH)).fit(*TRAINING_SAMPLES)


@pytest.mark.parametrize("name", PAPER_ENGINES)
def test_engine_learns_labels_determined_by_poi_counts(name):
    assert compute_macro_scores(NEW_LABELS, fit_engine(name).predict(NEW_COUNTS)).f1 > 0.8


@pytest.mark.parametrize("name", PAPER_ENGINES)
def test_confidence_is_in_range_for_zero_and_extreme_counts(name):
    confidence = fit_engine(name).predict_proba(np.vstack([np.zeros(8), 1e6 * np.eye(8)]))
    assert ((confidence >= 0) & (confidence <= 1)).all()


@pytest.mark.parametrize("name", PAPER_ENGINES)
def test_loaded_engine_predicts_identically_to_saved_engine(name, tmp_path):
    TrainedEngine(fit_engine(name), list("abcde"), list("stuvwxyz")).save(tmp_path)
    loaded = TrainedEngine.load(tmp_path).engine
    assert (loaded.predict_proba(NEW_COUNTS) == fit_engine(name).predict_proba(NEW_COUNTS)).all()
    assert loaded.count_parameters() == fit_engine(name).count_parameters()


@pytest.mark.parametrize("name", FAMILIES)
def test_fit_is_deterministic_per_seed(name):
    expected = fit_engine(name).predict_proba(NEW_COUNTS)
    assert (
        clone(fit_engine(name)).fit(*TRAINING_SAMPLES).predict_proba(NEW_COUNTS) == expected
    ).all()
    reseeded_engine = make_engine(name, make_tiny_settings(fuzzy=FUZZY_SEARCH, seed=1)).fit(
        *TRAINING_SAMPLES
    )
    assert (reseeded_engine.predict_proba(NEW_COUNTS) != expected).any()


@pytest.mark.parametrize(
    ("name", "parameters", "hyperparameters"),
    [
        ("fis-triangular", 225, 0),
        ("fis-trapezoidal", 300, 0),
        ("fis-gaussian", 150, 0),
        ("fis-combined-gaussian", 300, 0),
        ("fis-bell", 225, 0),
        ("svm-linear", 0, 0),
        ("svm-polynomial", 0, 20),
        ("svm-rbf", 0, 10),
        ("svm-sigmoid", 0, 15),
    ],
)
def test_parameter_counts_match_table_4(name, parameters, hyperparameters):
    assert fit_engine(name).count_parameters() == (parameters, hyperparameters)


def test_mlp_independent_hyperparameter_count_matches_table_4():
    assert fit_engine("mlp-independent").count_parameters().hyperparameters == 10


@pytest.mark.parametrize("name", FAMILIES)
def test_engine_predicts_majority_class_when_label_has_too_few_examples(name):
    counts, labels = generate_samples(40, label_count=4)
    labels[:, 0] = False
    labels[:, 1] = np.arange(40) == 0
    labels[:, 3] = True
    engine = make_engine(name, make_tiny_settings(fuzzy=FUZZY_SEARCH)).fit(counts, labels)
    assert engine.is_label_trained_.tolist() == [False, False, True, False]
    assert (engine.predict_proba(counts)[:, [0, 1, 3]] == [0, 0, 1]).all()
    assert (engine.predict(counts)[:, 2] == labels[:, 2]).mean() > 0.9


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("labels", [[[1, 1], [1, 0], [0, 1], [0, 0]], [[0, 0]] * 4])
def test_fit_succeeds_with_four_samples_and_no_categories(name, labels):
    engine = make_engine(name, make_tiny_settings(folds=9)).fit(np.zeros((4, 0)), labels)
    assert np.isfinite(engine.predict_proba(np.zeros((3, 0)))).all()


def test_predict_proba_is_independent_of_batching():
    engine = fit_engine("fis-gaussian")
    expected = np.tile(engine.predict_proba(NEW_COUNTS), (50, 1))
    assert engine.predict_proba(np.tile(NEW_COUNTS, (50, 1))) == pytest.approx(expected)


def test_engine_supports_scikit_learn_cross_validation():
    engine = make_engine("svm-linear", make_tiny_settings())
    assert cross_val_score(engine, *generate_samples(60), cv=2, scoring="f1_macro").min() > 0.9


@pytest.mark.parametrize(
    "counts", [np.zeros(8), np.zeros((2, 7)), np.full((2, 8), np.nan), np.full((2, 8), -1)]
)
def test_predict_rejects_invalid_counts(counts):
    with pytest.raises(DrivescapeError, match="POI counts"):
        fit_engine("svm-linear").predict(counts)


@pytest.mark.parametrize(
    "labels", [TRAINING_SAMPLES[1][:, 0], TRAINING_SAMPLES[1][1:], 2 * TRAINING_SAMPLES[1]]
)
def test_fit_rejects_invalid_labels(labels):
    with pytest.raises(DrivescapeError, match="labels must be 0 or 1"):
        make_engine("svm-linear").fit(TRAINING_SAMPLES[0], labels)


def test_make_engine_lists_valid_names_when_name_is_unknown():
    with pytest.raises(DrivescapeError, match="fis-triangular"):
        make_engine("svm-cubic")
