import numpy as np
import pytest

from drivescape.zones.engines.fuzzy import train_system
from drivescape.zones.engines.mamdani import MEMBERSHIP_FAMILIES, UNUSED, compute_crisp_outputs
from drivescape.zones.engines.settings import FuzzySettings
from drivescape.zones.engines.training_data import BeliefSamples, BeliefTrainingData, Fold

FAMILY = MEMBERSHIP_FAMILIES["gaussian"]


def generate_samples(rule, seed):
    beliefs = np.random.default_rng(seed).random((200, 4))
    return BeliefSamples(beliefs, rule(beliefs)[:, None])


def train_on_rule(rule, seed=0, **settings):
    all_samples = generate_samples(rule, 0)
    data = BeliefTrainingData(
        all_samples, [Fold(generate_samples(rule, 1), generate_samples(rule, 2))], np.array([0.5])
    )
    return train_system(FAMILY, data, FuzzySettings(**settings), np.random.default_rng(seed))


def measure_accuracy(system, rule):
    samples = generate_samples(rule, 3)
    return (
        (compute_crisp_outputs(FAMILY, [system], samples.beliefs) > 0.5) == samples.labels
    ).mean()


def evaluate_xor(beliefs):
    return (beliefs[:, 0] > 0.45) != (beliefs[:, 2] > 0.45)


def test_rule_search_learns_xor():
    def search_and_score(rule_generations, seed=0):
        system = train_on_rule(
            evaluate_xor, seed, rule_generations=rule_generations, tuning_generations=1
        )
        return measure_accuracy(system, evaluate_xor)

    assert np.mean([search_and_score(1, seed) for seed in range(5)]) < 0.8
    assert search_and_score(150) > 0.85  # at 50 generations, some seeds have not converged


def test_membership_tuning_improves_accuracy():
    def is_above_boundary(beliefs):
        return beliefs[:, 1] > 0.35

    tuned = train_on_rule(is_above_boundary, tuning_generations=60)
    untuned = tuned._replace(memberships=np.tile(FAMILY.default_parameters, (5, 1, 1)))
    assert (
        measure_accuracy(untuned, is_above_boundary) + 0.03
        < measure_accuracy(tuned, is_above_boundary)
        > 0.97
    )


@pytest.mark.parametrize("max_rules", [1, 3])
def test_rule_base_respects_max_rules_and_has_no_empty_rule(max_rules):
    rules = train_on_rule(evaluate_xor, max_rules=max_rules, tuning_generations=1).rules
    assert 0 < len(rules) <= max_rules
    assert (rules[:, :4] != UNUSED).any(axis=1).all()
