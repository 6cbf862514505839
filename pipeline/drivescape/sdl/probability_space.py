"""SDL's probability spaces, each a centre and a scale, and the distance between them."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints

_WINDOW_MARGIN = 2.0  # in scales, beyond the typical radius


class ProbabilitySpaces(NamedTuple):
    """Probability spaces, with a row for each space and a column for each feature."""

    centres: Floats  # the paper's maximum probability value
    scales: Floats  # the paper's probability scale

    def compute_distances(self, points: Floats) -> Floats:
        """Return the distance from each of `points` (rows) to each space (columns)."""
        distances = [
            compute_space_distance(points - centre, scale)
            for centre, scale in zip(self.centres, self.scales, strict=True)
        ]
        return np.stack(distances, axis=1)


class SpaceFitter(NamedTuple):
    """The paper's iterative estimator of a group's centre and scale."""

    migrations: int  # maximum iterations that move the centre
    convergences: int  # subsequent iterations that also shrink the scale

    def fit_spaces(self, points: Floats, labels: Ints) -> ProbabilitySpaces:
        """Return the space of the `points` of each label, from 0 to `labels.max()`."""
        spaces = [self._fit_space(points[rows]) for rows in group_rows_by_label(labels)]
        return ProbabilitySpaces(*map(np.array, zip(*spaces, strict=True)))

    def _fit_space(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the centre and the scale of `points`."""
        centre = points.mean(axis=0)
        scale = points.std(axis=0)
        for _ in range(self.migrations):
            previous_centre = centre
            centre = points[_is_in_window(points, centre, scale)].mean(axis=0)
            if np.array_equal(previous_centre, centre):
                break
        for _ in range(self.convergences):
            inliers = points[_is_in_window(points, centre, scale)]
            centre = inliers.mean(axis=0)
            scale = inliers.std(axis=0)
        return centre, scale


def compute_space_distance(offsets: Floats, scales: Floats) -> Floats:
    """Return the norm, over the last axis, of the amount by which `offsets` exceeds `scales`.

    These are the paper's equations 1 and 2. Between two spaces, `scales` is the sum of both
    scales. A point has a scale of zero.
    """
    return np.linalg.norm(np.maximum(np.abs(offsets) - scales, 0), axis=-1)


def group_rows_by_label(labels: Ints) -> list[Ints]:
    """Return the row indices of each label, from 0 to `labels.max()`."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def renumber_labels(labels: Ints) -> Ints:
    """Return `labels` renumbered consecutively from 0."""
    return np.unique(labels, return_inverse=True)[1]


def _is_in_window(points: Floats, centre: Floats, scale: Floats) -> Bools:
    """Return whether each of `points` is near `centre`, relative to `scale`.

    At least half of them are, since the scale would otherwise converge to zero.
    """
    offsets = (points - centre) / np.where(scale > 0, scale, 1)
    squared_distances = np.einsum("ij,ij->i", offsets, offsets)
    # In high dimensions, the points concentrate at a radius of the square root of the dimension.
    radius = max(int(np.count_nonzero(scale)) - 1, 0) ** 0.5 + _WINDOW_MARGIN
    return squared_distances <= np.maximum(radius**2, np.median(squared_distances))
