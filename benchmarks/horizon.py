"""Measure the accuracy of the most probable path, or fit the default turn weights.

    python benchmarks/horizon.py score PORTO_TAXI_DIRECTORY
    python benchmarks/horizon.py fit A.osm.pbf B.osm.pbf --referee DIR --python PYTHON --work DIR

`score` fits on the taxis with an even id and tests on those with an odd id. `fit` prints the mean
of the weights fitted to simulated drives on each map. A trip's batch match is its ground truth.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from drivescape import MatchResult, RoadMap, TurnModel, match
from drivescape.horizon.probable_path import PathFinder
from drivescape.horizon.turn_model import ONWARD
from drivescape.roads.graph import link_to_arc, reverse_arc
from matching import (
    EvaluationHarness,
    add_referee_arguments,
    print_header,
    print_row,
    read_porto_traces,
)

DISTANCES_M = (100, 200, 500)
FIT_DISTANCE_M = 200  # the distance whose accuracy selects the `onward` weight
ORIGIN_BEHIND_M = 1100  # approximately the tracker's distance from its origin
ONWARD_WEIGHTS = (0, 0.4, 0.8, 1.2, 1.6, 2.0)


def check_predictions(
    roads: RoadMap, finder: PathFinder, route: pd.DataFrame, positions_m: Iterable[float]
) -> Iterator[tuple[int, bool]]:
    """Yield a distance and whether every link predicted up to it is on `route`.

    There is a result for each of `positions_m` and each of `DISTANCES_M` that the route covers.
    """
    driven = list(zip(route.link_id, route.forward, strict=True))
    ends_m = route.length_m.cumsum().to_numpy()
    reversed_arcs = roads.graph.arcs[reverse_arc(link_to_arc(route.link_id, ~route.forward))]
    start_points = reversed_arcs[["end_x", "end_y"]].tolist()
    for position_m in positions_m:
        index = min(np.searchsorted(ends_m, position_m), len(driven) - 1)
        length_m = finder.find_probable_path(*driven[index], 0).length_m + max(DISTANCES_M)
        origin = start_points[np.searchsorted(ends_m[:index], position_m - ORIGIN_BEHIND_M)]
        horizon = finder.find_probable_path(*driven[index], length_m, origin=origin)
        predicted = [(link.link_id, link.forward) for link in horizon.path]
        for distance_m in DISTANCES_M:
            if position_m + distance_m <= ends_m[-1]:
                expected = driven[index : np.searchsorted(ends_m, position_m + distance_m) + 1]
                yield distance_m, predicted[: len(expected)] == expected


def compute_accuracies(roads: RoadMap, model: TurnModel, result: MatchResult) -> dict[int, float]:
    """Return the percentage of matched fixes with a correct path, for each of `DISTANCES_M`."""
    key = ["trace_id", "segment"]
    positions_m = result.fixes.to_pandas().query("status == 'matched'").groupby(key).route_m
    finder = PathFinder(roads, model)
    outcomes: dict[int, list[bool]] = {distance_m: [] for distance_m in DISTANCES_M}
    for segment, route in result.traversals.to_pandas().groupby(key):
        if segment in positions_m.groups:
            checks = check_predictions(roads, finder, route, positions_m.get_group(segment))
            for distance_m, is_correct in checks:
                outcomes[distance_m].append(is_correct)
    return {distance_m: 100 * np.mean(values) for distance_m, values in outcomes.items()}


def score_models(directory: Path, test_parity: int) -> None:
    """Print each turn model's accuracy on the taxis whose id modulo 2 is `test_parity`."""
    roads = RoadMap.from_osm(directory / "network.osm.pbf", pois=False)
    trips, traces = read_porto_traces(directory)
    training, test = (
        match(traces[traces.trace_id.isin(trips.trace_id[trips.taxi_id % 2 == parity])], roads)
        for parity in (1 - test_parity, test_parity)
    )
    print("Trips:", *(len(result.routes["trace_id"].unique()) for result in (training, test)))
    models = {
        "Always straight": TurnModel.from_angle_and_class(0),
        "The paper's angle and class": TurnModel.from_angle_and_class(25),
        "`TurnModel()`": TurnModel(),
        "`TurnModel().fit(...)` on the other taxis": TurnModel().fit(training.traversals, roads),
    }
    print_header("Rule", *(f"{distance_m} m" for distance_m in DISTANCES_M))
    for name, model in models.items():
        accuracies = compute_accuracies(roads, model, test)
        print_row(name, *(f"{accuracy:.1f}%" for accuracy in accuracies.values()))


def fit_map_weights(referee: EvaluationHarness, extract: Path) -> dict[str, float]:
    """Return turn weights fitted to simulated drives on `extract`. `ONWARD` is grid-searched."""
    roads = RoadMap.from_osm(extract, pois=False)
    case = referee.simulate_drives(extract, 15, 5, seed=1, trip_count=200)
    result = match(case / "traces.csv", roads)
    weights = TurnModel({}).fit(result.traversals, roads).weights
    return max(
        (weights | {ONWARD: onward_weight} for onward_weight in ONWARD_WEIGHTS),
        key=lambda candidate: compute_accuracies(roads, TurnModel(candidate), result)[
            FIT_DISTANCE_M
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["score", "fit"])
    parser.add_argument("inputs", type=Path, nargs="+")
    add_referee_arguments(parser, required=False)
    parser.add_argument("--even", action="store_true", help="test on the even ids, for development")
    options = parser.parse_args()
    if options.job == "score":
        score_models(options.inputs[0], test_parity=0 if options.even else 1)
    else:
        referee = EvaluationHarness(options.referee, options.python, options.work)
        weights = [fit_map_weights(referee, extract) for extract in options.inputs]
        print(pd.DataFrame(weights).mean().round(2).to_dict())


if __name__ == "__main__":
    main()
