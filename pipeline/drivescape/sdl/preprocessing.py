"""Input preprocessing for the default method: dequantisation, outlier clipping and scaling."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from drivescape.core.arrays import Floats

_MAX_DIMENSIONS = 24
_TAIL_QUANTILE = 0.005
_CLIP_MARGIN = 3.0  # beyond the tail quantiles, in multiples of the range between them
_MIN_QUANTISATION_LEVELS = 4


class Standardiser(NamedTuple):
    """A map to standardised columns, or to standardised principal components if there are many."""

    clip_bounds: Floats  # the lower and the upper bound of each input column
    origin: Floats
    axes: Floats
    # Each output coordinate's standard deviation before scaling, as a fraction of the largest.
    relative_scales: Floats

    @classmethod
    def from_points(cls, points: Floats) -> Self:
        """Fit the map to `points`. Constant columns are dropped."""
        low, high = np.quantile(points, [_TAIL_QUANTILE, 1 - _TAIL_QUANTILE], axis=0)
        # Without clipping, one outlier would compress all other values to a point.
        margin = np.where(high > low, _CLIP_MARGIN * (high - low), np.inf)
        clip_bounds = np.array([low - margin, high + margin])
        points = points.clip(*clip_bounds)
        origin = points.mean(axis=0)
        deviations = points.std(axis=0)
        # Rounding makes a constant column's deviation positive, and underflow a tiny column's zero.
        varying_columns = np.flatnonzero((np.ptp(points, axis=0) > 0) & (deviations > 0))
        deviations = deviations[varying_columns]
        if len(varying_columns) > _MAX_DIMENSIONS:
            z_scores = (points - origin)[:, varying_columns] / deviations
            _, singular_values, components = randomized_svd(
                z_scores, _MAX_DIMENSIONS, random_state=0
            )
            is_significant = singular_values > 1e-6 * singular_values[0]
            rotation = components[is_significant].T / deviations[:, None]
            deviations = singular_values[is_significant] / np.sqrt(len(points))
        else:
            rotation = np.eye(len(varying_columns))
        axes = np.zeros((points.shape[1], len(deviations)))
        axes[varying_columns] = rotation / deviations
        return cls(clip_bounds, origin, axes, deviations / deviations.max(initial=0))

    def transform_points(self, points: Floats) -> Floats:
        """Return `points` in the standardised coordinates."""
        return (points.clip(*self.clip_bounds) - self.origin) @ self.axes


def dequantise_columns(points: Floats) -> Floats:
    """Return `points` with uniform noise of one quantisation step added to each discrete column.

    Without it, each value of an integer count would become a cluster.
    """
    steps = np.zeros(points.shape[1])
    for column, values in enumerate(points.T):
        levels = np.unique(values)
        if _MIN_QUANTISATION_LEVELS <= len(levels) < len(values) / 2:
            steps[column] = np.diff(levels).min()
    return points + steps * np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
