"""SDL clustering as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from drivescape.core.arrays import Floats, Ints, make_batch_slices
from drivescape.sdl.adaptive import MixtureModel, fit_adaptive_model
from drivescape.sdl.faithful import NearestSpaceModel, fit_faithful_model
from drivescape.sdl.probability_space import ProbabilitySpaces, SpaceFitter

_BATCH_ROWS = 2048  # the quadratic terms of this many points fit in the CPU cache
MAX_MAGNITUDE = 1e150  # the square of a larger value may overflow


class SDLClustering(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Cluster points by Self Discipline Learning (SDL), without a predefined cluster count.

    This is a deterministic scikit-learn estimator for the method of Gu, Sun, Sun and Zhang. Every
    point gets a cluster. Patents may cover the method: see docs/clustering.md.

    Parameters
    ----------
    faithful : bool, default False
        Whether to follow the paper's Table 1 instead of the more accurate default method.
    demand : int, optional
        Cluster count near which splitting stops. It requires ``faithful=True``. If None,
        splitting stops when it adds no cluster.
    migrations : int, default 3
        Maximum number of iterations that move a probability space's centre towards its densest
        part. In the default method it affects `cluster_centers_` and `scales_`, not the labels.
    convergences : int, default 1
        Number of iterations that shrink a probability space's scale to the points near its centre.
        In the default method it affects `cluster_centers_` and `scales_`, not the labels.
    sample_size : int, default 16000
        Maximum number of rows on which the model is fitted. All rows are then labelled.

    Attributes
    ----------
    labels_ : numpy.ndarray of shape (n_samples,)
        Cluster of each row, numbered from 0 in descending order of size.
    n_clusters_ : int
        Number of clusters.
    cluster_centers_ : numpy.ndarray of shape (n_clusters, n_features)
        Centre of each cluster: the paper's maximum probability value.
    scales_ : numpy.ndarray of shape (n_clusters, n_features)
        Standard deviation around each centre: the paper's probability scale.
    n_features_in_ : int
        Number of features passed to `fit`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> SDLClustering().fit(make_blobs(600, 5, centers=4, random_state=0)[0]).n_clusters_
    4
    """

    def __init__(
        self,
        *,
        faithful: bool = False,
        demand: int | None = None,
        migrations: int = 3,
        convergences: int = 1,
        sample_size: int = 16_000,
    ) -> None:
        self.faithful = faithful
        self.demand = demand
        self.migrations = migrations
        self.convergences = convergences
        self.sample_size = sample_size

    def fit(self, X: ArrayLike, y: Any = None) -> Self:  # noqa: ARG002, N803
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Points to cluster. The default method needs no feature scaling.
        y : None
            Ignored. It is present for compatibility with scikit-learn.

        Returns
        -------
        SDLClustering
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter is out of range, or `X` contains NaN or a magnitude above 1e150.
        """
        self._check_parameters()
        points = sample = self._validate_points(X, reset=True)
        if len(points) > self.sample_size:
            rng = np.random.default_rng(0)
            sample = points[rng.choice(len(points), self.sample_size, replace=False)]
        fitter = SpaceFitter(self.migrations, self.convergences)
        model = (
            fit_faithful_model(sample, fitter, self.demand)
            if self.faithful
            else fit_adaptive_model(sample)
        )
        labels = _predict_in_batches(model, points)
        cluster_sizes = np.bincount(labels, minlength=model.clusters.max() + 1)
        size_ranks = np.argsort(np.argsort(-cluster_sizes, kind="stable"))
        self.labels_ = size_ranks[labels]
        self.n_clusters_ = int(np.count_nonzero(cluster_sizes))
        self.cluster_centers_, self.scales_ = fitter.fit_spaces(points, self.labels_)
        # Empty clusters are dropped, so that `predict` never returns one.
        used_spaces = np.flatnonzero(cluster_sizes[model.clusters])
        self._model = model.select_spaces(used_spaces, size_ranks[model.clusters])
        return self

    def predict(self, X: ArrayLike) -> Ints:  # noqa: N803
        """Assign each row of `X` to a fitted cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Points to label.

        Returns
        -------
        numpy.ndarray of shape (n_samples,)
            Cluster of each row. For the rows passed to `fit`, it equals `labels_`.
        """
        check_is_fitted(self)
        return _predict_in_batches(self._model, self._validate_points(X, reset=False))

    def distances(self, X: ArrayLike) -> Floats:  # noqa: N803
        """Compute the probability-space distance from each row of `X` to each cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Points to measure.

        Returns
        -------
        numpy.ndarray of shape (n_samples, n_clusters)
            Euclidean distance to the box ``cluster_centers_ ± scales_``, which is 0 inside it.
        """
        check_is_fitted(self)
        spaces = ProbabilitySpaces(self.cluster_centers_, self.scales_)
        return spaces.compute_distances(self._validate_points(X, reset=False))

    def _validate_points(self, rows: ArrayLike, *, reset: bool) -> Floats:
        points = validate_data(self, rows, dtype=np.float64, reset=reset)
        if (magnitude := max(points.max(), -points.min())) > MAX_MAGNITUDE:
            raise ValueError(
                f"Values in X must have a magnitude of at most {MAX_MAGNITUDE}, got {magnitude}. "
                "Rescale or remove them."
            )
        return points

    def _check_parameters(self) -> None:
        check_scalar(self.faithful, "faithful", (bool, np.bool_))
        check_scalar(self.migrations, "migrations", Integral, min_val=0)
        check_scalar(self.convergences, "convergences", Integral, min_val=0)
        check_scalar(self.sample_size, "sample_size", Integral, min_val=1)
        if self.demand is not None:
            check_scalar(self.demand, "demand", Integral, min_val=1)
            if not self.faithful:
                raise ValueError(
                    f"demand={self.demand} (--demand) requires faithful=True (--faithful). "
                    "Set faithful=True or omit demand."
                )


def _predict_in_batches(model: NearestSpaceModel | MixtureModel, points: Floats) -> Ints:
    batches = make_batch_slices(len(points), _BATCH_ROWS)
    return np.concatenate([model.predict_labels(points[rows]) for rows in batches])
