"""The formula of the zone model's classifiers: from window features to log-odds.

A POI's evidence is its subtype's weight, times its prominence, times a gate from 0 to 1 that
depends on the POI-window pair features. The log-odds are linear in the logarithm of the summed
evidence and in the window features.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import kernel
from drivescape.zones.features.columns import (
    GATE_CONSTANT,
    GATE_FIRST_FEATURE,
    ODDS_CONSTANT,
    ODDS_EVIDENCE,
    ODDS_FIRST_FEATURE,
)

NO_POI = -1
_BASELINE_EVIDENCE = 0.08  # of a window without POIs; keeps the logarithm finite
_MIN_EVIDENCE_FRACTION = 0.1  # of the top POI's evidence, for another POI to be listed


class WindowFeatures(NamedTuple):
    """The features of some windows. Window i has the pairs from offsets[i] to offsets[i + 1]."""

    by_window: Floats  # a column for each of WINDOW_FEATURES
    offsets: Ints
    poi_indices: Ints  # by POI-window pair
    by_pair: Floats  # a column for each of PAIR_FEATURES


class Coefficients(NamedTuple):
    """The coefficient arrays, with a row for each classifier. Field names are stored keys."""

    weights: Floats  # a column for each POI subtype
    prominence: Floats  # this and the following arrays have the columns in `columns.TERMS`
    gate: Floats
    odds: Floats

    def select_label(self, label_index: int) -> Coefficients:
        """Return the coefficients of one label, as arrays of one row."""
        return Coefficients(*(array[[label_index]] for array in self))

    def reindex_weights(self, subtypes: Sequence[str], new_subtypes: Sequence[str]) -> Coefficients:
        """Reorder `weights` from `subtypes` to `new_subtypes`. A new subtype has the weight 0."""
        column_by_subtype = {subtype: column for column, subtype in enumerate(subtypes)}
        columns = np.array([column_by_subtype.get(name, -1) for name in new_subtypes], int)
        return self._replace(weights=np.pad(self.weights, ((0, 0), (0, 1)))[:, columns])

    def compute_strengths(self, subtypes: Ints, poi_features: Floats) -> Floats:
        """Return weight times prominence (the evidence at a gate of 1), by POI and classifier."""
        # Unlike BLAS, einsum gives bit-identical results for a row regardless of the other rows.
        log_prominence = np.einsum("pt,lt->pl", poi_features, self.prominence)
        return self.weights.T[subtypes] * np.exp(log_prominence)


class WindowScores(NamedTuple):
    """The output and intermediate values, with a column for each classifier."""

    log_odds: Floats  # by window
    total_evidence: Floats  # by window, including the baseline
    evidence: Floats  # by POI-window pair
    gates: Floats  # by POI-window pair

    @property
    def probabilities(self) -> Floats:
        """The logistic function of `log_odds`."""
        return to_probabilities(self.log_odds)


def to_probabilities(log_odds: Floats) -> Floats:
    """Return the logistic function of `log_odds`."""
    return np.exp(-np.logaddexp(0, -log_odds))


@kernel
def score_windows(
    features: WindowFeatures, strengths: Floats, gate: Floats, odds: Floats
) -> WindowScores:
    """Score the windows with each classifier. `strengths` is by POI and classifier."""
    shape = (len(features.by_window), len(gate))
    log_odds = np.empty(shape)
    total_evidence = np.empty(shape)
    evidence = np.zeros((len(features.poi_indices), len(gate)))
    gates = np.zeros_like(evidence)
    for window in range(len(features.by_window)):
        for row in range(len(gate)):
            total = _BASELINE_EVIDENCE
            for pair in range(features.offsets[window], features.offsets[window + 1]):
                strength = strengths[features.poi_indices[pair], row]
                if strength > 0:
                    gate_logit = gate[row, GATE_CONSTANT]
                    for column in range(features.by_pair.shape[1]):
                        coefficient = gate[row, GATE_FIRST_FEATURE + column]
                        gate_logit += coefficient * features.by_pair[pair, column]
                    gates[pair, row] = 1 / (1 + math.exp(-gate_logit))
                    evidence[pair, row] = strength * gates[pair, row]
                    total += evidence[pair, row]
            logit = odds[row, ODDS_CONSTANT] + odds[row, ODDS_EVIDENCE] * math.log(total)
            for column in range(features.by_window.shape[1]):
                coefficient = odds[row, ODDS_FIRST_FEATURE + column]
                logit += coefficient * features.by_window[window, column]
            log_odds[window, row] = logit
            total_evidence[window, row] = total
    return WindowScores(log_odds, total_evidence, evidence, gates)


@kernel
def find_top_pois(offsets: Ints, poi_indices: Ints, evidence: Floats, count: int) -> Ints:
    """Return the top `count` POIs by `evidence` for each window and label, padded with NO_POI."""
    top_pois = np.full((len(offsets) - 1, evidence.shape[1], count), NO_POI, np.int32)
    for window in range(len(offsets) - 1):
        for label in range(evidence.shape[1]):
            previous_value = math.inf
            previous_pair = -1
            min_value = 0.0
            for rank in range(count):
                best_pair = -1
                best_value = min_value
                for pair in range(offsets[window], offsets[window + 1]):
                    value = evidence[pair, label]
                    if value > best_value and (
                        value < previous_value or (value == previous_value and pair > previous_pair)
                    ):
                        best_pair = pair
                        best_value = value
                if best_pair < 0:
                    break
                top_pois[window, label, rank] = poi_indices[best_pair]
                previous_value = best_value
                previous_pair = best_pair
                min_value = max(min_value, _MIN_EVIDENCE_FRACTION * best_value)
    return top_pois
