import numpy as np
import pytest

from drivescape.zones.engines.mamdani import (
    MEMBERSHIP_FAMILIES,
    UNUSED,
    FuzzySystem,
    compute_crisp_outputs,
    evaluate_population,
)
from reference_engines import build_skfuzzy_system, compute_skfuzzy_grades

LOW, AVERAGE, HIGH = range(3)
LIMITS = np.array([[-1.0] * 4, [3.0] * 4])


def make_random_system(variant, rng):
    family = MEMBERSHIP_FAMILIES[variant]
    defaults = np.tile(family.default_parameters, (5, 1, 1))
    rules = rng.integers(-1, 3, (12, 5), dtype=np.int8)
    rules[:, 4] = np.arange(12) % 3
    rules = rules[(rules[:, :4] != UNUSED).any(axis=1)]
    return FuzzySystem(LIMITS, family.constrain_parameters(rng.normal(defaults, 0.06)), rules)


def make_triangular_system(*rules):
    memberships = np.tile(MEMBERSHIP_FAMILIES["triangular"].default_parameters, (5, 1, 1))
    return FuzzySystem(LIMITS, memberships, np.array(rules, np.int8).reshape(-1, 5))


@pytest.mark.parametrize("variant", MEMBERSHIP_FAMILIES)
def test_membership_grades_match_scikit_fuzzy(variant):
    x = np.linspace(0, 1, 50)
    for terms in make_random_system(variant, np.random.default_rng(0)).memberships:
        expected = np.array(
            [compute_skfuzzy_grades(variant, x, parameters) for parameters in terms]
        )
        assert MEMBERSHIP_FAMILIES[variant].compute_grades(terms, x) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:Passing more than 2 positional arguments:DeprecationWarning")
@pytest.mark.parametrize("variant", MEMBERSHIP_FAMILIES)
def test_centroids_match_scikit_fuzzy(variant):
    rng = np.random.default_rng(1)
    system = make_random_system(variant, rng)
    beliefs = rng.uniform(-1.5, 3.5, (40, 4))
    expected = [
        value or 0 for value in map(build_skfuzzy_system(variant, system, 1001, 1001), beliefs)
    ]
    assert np.ptp(expected) > 0.2
    assert compute_crisp_outputs(
        MEMBERSHIP_FAMILIES[variant], [system], beliefs
    ).ravel() == pytest.approx(expected, abs=0.003)


def test_output_is_triangle_centroid_when_rule_fires_fully():
    system = make_triangular_system([HIGH, UNUSED, LOW, UNUSED, HIGH])
    output = compute_crisp_outputs(
        MEMBERSHIP_FAMILIES["triangular"], [system], np.array([[3.0, 0, -1, 0]])
    )
    assert output.item() == pytest.approx(5 / 6, abs=1e-3)


@pytest.mark.parametrize(
    "rules", [[], [[HIGH, UNUSED, UNUSED, UNUSED, HIGH]], [[LOW, LOW, LOW, LOW, UNUSED]]]
)
def test_confidence_is_zero_when_no_rule_fires(rules):
    assert (
        compute_crisp_outputs(
            MEMBERSHIP_FAMILIES["triangular"], [make_triangular_system(*rules)], LIMITS[:1]
        ).item()
        == 0
    )


def test_vertical_edge_has_grade_one_at_corner():
    grades = MEMBERSHIP_FAMILIES["triangular"].compute_grades(
        np.array([[0.5, 0.5, 1]]), np.array([0.4, 0.5, 0.75])
    )
    assert grades.tolist() == [[0, 1, 0.5]]


def test_systems_use_separate_belief_columns():
    rng = np.random.default_rng(3)
    systems = [
        make_random_system("triangular", rng),
        make_triangular_system([LOW, UNUSED, UNUSED, UNUSED, HIGH]),
    ]
    beliefs = rng.uniform(-1, 3, (2, 20, 4))
    family = MEMBERSHIP_FAMILIES["triangular"]
    expected = [
        compute_crisp_outputs(family, [system], inputs)
        for system, inputs in zip(systems, beliefs, strict=True)
    ]
    assert (compute_crisp_outputs(family, systems, np.hstack(beliefs)) == np.hstack(expected)).all()


def test_population_evaluation_matches_individual_evaluation():
    rng = np.random.default_rng(2)
    family = MEMBERSHIP_FAMILIES["bell"]
    inputs = rng.random((4, 9))
    memberships = np.stack([make_random_system("bell", rng).memberships for _ in range(3)])
    rules = rng.integers(-1, 3, (3, 8, 5), dtype=np.int8)
    for index in range(3):
        rows = slice(index, index + 1)
        expected = evaluate_population(family, memberships[rows], rules[rows], inputs)
        assert (
            evaluate_population(family, memberships, rules[rows], inputs)[rows] == expected
        ).all()
        assert (
            evaluate_population(family, memberships[rows], rules, inputs)[rows] == expected
        ).all()
