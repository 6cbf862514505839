"""The paper's protocol: ten stratified 162/80 splits of the Stuttgart region's road sections.

python benchmarks/paper_protocol.py data/vicinity
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from drivescape.core.errors import DrivescapeError
from drivescape.zones.engines.settings import TrainSettings
from drivescape.zones.experiments.dataset import pool_regions
from drivescape.zones.experiments.evaluation import PREDICT_NOTHING, Evaluation
from drivescape.zones.experiments.runs import train_models
from drivescape.zones.training.splits import SplitSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vicinity_root", type=Path)
    parser.add_argument("--regions", nargs="+", default=["boeblingen", "herrenberg-region"])
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--params", type=Path, help="a file with `features` and `train` sections")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()

    pooled_dataset = pool_regions(options.vicinity_root, options.regions)
    if not pooled_dataset.samples.num_rows:
        raise DrivescapeError(
            f"--regions {options.regions} has no matched, labelled road sections."
        )
    scorecards = defaultdict(list)
    for seed in range(options.splits):
        split = SplitSettings.load(options.params, seed=seed)
        settings = TrainSettings.load(options.params, seed=seed)
        dataset = pooled_dataset.apply_split(split)
        evaluation = Evaluation.from_models(
            dataset, list(train_models(dataset, settings, options.jobs))
        )
        print(f"Split {seed}: {evaluation.get_metrics()['samples']}", file=sys.stderr)
        for name, scorecard in evaluation.scorecards.items():
            scorecards[name].append(scorecard)

    print(f"| Engine | Macro F1 | Overall F1 | {' | '.join(pooled_dataset.label_names)} |")
    print("|---" * (3 + len(pooled_dataset.label_names)) + "|")
    for name in (*settings.engines, PREDICT_NOTHING):
        engine_scorecards = scorecards[name]
        cells = [
            format_mean_and_std([scorecard.macro.f1 for scorecard in engine_scorecards]),
            format_mean_and_std([scorecard.overall.f1 for scorecard in engine_scorecards]),
        ]
        for label in pooled_dataset.label_names:
            f1 = [
                scorecard.labels[label].f1
                for scorecard in engine_scorecards
                if label in scorecard.labels
            ]
            cells.append(f"{np.mean(f1):.2f}" if f1 else "")
        print(f"| {name} | {' | '.join(cells)} |")


def format_mean_and_std(values: list[float]) -> str:
    """Format the mean and the sample standard deviation of `values`."""
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if values[1:] else "")


if __name__ == "__main__":
    try:
        main()
    except DrivescapeError as error:
        sys.exit(f"Error: {error}")
