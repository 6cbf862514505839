"""Linear scorers, tuned by cross-validation over the drivers of the training set.

Linearity makes a trip's score the mean of its slots' scores, and attributable to each feature.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from drivescape.core.arrays import Bools, Floats, Ints

_PENALTIES = np.geomspace(0.003, 100, 10)  # per example, for features of unit variance
_INNER_FOLD_COUNT = 8
_ROWS_PER_CHUNK = 8192

# Maps the features' covariance matrix, their covariances with the score and a penalty to weights.
Solver = Callable[[Floats, Floats, float], Floats]


class LinearScorer(NamedTuple):
    """The linear model `score = intercept + (features - centre) @ weights`."""

    intercept: Floats
    centre: Floats
    weights: Floats

    def predict_scores(self, features: Floats) -> Floats:
        """Return a score per row of `features`, with a column per row of a `weights` matrix."""
        return self.intercept + (features - self.centre) @ self.weights.T


class ScorerDesign(NamedTuple):
    """A candidate model: a mask of the feature columns that it uses, and its solver."""

    columns: Bools
    solver: Solver


def solve_ridge(covariances: Floats, score_covariances: Floats, penalty: float) -> Floats:
    """Return the weights of unconstrained ridge regression."""
    regularised = covariances + penalty * np.eye(len(score_covariances))
    return np.asarray(np.linalg.solve(regularised, score_covariances), float)


def solve_monotonic_ridge(covariances: Floats, score_covariances: Floats, penalty: float) -> Floats:
    """Return ridge weights that are all non-negative or all non-positive, whichever fits better.

    This assumes that harsher driving changes a score in only one direction.
    """
    cholesky = np.linalg.cholesky(covariances + penalty * np.eye(len(score_covariances)))
    target = np.linalg.solve(cholesky, score_covariances)
    positive_weights, positive_residual = nnls(cholesky.T, target)
    negated_weights, negative_residual = nnls(cholesky.T, -target)
    return positive_weights if positive_residual < negative_residual else -negated_weights


def solve_composite_index(covariances: Floats, score_covariances: Floats, penalty: float) -> Floats:
    """Return weights proportional to the cubes of `score_covariances`, for small training sets."""
    direction = score_covariances**3
    direction = direction / (np.linalg.norm(direction) + 1e-300)
    variance = direction @ covariances @ direction
    return direction * (direction @ score_covariances) / (variance + penalty)


def fit_scorer(
    features: Floats, scores: Floats, driver: Ints, designs: Sequence[ScorerDesign]
) -> LinearScorer:
    """Tune each design's penalty, and average the `designs` by their error on held-out drivers."""
    candidates = [(design, penalty) for design in designs for penalty in _PENALTIES]
    errors = np.zeros(len(candidates))
    for is_held_out in split_driver_folds(driver, _INNER_FOLD_COUNT, seed=0):
        fold_scorer = _fit_candidates(features, scores, ~is_held_out, candidates)
        predicted = fold_scorer.predict_scores(features[is_held_out])
        errors += np.square(predicted - scores[is_held_out, None]).sum(axis=0)
    errors_by_design = errors.reshape(len(designs), len(_PENALTIES))
    best_indices = errors_by_design.argmin(axis=1) + len(_PENALTIES) * np.arange(len(designs))
    best_candidates = [candidates[index] for index in best_indices]
    scorer = _fit_candidates(features, scores, np.ones(len(scores), bool), best_candidates)
    # Likelihood weights: nearly uniform for a small training set, and one-hot for a large one.
    design_weights = softmax(-len(scores) / 2 * np.log(errors[best_indices] + 1e-300))
    return scorer._replace(weights=design_weights @ scorer.weights)


def fit_ridge(features: Floats, scores: Floats, driver: Ints) -> LinearScorer:
    """Fit ridge regression on all `features`. All representations are compared with it."""
    design = ScorerDesign(np.ones(features.shape[1], bool), solve_ridge)
    return fit_scorer(features, scores, driver, [design])


def split_driver_folds(driver: Ints, fold_count: int, seed: int) -> Iterator[Bools]:
    """Return a mask of the held-out rows for each fold. Each driver is in exactly one fold."""
    drivers, driver_index = np.unique(driver, return_inverse=True)
    fold = np.random.default_rng(seed).permutation(len(drivers))[driver_index] % fold_count
    return (fold == fold_index for fold_index in range(min(fold_count, len(drivers))))


def _fit_candidates(
    features: Floats,
    scores: Floats,
    is_training: Bools,
    candidates: Sequence[tuple[ScorerDesign, float]],
) -> LinearScorer:
    """Return a scorer with a row of weights for each (design, penalty) in `candidates`."""
    row_count = is_training.sum()
    intercept = scores[is_training].mean()
    centre = features.mean(axis=0, where=is_training[:, None])
    covariances = np.zeros((len(centre), len(centre)))
    score_covariances = np.zeros(len(centre))
    for rows in np.array_split(np.flatnonzero(is_training), row_count // _ROWS_PER_CHUNK + 1):
        centred = features[rows] - centre
        covariances += centred.T @ centred / row_count
        score_covariances += centred.T @ (scores[rows] - intercept) / row_count
    std = np.sqrt(covariances.diagonal())
    std[std <= 1e-9] = np.inf  # gives constant features zero weight
    covariances /= np.outer(std, std)
    score_covariances /= std
    weights = np.zeros((len(candidates), features.shape[1]))
    for row, ((columns, solver), penalty) in zip(weights, candidates, strict=True):
        submatrix = covariances[np.ix_(columns, columns)]
        row[columns] = solver(submatrix, score_covariances[columns], penalty)
    return LinearScorer(np.asarray(intercept), centre, weights / std)
