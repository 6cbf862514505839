import numpy as np
import pytest

from drivescape import ZoneModel
from drivescape.zones.training.fitting import fit_model
from drivescape.zones.training.optimiser import compute_log_odds_jacobian, shift_coefficients
from drivescape.zones.training.priors import load_priors
from drivescape.zones.training.training_set import ZoneTrainingSet
from synthetic_zones import SUBTYPES, generate_examples


def measure_accuracy(model, label, subtype):
    """Return the accuracy of `label` on new examples whose truth is proximity to `subtype`."""
    examples, is_near = generate_examples(300, seed=1)
    is_positive = examples.compute_probabilities(model) >= model.thresholds
    return (is_positive[:, model.labels.index(label)] == is_near[subtype]).mean()


def test_log_odds_jacobian_matches_finite_differences():
    examples, _ = generate_examples(30)
    rng = np.random.default_rng(2)
    for values in (examples.poi_features, examples.features.by_window, examples.features.by_pair):
        values[:] += rng.random(values.shape)
    coefficients = load_priors().build_label_prior("custom", SUBTYPES).means

    def compute_log_odds(shifts):
        return examples.compute_scores(shift_coefficients(coefficients, shifts)).log_odds[:, 0]

    steps = 1e-6 * np.eye(sum(array.size for array in coefficients))
    expected = [(compute_log_odds(step) - compute_log_odds(-step)) / 2e-6 for step in steps]
    actual = compute_log_odds_jacobian(
        examples, coefficients, examples.compute_scores(coefficients)
    )
    assert actual == pytest.approx(np.array(expected).T, rel=1e-4, abs=1e-6)


def test_fit_model_adds_custom_label_and_preserves_base_labels():
    examples, is_near = generate_examples(200)
    base = ZoneModel.pretrained()
    training_set = ZoneTrainingSet.from_examples(examples, {"school_zone": is_near["school"]})
    model = fit_model(training_set, base)
    assert model.labels == [*base.labels, "school_zone"]
    assert model.trained_on == base.trained_on | {"a": 200}
    assert measure_accuracy(model, "school_zone", "school") > 0.9
    coefficients = model.get_coefficients(base.subtypes)
    for actual, expected in zip(coefficients, base.coefficients, strict=True):
        assert (actual[:5] == expected).all()


def test_fit_model_activates_subtype_with_zero_prior_weight():
    examples, is_near = generate_examples(300)
    training_set = ZoneTrainingSet.from_examples(examples, {"security_zone": is_near["school"]})
    model = fit_model(training_set, ZoneModel.pretrained())
    assert measure_accuracy(model, "security_zone", "school") > 0.85


def test_fit_model_predicts_no_positives_when_label_has_none():
    examples, _ = generate_examples(40)
    model = fit_model(ZoneTrainingSet.from_examples(examples, {"never": np.zeros(40, bool)}))
    assert (examples.compute_probabilities(model) < model.thresholds).all()
