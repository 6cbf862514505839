"""Linking of neighbouring mixture components into clusters, unless a density valley is between."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from drivescape.core.arrays import Floats, Ints
from drivescape.sdl.gaussians import (
    Mixture,
    compute_line_density,
    compute_quadratic_terms,
    compute_responsibilities,
    find_neighbour_pairs,
)
from drivescape.sdl.probability_space import compute_space_distance, renumber_labels

_MIN_SADDLE_RATIO = 0.05  # of the saddle's density to the lower cluster's peak density
_MIN_VALLEY_NATS = 2.5  # the evidence at which two clusters remain separate
# A chain of Gaussians along a curve or surface always dips between them, so it needs more evidence.
_MIN_MANIFOLD_VALLEY_NATS = 5.5
_MIN_MANIFOLD_ELONGATION = 1.7
# A cluster is curved if the density at its centroid is below this fraction of its lowest peak.
_CURVED_DENSITY_RATIO = 0.5
_SMALL_SAMPLE_PENALTY_NATS = 6.0  # times dimensions per point: small groups always appear separate
_RIDGELINE_WEIGHTS = expit(np.r_[-30, np.linspace(-6, 6, 31), 30])


def link_components(points: Floats, mixture: Mixture) -> Ints:
    """Return the cluster of each component. Pairs are tested by descending saddle density."""
    coefficients = mixture.compute_coefficients()
    responsibilities, _ = compute_responsibilities(compute_quadratic_terms(points), coefficients)

    def compute_log_density(positions: Floats) -> Floats:
        return compute_responsibilities(compute_quadratic_terms(positions), coefficients)[1]

    pairs = find_neighbour_pairs(responsibilities)
    peaks = compute_log_density(mixture.centres)
    saddles = np.array(
        [compute_log_density(_sample_ridgeline(mixture, pair)).min() for pair in pairs]
    )
    clusters = np.arange(len(peaks))
    for index in np.argsort(-saddles, kind="stable"):
        pair = pairs[index]
        if clusters[pair[0]] == clusters[pair[1]]:
            continue
        groups = [np.flatnonzero(clusters == cluster) for cluster in clusters[pair]]
        lower_peak = min(peaks[group].max() for group in groups)
        if saddles[index] < lower_peak + np.log(_MIN_SADDLE_RATIO):
            continue
        centroids = np.array([mixture.pool_components(group)[0] for group in groups])
        thresholds = [peaks[group].min() + np.log(_CURVED_DENSITY_RATIO) for group in groups]
        is_curved = np.any(compute_log_density(centroids) < thresholds)
        if is_curved or _compute_elongation(mixture, pair) > _MIN_MANIFOLD_ELONGATION:
            sides = [pair[:1], pair[1:]]
            min_valley_nats = _MIN_MANIFOLD_VALLEY_NATS
        else:
            sides = groups
            min_valley_nats = _MIN_VALLEY_NATS
        if _compute_valley_nats(points, responsibilities, mixture, sides) < min_valley_nats:
            clusters[groups[1]] = clusters[pair[0]]
    return renumber_labels(clusters)


def _sample_ridgeline(mixture: Mixture, pair: Ints) -> Floats:
    """Return points on the density ridgeline, a curve between the centres of `pair`."""
    weights = np.column_stack([1 - _RIDGELINE_WEIGHTS, _RIDGELINE_WEIGHTS])
    precisions = np.linalg.inv(mixture.covariances[pair])
    weighted_centres = np.einsum("sk,kij,kj->si", weights, precisions, mixture.centres[pair])
    weighted_precisions = np.einsum("sk,kij->sij", weights, precisions)
    return np.linalg.solve(weighted_precisions, weighted_centres[..., None])[..., 0]


def _compute_elongation(mixture: Mixture, pair: Ints) -> float:
    """Return the ratio of `pair`'s extent towards each other to their minimum thickness.

    Coordinates are whitened so that the ratio is 1 for components of the average shape.
    """
    mean_covariance = np.average(mixture.covariances, axis=0, weights=mixture.counts)
    whitening = np.linalg.inv(np.linalg.cholesky(mean_covariance))
    covariances = whitening @ mixture.covariances[pair] @ whitening.T
    offset = whitening @ (mixture.centres[pair[1]] - mixture.centres[pair[0]])
    variances = (offset @ offset + 1e-12) / (np.linalg.inv(covariances) @ offset @ offset + 1e-12)
    return float(np.prod(variances / np.linalg.eigvalsh(covariances)[:, 0]) ** 0.25)


def _compute_valley_nats(
    points: Floats, responsibilities: Floats, mixture: Mixture, sides: Sequence[Ints]
) -> float:
    """Return the evidence for a density valley between the two sets of components in `sides`.

    It is the log-likelihood ratio, along their LDA axis, of the mixture to the mixture with the
    valley filled in. It is 0 if their probability-space distance along that axis is zero.
    """
    centres, covariances = map(np.array, zip(*map(mixture.pool_components, sides), strict=True))
    direction = np.linalg.solve(covariances[0] + covariances[1], centres[1] - centres[0])
    direction = direction.astype(float)
    means = centres @ direction
    scales = np.sqrt(covariances @ direction @ direction)
    if compute_space_distance(np.diff(means), scales.sum()) == 0:
        return 0.0
    components = np.concatenate(sides)
    counts = mixture.counts[components]
    grid, step = np.linspace(means[0], means[1], 200, retstep=True)
    density = compute_line_density(grid, counts, *mixture.project_components(direction, components))
    filled = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    log_ratios = np.interp(points @ direction, grid, np.log(filled / density), left=0, right=0)
    normalisation_nats = counts.sum() * np.log1p((filled - density).sum() * step / counts.sum())
    inverse_count_sum = sum(1 / mixture.counts[side].sum() for side in sides)
    penalty_nats = _SMALL_SAMPLE_PENALTY_NATS * len(direction) * inverse_count_sum
    return normalisation_nats - responsibilities[components].sum(axis=0) @ log_ratios - penalty_nats
