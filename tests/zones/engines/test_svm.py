import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score
from sklearn.svm import SVC

from drivescape.core.errors import DrivescapeError
from drivescape.zones.engines.settings import SvmSettings, TrainSettings
from drivescape.zones.engines.svm import SvmEngine, list_c_candidates, list_kernel_candidates
from drivescape.zones.engines.training_data import BeliefTrainingData
from synthetic_zones import make_tiny_settings

KERNELS = {"linear": "linear", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid"}


@pytest.fixture(scope="module")
def training_data():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.random(25) * np.linspace(0.02, 1, 25), (90, 25)).astype(float)
    labels = counts[:, -6:].sum(axis=1, keepdims=True) + rng.normal(0, 1, (90, 1)) > 4
    return BeliefTrainingData.from_counts(counts, labels, TrainSettings(), rng)


@pytest.mark.parametrize("variant", KERNELS)
def test_confidence_and_search_f1_match_scikit_learn_kernels(variant, training_data):
    engine = SvmEngine(variant, make_tiny_settings())
    classifier = engine.train_classifier(training_data, None)
    gamma, offset, degree = classifier.kernel
    alpha = training_data.positive_weight.item()
    oracle = SVC(C=classifier.c, kernel=KERNELS[variant], gamma=gamma, coef0=offset)
    oracle.set_params(degree=int(degree), class_weight={False: 1, True: alpha / (1 - alpha)})

    def fit_oracle(samples):
        return oracle.fit(samples.beliefs, samples.labels.ravel())

    new_beliefs = np.random.default_rng(1).normal(size=(20, 4))
    margins = fit_oracle(training_data.all_samples).decision_function(new_beliefs)
    assert engine.compute_confidence(classifier, new_beliefs).ravel() == pytest.approx(
        expit(margins), abs=0.005
    )
    held_out = [
        fit_oracle(fold.training).predict(fold.held_out.beliefs) for fold in training_data.folds
    ]
    expected = f1_score(training_data.held_out_labels, np.concatenate(held_out))
    assert np.nanmax(classifier.search_f1) == pytest.approx(expected)


def test_tiny_gamma_with_large_c_keeps_precision(training_data):
    def predict_confidence(variant, c_exponent):
        grid = SvmSettings(
            c_exponents=[c_exponent],
            gamma_exponents=[-9],
            polynomial_degrees=[1],
            polynomial_offsets=[1],
        )
        engine = SvmEngine(variant, TrainSettings(svm=grid))
        return engine.compute_confidence(
            engine.train_classifier(training_data, None), training_data.all_samples.beliefs
        )

    # With degree 1, the polynomial SVM equals the linear SVM with C times gamma.
    assert predict_confidence("polynomial", 9) == pytest.approx(
        predict_confidence("linear", 0), abs=0.01
    )


def test_default_grid_matches_paper():
    assert list_c_candidates(SvmSettings()) == pytest.approx(np.logspace(-1, 11, 13))
    assert list_kernel_candidates("rbf", SvmSettings())[:, 0] == pytest.approx(
        np.logspace(-8, -1, 8)
    )


def test_search_excludes_c_that_does_not_converge(training_data):
    settings = TrainSettings(svm=SvmSettings(c_exponents=[-1, 11]))
    classifier = SvmEngine("linear", settings).train_classifier(training_data, None)
    assert np.isnan(classifier.search_f1).ravel().tolist() == [False, True]
    assert classifier.c == pytest.approx(0.1)


def test_search_raises_when_no_grid_point_converges(training_data):
    settings = TrainSettings(svm=SvmSettings(c_exponents=[11]))
    with pytest.raises(DrivescapeError, match="c_exponents"):
        SvmEngine("linear", settings).train_classifier(training_data, None)
