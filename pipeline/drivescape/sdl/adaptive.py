"""The default method: split into small regions, run EM and merge by likelihood, then link."""

from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.sdl.gaussians import (
    MIN_EXPONENT,
    Mixture,
    compute_line_density,
    compute_quadratic_terms,
    compute_responsibilities,
    find_neighbour_pairs,
    get_point_counts,
)
from drivescape.sdl.linking import link_components
from drivescape.sdl.preprocessing import Standardiser, dequantise_columns
from drivescape.sdl.probability_space import group_rows_by_label

_MIN_SPLIT_POINTS = 12
_MAX_REGION_FRACTION = 1 / 200  # of all points

_MIN_COMPONENT_POINTS = 3
_MIN_RESPONSIBILITY = 1e-3  # for a point to be included in the test of a merge
_EM_ITERATIONS_PER_ROUND = 3
_FINAL_EM_ITERATIONS = 15
_DIRECTION_PENALTY_NATS = 2.0  # per dimension of a direction that was fitted to the points


class MixtureModel(NamedTuple):
    """A model that assigns a point to the cluster with the highest total component density."""

    standardiser: Standardiser
    coefficients: Floats  # from `Mixture.compute_coefficients`
    clusters: Ints  # by component

    def predict_labels(self, points: Floats) -> Ints:
        """Return the cluster of each of `points`."""
        terms = compute_quadratic_terms(self.standardiser.transform_points(points))
        responsibilities, _ = compute_responsibilities(terms, self.coefficients)
        labels = np.unique(self.clusters)
        return labels[((labels[:, None] == self.clusters) @ responsibilities).argmax(axis=0)]

    def select_spaces(self, indices: Ints, clusters: Ints) -> Self:
        """Return a model with only the components `indices`. `clusters` relabels all of them."""
        return self._replace(coefficients=self.coefficients[indices], clusters=clusters[indices])


def fit_adaptive_model(points: Floats) -> MixtureModel:
    """Return the model of `points`. It does not depend on the order of the rows."""
    points = dequantise_columns(points[np.lexsort(points.T)])
    standardiser = Standardiser.from_points(points)
    if not len(standardiser.relative_scales):  # all columns are constant
        return MixtureModel(standardiser, np.zeros((1, 1)), np.zeros(1, np.intp))
    points = standardiser.transform_points(points)
    mixture = _fit_mixture(points, _split_into_regions(points, standardiser.relative_scales))
    clusters = link_components(points, mixture)
    return MixtureModel(standardiser, mixture.compute_coefficients(), clusters)


