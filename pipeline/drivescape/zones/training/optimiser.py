"""Maximum a posteriori estimation of one label's coefficients, by Fisher scoring."""

import numpy as np
from scipy.sparse import csr_array

from drivescape.core.arrays import Floats, Ints
from drivescape.zones.features.columns import ODDS_EVIDENCE
from drivescape.zones.features.scoring import Coefficients, WindowScores
from drivescape.zones.training.examples import Examples
from drivescape.zones.training.priors import LabelPrior

_MAX_ITERATIONS = 100
_MIN_NEWTON_DECREMENT = 1e-3
_MAX_STEP_STDS = 1.5
_SOURCE_INTERCEPT_STD = 3.0

# A subtype with a prior weight of 0 starts at a small weight, and is pruned if that stays small.
_INACTIVE_WEIGHT = 0.0005
_INACTIVE_LOG_WEIGHT_STD = 1.5
_MIN_ACTIVATED_WEIGHT = 0.005


def fit_coefficients(
    examples: Examples,
    targets: Floats,
    example_weights: Floats,
    prior: LabelPrior,
    source_indices: Ints | None = None,
) -> Coefficients:
    """Return the coefficients that minimise the weighted log loss on `targets` under `prior`.

    Subtype weights are optimised on a log scale, so they stay positive. With `source_indices`, each
    source of examples has a random intercept, which absorbs the strictness of its definition.
    """
    is_inactive = prior.means.weights == 0
    means = prior.means._replace(
        weights=np.where(is_inactive, _INACTIVE_WEIGHT, prior.means.weights)
    )
    log_weight_stds = np.where(is_inactive, _INACTIVE_LOG_WEIGHT_STD, prior.stds.weights)
    stds = np.hstack(prior.stds._replace(weights=log_weight_stds))[0]
    intercept_jacobian = np.empty((len(examples), 0))
    if source_indices is not None:
        is_in_source = source_indices[:, None] == np.unique(source_indices)
        intercept_jacobian = _SOURCE_INTERCEPT_STD * is_in_source

    # The parameters are z-scores under the prior: those of the coefficients, then the intercepts.
    def compute_coefficients(z_scores: Floats) -> Coefficients:
        return shift_coefficients(means, z_scores[: len(stds)] * stds)

    def compute_scores(z_scores: Floats) -> WindowScores:
        scores = examples.compute_scores(compute_coefficients(z_scores))
        scores.log_odds[:, 0] += intercept_jacobian @ z_scores[len(stds) :]
        return scores

    def compute_loss(z_scores: Floats, scores: WindowScores) -> float:
        log_odds = scores.log_odds[:, 0]
        log_loss = example_weights @ (np.logaddexp(0, log_odds) - targets * log_odds)
        return float(log_loss + z_scores @ z_scores / 2)

    # L-BFGS needs 20 times as many steps.
    z_scores = np.zeros(len(stds) + intercept_jacobian.shape[1])
    scores = compute_scores(z_scores)
    for _ in range(_MAX_ITERATIONS):
        jacobian = compute_log_odds_jacobian(examples, compute_coefficients(z_scores), scores)
        jacobian = np.hstack([jacobian * stds, intercept_jacobian])
        step, decrement = _compute_step(jacobian, scores, targets, example_weights, z_scores)
        if decrement < _MIN_NEWTON_DECREMENT:
            break
        previous_loss = compute_loss(z_scores, scores)
        while True:  # backtracking line search
            scores = compute_scores(z_scores - step)
            if not compute_loss(z_scores - step, scores) > previous_loss:
                break
            step /= 2
        z_scores = z_scores - step
    coefficients = compute_coefficients(z_scores)
    coefficients.weights[is_inactive & (coefficients.weights < _MIN_ACTIVATED_WEIGHT)] = 0
    return coefficients


def _compute_step(
    jacobian: Floats, scores: WindowScores, targets: Floats, weights: Floats, z_scores: Floats
) -> tuple[Floats, float]:
    """Return the bounded Fisher scoring step to subtract from `z_scores`, and its decrement."""
    probabilities = scores.probabilities[:, 0]
    gradient = (weights * (probabilities - targets)) @ jacobian + z_scores
    scaled = jacobian * np.sqrt(weights * probabilities * (1 - probabilities))[:, None]
    step = np.linalg.solve(scaled.T @ scaled + np.eye(len(z_scores)), gradient)
    return step / max(1, abs(step).max() / _MAX_STEP_STDS), float(step @ gradient)


def shift_coefficients(coefficients: Coefficients, shifts: Floats) -> Coefficients:
    """Add the flat vector `shifts` to one label's `coefficients`, on a log scale for `weights`."""
    split_indices = np.cumsum([array.size for array in coefficients])[:-1]
    log_weights, prominence, gate, odds = np.split(shifts, split_indices)
    return Coefficients(
        weights=coefficients.weights * np.exp(log_weights),
        prominence=coefficients.prominence + prominence,
        gate=coefficients.gate + gate,
        odds=coefficients.odds + odds,
    )


def compute_log_odds_jacobian(
    examples: Examples, coefficients: Coefficients, scores: WindowScores
) -> Floats:
    """Return the derivatives of each example's log-odds by the `shifts` of `shift_coefficients`."""
    features = examples.features
    count = len(examples)
    total_evidence = scores.total_evidence[:, 0]
    by_evidence = coefficients.odds[0, ODDS_EVIDENCE] / total_evidence
    pair_derivatives = by_evidence[examples.pair_examples] * scores.evidence[:, 0]
    by_log_strength, by_gate_logit = (
        csr_array((values, features.poi_indices, features.offsets), (count, len(values)))
        for values in (pair_derivatives, pair_derivatives * (1 - scores.gates[:, 0]))
    )
    by_log_weight = csr_array(
        (pair_derivatives, examples.subtypes, features.offsets),
        (count, len(examples.subtype_names)),
    )
    by_prominence = by_log_strength @ examples.poi_features
    by_gate = (by_gate_logit.sum(axis=1), by_gate_logit @ features.by_pair)
    by_odds = (np.ones(count), np.log(total_evidence), features.by_window)
    return np.column_stack([by_log_weight.toarray(), by_prominence, *by_gate, *by_odds])
