from dataclasses import replace

import numpy as np
import pytest

from drivescape import ZoneModel
from drivescape.zones.features.columns import TERMS, WINDOW_COLUMNS
from drivescape.zones.training.fitting import fit_model
from drivescape.zones.training.survey_examples import SurveyExamples
from drivescape.zones.training.survey_fitting import calibrate_thresholds, fit_survey_classifiers
from drivescape.zones.training.training_set import ZoneTrainingSet
from synthetic_zones import generate_examples

LABEL = "motor_service_area"
EXAMPLE_COUNT = 400


@pytest.fixture
def label_model():
    return replace(ZoneModel.pretrained(), surveys=None)


def make_survey(examples, truth, name="town"):
    length_m = np.full(len(truth), 1000.0)
    return SurveyExamples(name, LABEL, examples, truth, length_m, np.zeros(len(truth), bool))


def fit_main_road_coefficient(label_model, surveys):
    odds = fit_survey_classifiers(surveys, label_model.labels).coefficients.odds
    return odds[0, TERMS["odds"].index("main_road")]


def test_survey_classifier_learns_only_differences_within_a_survey(label_model):
    """One survey has main roads and a permissive definition; the other has neither."""
    examples, is_near = generate_examples(2 * EXAMPLE_COUNT)
    is_main_road = np.arange(len(examples)) < EXAMPLE_COUNT
    examples.features.by_window[:, WINDOW_COLUMNS.main_road] = is_main_road
    truth = is_near["fuel"] | (is_main_road & is_near["school"])
    separate = [
        make_survey(examples[mask], truth[mask], name)
        for name, mask in (("permissive", is_main_road), ("strict", ~is_main_road))
    ]
    assert abs(fit_main_road_coefficient(label_model, separate)) < 0.03
    assert fit_main_road_coefficient(label_model, [make_survey(examples, truth)]) > 0.1


def test_survey_classifier_changes_only_its_label(label_model):
    examples, is_near = generate_examples(EXAMPLE_COUNT)
    surveys = [make_survey(examples, is_near["fuel"])]
    model = replace(label_model, surveys=fit_survey_classifiers(surveys, label_model.labels))
    is_changed = examples.compute_probabilities(model) != examples.compute_probabilities(
        label_model
    )
    assert is_changed.any(axis=0).tolist() == [label == LABEL for label in model.labels]
    assert model.surveys.trained_on == ["town"]


@pytest.mark.parametrize("boundary", [0.4, 0.5])
def test_threshold_moves_to_boundary_of_surveys_and_used_sections(label_model, boundary):
    examples, _ = generate_examples(10 * EXAMPLE_COUNT)
    index = label_model.labels.index(LABEL)
    probabilities = examples.compute_probabilities(label_model)[:, index]
    truth = probabilities >= boundary
    # The held-out sections have another boundary, and are the majority.
    is_used = np.arange(len(truth)) < len(truth) // 4
    section_truth = np.where(is_used, truth, probabilities >= 0.9 - boundary)
    training_set = ZoneTrainingSet.from_examples(examples, {LABEL: section_truth})
    model = calibrate_thresholds(label_model, [make_survey(examples, truth)], training_set, is_used)
    assert model.thresholds[index] == pytest.approx(boundary, abs=0.015)
    assert (np.delete(model.thresholds, index) == np.delete(label_model.thresholds, index)).all()


def test_extending_a_model_keeps_its_survey_classifiers():
    examples, is_near = generate_examples(60)
    base = ZoneModel.pretrained()
    model = fit_model(ZoneTrainingSet.from_examples(examples, {"school": is_near["school"]}), base)
    expected = examples.compute_probabilities(base)
    assert examples.compute_probabilities(model)[:, :5] == pytest.approx(expected)
