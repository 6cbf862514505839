"""Fit `HmmParameters` on simulated drives, and print the parameters that changed.

    python benchmarks/fit_matcher.py A.osm.pbf B.osm.pbf --check C.osm.pbf --rounds 2

A coordinate search minimises the geometric mean of the route mismatch over maps, noise levels and
intervals, with a penalty for CPU time. The maps after --check are held out. Keep a change only if
it also improves those maps and the real drives of `matching.py real`.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np

from drivescape import RoadMap
from drivescape.matching.api import match_table
from drivescape.matching.costs import HmmParameters
from drivescape.matching.settings import MatchSettings
from drivescape.simulation.known_routes import KnownDrives

CONDITIONS = list(product((1, 5, 15, 30, 60), (5, 15)))  # interval in seconds, noise in metres
FIXED_PARAMETERS = {
    # User settings
    "max_gap_s",
    "fixed_sigma_m",
    # These affect only the confidence.
    "along_sigmas",
    "margin_slope",
    "margin_bias",
    "margin_cap",
    # These affect only logs with faults, which benchmarks/raw_logs.py scores.
    "max_acceleration_m_s2",
    "max_sustained_acceleration_m_s2",
    "jump_cost",
    "episode_cost",
    "episode_cost_per_s",
    "run_cost",
    "road_evidence_weight",
    "end_fix_cost",
    "outlier_skip_discount",
    "outlier_travel_discount",
}
PARAMETERS_BELOW_ONE = {"drift_fraction", "repeated_skip_fraction", "sharp_turn_cosine"}
MISMATCH_OFFSET = 0.002  # stops a case with almost no errors from dominating the geometric mean
MIN_IMPROVEMENT = 0.005
type Cases = list[tuple[RoadMap, KnownDrives]]


def simulate_cases(extracts: list[Path], drive_count: int, seed: int) -> Cases:
    """Return `drive_count` simulated drives for each of `extracts` and `CONDITIONS`."""
    maps = [RoadMap.load(extract, pois=False) for extract in extracts]
    return [
        (roads, KnownDrives.simulate_drives(roads, drive_count, interval_s, noise_m, seed + index))
        for roads in maps
        for index, (interval_s, noise_m) in enumerate(CONDITIONS)
    ]


def evaluate_parameters(params: HmmParameters, cases: Cases) -> tuple[float, float]:
    """Return the geometric means of the mismatch and of the CPU seconds over `cases`."""
    rows = []
    for roads, drives in cases:
        start_s = time.process_time()
        result = match_table(drives.traces, roads, MatchSettings(), params)
        cpu_s = time.process_time() - start_s
        rows.append((drives.compute_mismatch(result.traversals) + MISMATCH_OFFSET, cpu_s))
    mismatch, cpu_s = np.exp(np.log(rows).mean(axis=0))
    return mismatch - MISMATCH_OFFSET, cpu_s


def fit_parameters(
    cases: Cases, names: list[str], round_count: int, time_weight: float
) -> HmmParameters:
    """Return the result of a multiplicative coordinate search over the parameters `names`."""

    def compute_loss(params: HmmParameters) -> float:
        mismatch, cpu_s = evaluate_parameters(params, cases)
        return np.log(mismatch + MISMATCH_OFFSET) + time_weight * np.log(cpu_s)

    best_params = HmmParameters()
    evaluate_parameters(best_params, cases[:1])  # loads the kernels
    best_loss = compute_loss(best_params)
    for factor, name in product(1.5 ** (0.5 ** np.arange(round_count)), names):
        for scale in (factor, 1 / factor):
            value = float(f"{getattr(best_params, name) * scale:.2g}")
            if name in PARAMETERS_BELOW_ONE and value >= 1:
                continue
            params = best_params._replace(**{name: value})
            if (loss := compute_loss(params)) < best_loss - MIN_IMPROVEMENT:
                best_params = params
                best_loss = loss
                break
    return best_params


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extracts", type=Path, nargs="+")
    parser.add_argument("--check", type=Path, nargs="+", required=True)
    names = [name for name in HmmParameters._fields if name not in FIXED_PARAMETERS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="PARAMETER")
    parser.add_argument("--drives", type=int, default=40, help="for each map and condition")
    parser.add_argument("--rounds", type=int, default=2, help="each round halves the step size")
    parser.add_argument("--time-weight", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    training_cases = simulate_cases(options.extracts, options.drives, options.seed)
    defaults = HmmParameters()
    fitted = fit_parameters(training_cases, options.only, options.rounds, options.time_weight)
    for name, old_value, new_value in zip(HmmParameters._fields, defaults, fitted, strict=True):
        if old_value != new_value:
            print(f"{name}: {old_value} -> {new_value}")
    held_out_cases = simulate_cases(options.check, options.drives, options.seed + len(CONDITIONS))
    for title, cases in (("Fitted on", training_cases), ("Held out", held_out_cases)):
        old_mismatch, old_cpu_s = evaluate_parameters(defaults, cases)
        new_mismatch, new_cpu_s = evaluate_parameters(fitted, cases)
        print(
            f"{title}: {old_mismatch:.2%} -> {new_mismatch:.2%} mismatch "
            f"in {new_cpu_s / old_cpu_s:.2f} of the time"
        )


if __name__ == "__main__":
    main()