def _split_into_regions(points: Floats, relative_scales: Floats) -> Ints:
    """Bisect `points` recursively, and return the region index of each."""
    point_count, dimension_count = points.shape
    split_size = max(_MIN_SPLIT_POINTS + dimension_count, int(point_count * _MAX_REGION_FRACTION))
    split_size = min(split_size, max(point_count // 4, 8))
    regions = np.zeros(point_count, np.intp)
    stack = [np.arange(point_count)]
    region_count = 0
    while stack:
        rows = stack.pop()
        if len(rows) >= split_size:
            is_above = _find_best_split(points[rows], relative_scales, max(2, split_size // 6))
            if 0 < is_above.sum() < len(rows):
                stack += [rows[is_above], rows[~is_above]]
                continue
        regions[rows] = region_count
        region_count += 1
    return regions


def _find_best_split(points: Floats, relative_scales: Floats, min_points: int) -> Bools:
    """Return which `points` are above the best Otsu threshold that leaves `min_points` per side.

    The directions tried are each coordinate axis, and the principal axis both in standardised
    units and in the input's proportions, which `relative_scales` restores.
    """
    point_count = len(points)
    offsets = points - points.mean(axis=0)
    scatter = offsets.T @ offsets
    input_scatter = scatter * np.outer(relative_scales, relative_scales)
    standardised_axis = np.linalg.eigh(scatter).eigenvectors[:, -1]
    input_axis = np.linalg.eigh(input_scatter).eigenvectors[:, -1] * relative_scales
    projections = np.column_stack([offsets @ standardised_axis, offsets @ input_axis, offsets])
    sorted_projections = np.sort(projections, axis=0)
    lower_counts = np.arange(1, point_count)[:, None]
    lower_sums = np.cumsum(sorted_projections, axis=0)[:-1]
    explained_variance = lower_sums**2 / (lower_counts * (point_count - lower_counts))
    explained_variance /= sorted_projections.var(axis=0) + 1e-12
    # The coordinate axes are penalised, since one of many is likely to split well by accident.
    explained_variance[:, 2:] -= 0.03 + 0.5 / np.sqrt(point_count)
    explained_variance[: min_points - 1] = explained_variance[point_count - min_points :] = -np.inf
    rank, direction = np.unravel_index(explained_variance.argmax(), explained_variance.shape)
    return projections[:, direction] > sorted_projections[rank, direction] + 1e-12


class _EmState(NamedTuple):
    """The result of an EM iteration."""

    moments: Floats  # by component
    responsibilities: Floats  # by component and point
    log_densities: Floats  # by point


def _fit_mixture(points: Floats, regions: Ints) -> Mixture:
    """Alternate EM and merging, starting with one component for each of `regions`.

    It ends when no merge is accepted after `_FINAL_EM_ITERATIONS`.
    """
    terms = np.ascontiguousarray(compute_quadratic_terms(points))
    moments = np.array([terms[rows].sum(axis=0) for rows in group_rows_by_label(regions)])
    iteration_count = _EM_ITERATIONS_PER_ROUND
    while True:
        state = _run_em(terms, moments, iteration_count)
        moments = _merge_components(points, terms, state)
        if len(moments) < len(state.moments):
            iteration_count = _EM_ITERATIONS_PER_ROUND
        elif iteration_count < _FINAL_EM_ITERATIONS:
            iteration_count = _FINAL_EM_ITERATIONS
        else:
            return Mixture.from_moments(moments)


def _run_em(terms: Floats, moments: Floats, iteration_count: int) -> _EmState:
    """Run `iteration_count` EM iterations, dropping components with too few points."""
    for _ in range(iteration_count):
        counts = get_point_counts(moments)
        mixture = Mixture.from_moments(moments[counts >= min(_MIN_COMPONENT_POINTS, counts.max())])
        coefficients = mixture.compute_coefficients()
        responsibilities, log_densities = compute_responsibilities(terms, coefficients)
        moments = responsibilities @ terms
    return _EmState(moments, responsibilities, log_densities)


def _merge_components(points: Floats, terms: Floats, state: _EmState) -> Floats:
    """Return the moments after merging pairs whose parameter cost exceeds their likelihood gain.

    Pairs are taken greedily by cost per point, and a component is in at most one merge.
    """
    pairs = find_neighbour_pairs(state.responsibilities)
    if not len(pairs):
        return state.moments
    mixture = Mixture.from_moments(state.moments)
    unions = Mixture.from_moments(state.moments[pairs].sum(axis=1), mixture.pooled_variances)
    costs_nats = -_compute_parameter_savings(mixture.counts[pairs], points.shape[1])
    is_member = state.responsibilities > _MIN_RESPONSIBILITY

    def select_members(pair: Ints) -> tuple[Ints, Floats]:
        """Return the rows of the points in either component, and their summed responsibility."""
        rows = np.flatnonzero(is_member[pair[0]] | is_member[pair[1]])
        return rows, state.responsibilities[pair[0], rows] + state.responsibilities[pair[1], rows]

    for index, coefficients in enumerate(unions.compute_coefficients()):
        rows, weights = select_members(pairs[index])
        log_ratios = np.clip(
            terms[rows] @ coefficients - state.log_densities[rows], MIN_EXPONENT, 50
        )
        costs_nats[index] -= np.log(np.maximum(1 - weights, 0) + np.exp(log_ratios)).sum()

    moments = state.moments.copy()
    is_retained = np.ones(len(moments), bool)
    is_available = np.ones(len(moments), bool)
    order = np.argsort(costs_nats / unions.counts, kind="stable")
    for pair in pairs[order[: np.sum(costs_nats < 0)]]:
        if is_available[pair].all():
            rows, weights = select_members(pair)
            if _is_bimodal_on_line(points[rows], weights, mixture, pair):
                continue
            moments[pair[0]] += moments[pair[1]]
            is_retained[pair[1]] = False
        is_available[pair] = False
    return moments[is_retained]


def _compute_parameter_savings(pair_counts: Floats, dimension_count: int) -> Floats:
    """Return the nats that merging each pair saves: by BIC for a centre, AIC for a covariance."""

    def compute_covariance_cost(counts: Floats) -> Floats:
        return dimension_count * (dimension_count + 1) / 2 * counts / (counts + dimension_count)

    merged_counts = pair_counts.sum(axis=1)
    centre_cost = (dimension_count + 1) / 2 * np.log(merged_counts)
    separate_cost = compute_covariance_cost(pair_counts).sum(axis=1)
    return centre_cost + separate_cost - compute_covariance_cost(merged_counts)


def _is_bimodal_on_line(points: Floats, weights: Floats, mixture: Mixture, pair: Ints) -> bool:
    """Return whether two Gaussians fit `points` clearly better than one along `pair`'s LDA axis.

    In high dimensions, the cost of a second covariance would otherwise mask the separation.
    """
    counts = mixture.counts[pair]
    proportions = counts / counts.sum()
    total_count = counts.sum(keepdims=True)
    covariance = np.einsum("k,kij->ij", proportions, mixture.covariances[pair])
    direction = np.linalg.solve(covariance, mixture.centres[pair[1]] - mixture.centres[pair[0]])
    if not direction.any():
        return False
    means, variances = mixture.project_components(direction, pair)
    within_variance = np.atleast_1d(proportions @ variances)
    between_variance = proportions.prod() * np.diff(means) ** 2
    positions = points @ direction
    separate_density = compute_line_density(positions, counts, means, within_variance)
    merged_density = compute_line_density(
        positions,
        counts=total_count,
        means=np.atleast_1d(proportions @ means),
        variances=within_variance + between_variance,
    )
    penalty_nats = _DIRECTION_PENALTY_NATS * len(direction) + np.log(total_count[0])
    return bool(weights @ np.log(separate_density / merged_density) > penalty_nats)
