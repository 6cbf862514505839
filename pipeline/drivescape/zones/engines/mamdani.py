"""Mamdani inference: minimum for AND and implication, maximum for aggregation, centroid output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel, kernel

FUZZY_TERMS = ("low", "average", "high")
OUTPUT_POINTS = np.linspace(0.0, 1.0, 101)
UNUSED = -1  # as an antecedent, matches any value; as the consequent, disables the rule

_TERM_CENTRES = np.array([[0.0], [0.5], [1.0]])
_MIN_SCALE = 0.01
_MIN_EDGE_WIDTH = 1e-12
_MIN_AREA = 1e-12


def _evaluate_triangle(x: Floats, a: Floats, b: Floats, c: Floats) -> Floats:
    return _evaluate_trapezoid(x, a, b, b, c)


def _evaluate_trapezoid(x: Floats, a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    # Measured from the top, so that a vertical edge still has grade 1 at its corner.
    left = (b - x) / np.maximum(b - a, _MIN_EDGE_WIDTH)
    right = (x - c) / np.maximum(d - c, _MIN_EDGE_WIDTH)
    return np.clip(1 - np.maximum(left, right), 0, 1)


def _evaluate_gaussian(x: Floats, mean: Floats, sigma: Floats) -> Floats:
    return np.exp(-0.5 * np.square((x - mean) / sigma))


def _evaluate_combined_gaussian(
    x: Floats, left_mean: Floats, right_mean: Floats, left_sigma: Floats, right_sigma: Floats
) -> Floats:
    left = (left_mean - x) / left_sigma
    right = (x - right_mean) / right_sigma
    # If the means are in reverse order, equation 17 takes the minimum of the two Gaussians.
    is_reversed = left_mean > right_mean
    distance = np.maximum(np.maximum(left, right), -np.minimum(left, right) * is_reversed)
    return np.exp(-0.5 * np.square(distance))


def _evaluate_bell(x: Floats, centre: Floats, width: Floats, steepness: Floats) -> Floats:
    return 1 / (1 + np.square((x - centre) / width) ** steepness)


class MembershipFamily(NamedTuple):
    """A family of membership functions. Its parameters are positions, followed by scales."""

    function: Callable[..., Floats]
    position_offsets: tuple[float, ...]  # defaults, relative to a term's centre
    default_scales: tuple[float, ...] = ()

    @property
    def default_parameters(self) -> Floats:
        """A row of parameters for each term. Adjacent terms intersect at a grade of about 0.5."""
        scales = np.tile(self.default_scales, (len(FUZZY_TERMS), 1))
        return np.hstack([_TERM_CENTRES + self.position_offsets, scales])

    def compute_grades(self, parameters: Floats, x: Floats) -> Floats:
        """Return the membership grades, with the shape (..., terms, points).

        `parameters` has the shape (..., terms, parameters) and `x` the shape (..., points).
        """
        columns = (parameters[..., index, None] for index in range(parameters.shape[-1]))
        return np.ascontiguousarray(self.function(x[..., None, :], *columns))

    def constrain_parameters(self, parameters: Floats) -> Floats:
        """Return `parameters` with the positions sorted and the scales at least _MIN_SCALE."""
        position_count = len(self.position_offsets)
        positions = np.sort(parameters[..., :position_count])
        scales = np.maximum(parameters[..., position_count:], _MIN_SCALE)
        return np.concatenate([positions, scales], axis=-1)


MEMBERSHIP_FAMILIES = {
    "triangular": MembershipFamily(_evaluate_triangle, (-0.5, 0.0, 0.5)),
    "trapezoidal": MembershipFamily(_evaluate_trapezoid, (-0.45, -0.05, 0.05, 0.45)),
    "gaussian": MembershipFamily(_evaluate_gaussian, (0.0,), (0.21,)),
    "combined-gaussian": MembershipFamily(_evaluate_combined_gaussian, (-0.05, 0.05), (0.17, 0.17)),
    "bell": MembershipFamily(_evaluate_bell, (0.0,), (0.25, 2.0)),
}


class FuzzySystem(NamedTuple):
    """The Mamdani system of one label. Field names are keys in a stored engine."""

    limits: Floats  # (2, inputs): the beliefs that map to 0 and 1 in each input's universe
    memberships: Floats  # (inputs + 1, terms, parameters), with the output last
    rules: Ints  # (rules, inputs + 1): a term or UNUSED for each input, then for the output


def compute_crisp_outputs(
    family: MembershipFamily, systems: list[FuzzySystem], beliefs: Floats
) -> Floats:
    """Return a confidence column for each of `systems`. `beliefs` has their inputs in order."""
    inputs = scale_to_universe(beliefs, np.hstack([system.limits for system in systems]))
    largest_rule_base = max((system.rules for system in systems), key=len)
    rules = np.full((len(systems), *largest_rule_base.shape), UNUSED, np.int8)
    for padded_rules, system in zip(rules, systems, strict=True):
        padded_rules[: len(system.rules)] = system.rules
    memberships = np.array([system.memberships for system in systems])
    inputs = inputs.reshape(len(systems), -1, len(beliefs))
    return evaluate_population(family, memberships, rules, inputs).T


def scale_to_universe(beliefs: Floats, limits: Floats) -> Floats:
    """Scale `beliefs` from `limits` to 0 to 1, clip them, and transpose to (inputs, samples)."""
    lower, upper = limits
    return np.clip((beliefs - lower) / (upper - lower), 0, 1).T.copy()


def evaluate_population(
    family: MembershipFamily, memberships: Floats, rules: Ints, inputs: Floats
) -> Floats:
    """Return the crisp outputs of several systems, with the shape (systems, samples).

    The first axis of `memberships` and `rules` is the system. It is broadcast if its length is 1.
    """
    input_grades = family.compute_grades(memberships[:, :-1], inputs)
    output_grades = family.compute_grades(memberships[:, -1], OUTPUT_POINTS)
    return _compute_centroids(input_grades, output_grades, rules)


@kernel
def _compute_centroids(input_grades: Floats, output_grades: Floats, rules: Ints) -> Floats:
    """Return the centroid of the aggregated output set, by system and sample."""
    # The innermost loops are over the samples, so that the compiler can vectorise them.
    membership_count, _, term_count, sample_count = input_grades.shape
    centroids = np.empty((max(membership_count, len(rules)), sample_count))
    strength = np.empty(sample_count)
    area = np.empty(sample_count)
    activations = np.empty((term_count, sample_count))
    for system in range(len(centroids)):
        membership = system % membership_count
        _fire_rules(input_grades[membership], rules[system % len(rules)], strength, activations)
        moment = centroids[system]  # holds the first moment until it is divided by the area
        area.fill(0.0)
        moment.fill(0.0)
        _integrate_output(output_grades[membership], activations, area, moment)
        for i in range(sample_count):
            # The confidence is 0 if no rule fires.
            moment[i] = moment[i] / area[i] if area[i] > _MIN_AREA else 0.0
    return centroids


@inline_kernel
def _integrate_output(grades: Floats, activations: Floats, area: Floats, moment: Floats) -> None:
    """Add the area and first moment of each sample's output set, by the trapezoidal rule."""
    low = activations[0]
    average = activations[1]
    high = activations[2]
    point_count = grades.shape[1]
    for point in range(point_count):
        z = point / (point_count - 1)
        weight = 0.5 if point == 0 or point == point_count - 1 else 1.0
        low_z = grades[0, point]
        average_z = grades[1, point]
        high_z = grades[2, point]
        for i in range(len(area)):
            grade = max(min(low[i], low_z), min(average[i], average_z), min(high[i], high_z))
            area[i] += grade * weight
            moment[i] += grade * (weight * z)


@kernel
def _fire_rules(grades: Floats, rules: Ints, strength: Floats, activations: Floats) -> None:
    """Fill `activations` with each output term's maximum firing strength."""
    activations.fill(0.0)
    for rule in rules:
        if rule[-1] == UNUSED:
            continue
        strength.fill(1.0)
        for variable in range(len(grades)):
            if rule[variable] != UNUSED:
                grade = grades[variable, rule[variable]]
                for i in range(len(strength)):
                    strength[i] = min(strength[i], grade[i])
        activation = activations[rule[-1]]
        for i in range(len(strength)):
            activation[i] = max(activation[i], strength[i])
