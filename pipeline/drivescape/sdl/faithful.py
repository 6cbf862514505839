"""The paper's Table 1: split by modulus, exchange between neighbours, merge at distance zero."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from drivescape.core.arrays import Floats, Ints, select_rows
from drivescape.sdl.probability_space import (
    ProbabilitySpaces,
    SpaceFitter,
    compute_space_distance,
    group_rows_by_label,
    renumber_labels,
)

_MIN_REGION_POINTS = 8
_MAX_DOUBLINGS = 8


class NearestSpaceModel(NamedTuple):
    """A model that assigns a point to the cluster of the nearest probability space."""

    spaces: ProbabilitySpaces
    clusters: Ints  # by space

    def predict_labels(self, points: Floats) -> Ints:
        """Return the cluster of each of `points`."""
        return self.clusters[_find_nearest_spaces(points, self.spaces)]

    def select_spaces(self, indices: Ints, clusters: Ints) -> Self:
        """Return a model with only the spaces `indices`. `clusters` relabels all the spaces."""
        return type(self)(select_rows(self.spaces, indices), clusters[indices])


def fit_faithful_model(
    points: Floats, fitter: SpaceFitter, demand: int | None
) -> NearestSpaceModel:
    """Double the number of regions repeatedly, and return the best model.

    With `demand`, the search stops at that many clusters, and the nearest count is best. Without
    it, the search stops when a doubling adds no cluster. The first doubling never stops it,
    because the first two halves often overlap.
    """
    moduli = np.linalg.norm(points, axis=1)
    regions: Ints = np.zeros(len(points), np.intp)
    best_model = _merge_overlapping_spaces(fitter.fit_spaces(points, regions))
    for doubling in range(_MAX_DOUBLINGS):
        regions = _exchange_points(points, _halve_regions(regions, moduli), fitter)
        model = _merge_overlapping_spaces(fitter.fit_spaces(points, regions))
        cluster_count = model.clusters.max() + 1
        best_count = best_model.clusters.max() + 1
        if demand:
            is_better = abs(cluster_count - demand) < abs(best_count - demand)
            should_stop = cluster_count >= demand
        else:
            is_better = cluster_count > best_count
            should_stop = doubling > 0 and not is_better
        if is_better:
            best_model = model
        if should_stop:
            break
    return best_model


def _halve_regions(regions: Ints, moduli: Floats) -> Ints:
    """Return new `regions`, in which each large enough region is split at its mean modulus."""
    halves = 2 * regions
    for rows in group_rows_by_label(regions):
        if len(rows) >= 2 * _MIN_REGION_POINTS:
            halves[rows] += moduli[rows] > moduli[rows].mean()
    return renumber_labels(halves)


def _exchange_points(points: Floats, regions: Ints, fitter: SpaceFitter) -> Ints:
    """Return `regions` after one pass that reassigns points between consecutive regions."""
    spaces = fitter.fit_spaces(points, regions)
    regions = regions.copy()
    for region in range(len(spaces.centres) - 1):
        pair = select_rows(spaces, slice(region, region + 2))
        rows = np.flatnonzero((regions == region) | (regions == region + 1))
        regions[rows] = region + _find_nearest_spaces(points[rows], pair)
    return renumber_labels(regions)


def _merge_overlapping_spaces(spaces: ProbabilitySpaces) -> NearestSpaceModel:
    """Return a model whose clusters are the connected components of `spaces` at distance zero."""
    adjacency = [
        compute_space_distance(spaces.centres - centre, spaces.scales + scale) == 0
        for centre, scale in zip(spaces.centres, spaces.scales, strict=True)
    ]
    _, clusters = connected_components(np.array(adjacency))
    return NearestSpaceModel(spaces, clusters.astype(np.intp))


def _find_nearest_spaces(points: Floats, spaces: ProbabilitySpaces) -> Ints:
    """Return the index of the nearest space to each of `points`. The nearest centre breaks ties."""
    distances = spaces.compute_distances(points)
    centre_distances = spaces._replace(scales=0 * spaces.scales).compute_distances(points)
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    return np.where(is_nearest, centre_distances, np.inf).argmin(axis=1)
