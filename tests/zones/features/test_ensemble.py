import numpy as np
import pytest
from scipy.special import expit

from drivescape.zones.features.ensemble import Ensemble, MixtureComponent
from drivescape.zones.features.scoring import Coefficients

MIXTURE = [
    MixtureComponent(weight=0.25, constant=1, label_slope=2, survey_slope=0.5),
    MixtureComponent(weight=0.75, survey_slope=1),
]


@pytest.fixture
def ensemble():
    """Three label classifiers, then a survey classifier for the second label."""
    return Ensemble.from_classifiers(Coefficients(*np.zeros((4, 4, 1))), [1], [MIXTURE])


def test_label_probability_is_mixture_of_its_two_classifiers(ensemble):
    probabilities = ensemble.compute_probabilities(np.array([[9.0, -1.0, 9.0, 2.0]]))
    assert probabilities[0, 1] == pytest.approx(0.25 * 0.5 + 0.75 * expit(2))


def test_label_without_survey_classifier_keeps_its_probability(ensemble):
    probabilities = ensemble.compute_probabilities(np.array([[-2.0, 9.0, 0.5, 9.0]]))
    assert probabilities[0, [0, 2]] == pytest.approx(expit([-2, 0.5]), rel=1e-12)


def test_evidence_of_survey_classifier_is_added_to_its_label(ensemble):
    assert ensemble.sum_by_label(np.array([[1, 20, 300, 4000]])).tolist() == [[1, 4020, 300]]
