"""Inference speed on one core, against scikit-fuzzy and torch running the same trained models.

python benchmarks/engines.py data/features data/models
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from timeit import Timer
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from drivescape.core.arrays import Floats
from drivescape.core.errors import DrivescapeError
from drivescape.zones.engines.beliefs import get_belief_columns
from drivescape.zones.engines.fuzzy import FuzzyEngine
from drivescape.zones.engines.mamdani import OUTPUT_POINTS
from drivescape.zones.engines.mlp import MlpEngine
from drivescape.zones.experiments.dataset import Dataset
from drivescape.zones.experiments.runs import load_models

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reference_engines import build_skfuzzy_system, build_torch_network

BATCH_SIZES = (1, 80, 1024)
INPUT_POINT_COUNT = 2001  # scikit-fuzzy interpolates the input memberships from a table.


class SpeedComparison(NamedTuple):
    """Inference times per sample for one batch size, and the median difference of the outputs."""

    reference: str
    batch_size: int
    engine_us: float
    reference_us: float
    difference: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path)
    parser.add_argument("models", type=Path)
    options = parser.parse_args()

    dataset = Dataset.from_directory(options.features)
    print("| Engine | Reference | Batch | Time (us) | Reference time (us) | Ratio | Difference |")
    print("|---" * 7 + "|")
    for model in load_models(dataset, options.models):
        engine = model.engine
        if not (isinstance(engine, FuzzyEngine | MlpEngine) and engine.classifiers_):
            continue
        beliefs = engine.beliefs_.transform(dataset.counts[dataset.is_test])
        compare = compare_with_skfuzzy if isinstance(engine, FuzzyEngine) else compare_with_torch
        for row in compare(engine, beliefs):
            print(
                f"| {engine.name} | {row.reference} | {row.batch_size} | {row.engine_us:.2f} "
                f"| {row.reference_us:.2f} | {row.reference_us / row.engine_us:.1f} "
                f"| {row.difference:.1g} |"
            )


def compare_with_skfuzzy(engine: FuzzyEngine, beliefs: Floats) -> Iterator[SpeedComparison]:
    """Time `engine` against scikit-fuzzy, which is called once for each sample.

    Its array input fails if there is a sample for which no rule fires.
    """
    systems = [
        (
            build_skfuzzy_system(engine.variant, system, len(OUTPUT_POINTS), INPUT_POINT_COUNT),
            get_belief_columns(index),
        )
        for index, system in enumerate(engine.classifiers_)
    ]

    def run_reference() -> list[list[float]]:
        return [[centroid(row[columns]) or 0 for centroid, columns in systems] for row in beliefs]

    difference = np.median(np.abs(engine.predict_from_beliefs(beliefs) - run_reference()))
    reference_us = measure_microseconds(run_reference) / len(beliefs)
    for batch in make_batches(beliefs):
        engine_us = measure_microseconds(partial(engine.predict_from_beliefs, batch)) / len(batch)
        yield SpeedComparison("scikit-fuzzy", len(batch), engine_us, reference_us, difference)


def compare_with_torch(engine: MlpEngine, beliefs: Floats) -> Iterator[SpeedComparison]:
    """Time `engine` against torch in inference mode, excluding the conversion to tensors."""
    networks = [build_torch_network(network.layers) for network in engine.classifiers_]

    def run_reference(inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        return [network(values).sigmoid() for network, values in zip(networks, inputs, strict=True)]

    with torch.inference_mode():
        for batch in make_batches(beliefs):
            inputs = [torch.tensor(values).float() for values in np.hsplit(batch, len(networks))]
            difference = np.median(
                np.abs(
                    engine.predict_from_beliefs(batch) - torch.hstack(run_reference(inputs)).numpy()
                )
            )
            engine_us = measure_microseconds(partial(engine.predict_from_beliefs, batch)) / len(
                batch
            )
            reference_us = measure_microseconds(partial(run_reference, inputs)) / len(batch)
            yield SpeedComparison("torch", len(batch), engine_us, reference_us, difference)


def make_batches(beliefs: Floats) -> list[Floats]:
    return [beliefs[np.arange(size) % len(beliefs)] for size in BATCH_SIZES]


def measure_microseconds(call: Callable[[], object]) -> float:
    """Return the microseconds per `call`, from the fastest of three runs of at least 0.2 s."""
    timer = Timer(call)
    call_count, seconds = timer.autorange()
    return 1e6 * min(seconds, *timer.repeat(2, call_count)) / call_count


if __name__ == "__main__":
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            main()
    except DrivescapeError as error:
        sys.exit(f"Error: {error}")
