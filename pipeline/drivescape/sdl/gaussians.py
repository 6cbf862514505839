"""Gaussian mixtures, whose components are the probability spaces of the default method."""

from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Floats, Ints

_MIN_VARIANCE = 1e-4
MIN_EXPONENT = -300  # avoids zeros and slow subnormal numbers


def compute_quadratic_terms(points: Floats) -> Floats:
    """Return a row for each of `points`: its pairwise coordinate products, its coordinates and 1.

    A sum of these rows holds a Gaussian's sufficient statistics, called its moments here.
    """
    point_count, dimension_count = points.shape
    columns = np.ascontiguousarray(points.T)
    terms = np.ones(((dimension_count + 1) * (dimension_count + 2) // 2, point_count))
    start = 0
    for index, column in enumerate(columns):
        end = start + dimension_count - index
        np.multiply(column, columns[index:], out=terms[start:end])
        start = end
    terms[start:-1] = columns
    return terms.T


def get_point_counts(moments: Floats) -> Floats:
    """Return the number of points that each row of `moments` sums."""
    return moments[:, -1]


class Mixture(NamedTuple):
    """Gaussian components with full covariance, each weighted by its number of points."""

    counts: Floats
    centres: Floats
    covariances: Floats
    pooled_variances: Floats  # by dimension, over all components: the shrinkage target

    @classmethod
    def from_moments(cls, moments: Floats, pooled_variances: Floats | None = None) -> Self:
        """Estimate a component from each row of `moments`.

        The covariance of a component with few points retains its overall size, but is shrunk
        towards the shape of `pooled_variances`. If None, these are computed from `moments`.
        """
        dimension_count = int(np.sqrt(2 * moments.shape[1])) - 1
        counts = get_point_counts(moments)
        centres = moments[:, -1 - dimension_count : -1] / counts[:, None]
        rows, columns = np.triu_indices(dimension_count)
        scatter = np.empty((len(counts), dimension_count, dimension_count))
        scatter[:, rows, columns] = scatter[:, columns, rows] = moments[:, : len(rows)]
        scatter -= np.einsum("k,ki,kj->kij", counts, centres, centres)
        diagonals = np.einsum("kii->ki", scatter)
        if pooled_variances is None:
            pooled_variances = diagonals.sum(axis=0) / counts.sum() + _MIN_VARIANCE
        relative_sizes = ((diagonals / pooled_variances).mean(axis=1) + 1) / counts
        scatter += dimension_count * relative_sizes[:, None, None] * np.diag(pooled_variances)
        covariances = scatter / (counts + dimension_count)[:, None, None]
        return cls(counts, centres, covariances, pooled_variances)

    def compute_coefficients(self) -> Floats:
        """Return each component's coefficients for the quadratic terms of a point.

        Their dot product is log(count * density), up to a constant.
        """
        rows, columns = np.triu_indices(self.centres.shape[1])
        precisions = np.linalg.inv(self.covariances)
        linear = np.einsum("kij,kj->ki", precisions, self.centres)
        constant = np.log(self.counts) - np.linalg.slogdet(self.covariances).logabsdet / 2
        constant -= (linear * self.centres).sum(axis=1) / 2
        quadratic = -precisions[:, rows, columns] * np.where(rows == columns, 0.5, 1)
        return np.column_stack([quadratic, linear, constant])

    def project_components(self, direction: Floats, indices: Ints) -> tuple[Floats, Floats]:
        """Return the means and variances of the components `indices` along `direction`."""
        means = self.centres[indices] @ direction
        return means, self.covariances[indices] @ direction @ direction

    def pool_components(self, indices: Ints) -> tuple[Floats, Floats]:
        """Return the centre and covariance of the union of the components `indices`."""
        weights = self.counts[indices] / self.counts[indices].sum()
        centre = weights @ self.centres[indices]
        offsets = self.centres[indices] - centre
        within_covariance = np.einsum("k,kij->ij", weights, self.covariances[indices])
        return centre, within_covariance + (offsets.T * weights) @ offsets


def compute_responsibilities(terms: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
    """Return each component's (row) posterior for each point, and the points' log densities."""
    responsibilities = coefficients @ terms.T
    max_log_densities = responsibilities.max(axis=0)
    responsibilities -= max_log_densities
    # The floor is low enough that an isolated cluster's points still have a runner-up component.
    np.exp(np.maximum(responsibilities, MIN_EXPONENT, out=responsibilities), out=responsibilities)
    totals = responsibilities.sum(axis=0)
    responsibilities /= totals
    return responsibilities, max_log_densities + np.log(totals)


def find_neighbour_pairs(responsibilities: Floats) -> Ints:
    """Return a row for each pair of components that are the two most responsible for a point."""
    component_count = len(responsibilities)
    best = responsibilities.argmax(axis=0)
    without_best = responsibilities.copy()
    without_best[best, np.arange(len(best))] = -1
    is_adjacent = np.zeros((component_count, component_count), bool)
    is_adjacent[best, without_best.argmax(axis=0)] = True
    return np.argwhere(np.triu(is_adjacent | is_adjacent.T, 1))


def compute_line_density(
    positions: Floats, counts: Floats, means: Floats, variances: Floats
) -> Floats:
    """Return the points per unit length of a 1-D mixture at `positions`. It is always positive."""
    exponents = -0.5 * (positions[:, None] - means) ** 2 / variances
    return np.exp(np.maximum(exponents, MIN_EXPONENT)) @ (counts / np.sqrt(2 * np.pi * variances))
