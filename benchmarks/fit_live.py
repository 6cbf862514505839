"""Fit the weights that select the online matcher's hypothesis, and calibrate its confidence.

    python benchmarks/fit_live.py A.osm.pbf B.osm.pbf --referee DIR --python PYTHON --work DIR

It prints `ONLINE_WEIGHTS` and `ONLINE_CALIBRATION` for matching/costs.py. The calibration depends
on the weights, so run it again after updating them. matching.py describes `--referee`.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from drivescape import RoadMap
from drivescape.matching.costs import ONLINE_CALIBRATION, HmmParameters
from drivescape.matching.hmm.records import ACCEPTED
from drivescape.matching.online import OnlineMatcher
from drivescape.roads.graph import arc_to_link
from matching import EvaluationHarness, add_referee_arguments, find_true_links

CONDITIONS = ((1, 5), (1, 15), (5, 5))  # interval in seconds, noise in metres


class SelectionSample(NamedTuple):
    """The hypotheses for one fix, and the outcome of the current selection."""

    features: np.ndarray  # by hypothesis
    is_on_true_way: np.ndarray  # by hypothesis
    confidence: float
    is_link_correct: bool


def collect_samples(
    roads: RoadMap, case: Path, true_links: np.ndarray
) -> Iterator[SelectionSample]:
    """Match the traces of `case` online, and yield a sample for each accepted, matched fix."""
    traces = pd.read_csv(case / "traces.csv").assign(link_id=true_links)
    traces["way_id"] = pd.read_csv(case / "truth_points.csv").way_id
    traces["time"] = (pd.to_datetime(traces.time) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    for _, trace in traces.groupby("trace_id"):
        matcher = OnlineMatcher(roads, HmmParameters())
        for fix in trace.itertuples():
            validity = matcher.process_fix(fix.lon, fix.lat, fix.time, math.nan, math.nan, math.nan)
            position, _ = matcher.get_latest_position()
            if validity == ACCEPTED and position.arc >= 0:
                arcs, features = matcher.get_candidate_features()
                yield SelectionSample(
                    features=features,
                    is_on_true_way=roads.graph.way_ids[arc_to_link(arcs)] == fix.way_id,
                    confidence=position.confidence,
                    is_link_correct=arc_to_link(position.arc) == fix.link_id,
                )


def fit_weights(samples: list[SelectionSample]) -> np.ndarray:
    """Return the weights that maximise the L2-penalised likelihood of the true ways."""
    samples = [sample for sample in samples if sample.is_on_true_way.any()]
    features = np.concatenate([sample.features for sample in samples])
    is_correct = np.concatenate([sample.is_on_true_way for sample in samples])
    groups = np.repeat(np.arange(len(samples)), [len(sample.features) for sample in samples])

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(np.clip(features @ weights, -60, 60))
        total_odds = np.bincount(groups, odds)
        correct_odds = np.bincount(groups, odds * is_correct)
        gradient = (odds / total_odds[groups] - odds * is_correct / correct_odds[groups]) @ features
        return np.log(total_odds / correct_odds).sum() + weights @ weights, gradient + 2 * weights

    initial_weights = np.zeros(features.shape[1])
    return minimize(compute_loss_and_gradient, initial_weights, jac=True, method="L-BFGS-B").x


def fit_calibration(samples: list[SelectionSample]) -> tuple[float, float]:
    """Return the bias and gain of `ONLINE_CALIBRATION`, composed with a new logistic fit."""
    confidence = np.array([sample.confidence for sample in samples]).clip(1e-6, 1 - 1e-6)
    is_correct = [sample.is_link_correct for sample in samples]
    regression = LogisticRegression().fit(logit(confidence)[:, None], is_correct)
    bias, gain = ONLINE_CALIBRATION
    coefficient = regression.coef_[0, 0]
    return regression.intercept_[0] + coefficient * bias, coefficient * gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extracts", type=Path, nargs="+")
    add_referee_arguments(parser)
    options = parser.parse_args()
    referee = EvaluationHarness(options.referee, options.python, options.work)
    samples: list[SelectionSample] = []
    for extract in options.extracts:
        roads = RoadMap.from_osm(extract, pois=False)
        for interval_s, noise_m in CONDITIONS:
            noiseless_case = referee.simulate_drives(extract, interval_s, 0, seed=1)
            case = referee.simulate_drives(extract, interval_s, noise_m, seed=1)
            samples += collect_samples(roads, case, find_true_links(roads, noiseless_case))
    print("ONLINE_WEIGHTS =", tuple(fit_weights(samples).round(2).tolist()))
    bias, gain = fit_calibration(samples)
    print(f"ONLINE_CALIBRATION = {bias:.2f}, {gain:.2f}")


if __name__ == "__main__":
    main()
