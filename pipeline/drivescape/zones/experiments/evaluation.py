"""Evaluation of trained engines on the test split."""

from dataclasses import dataclass
from pathlib import Path
from timeit import repeat
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats
from drivescape.storage.contracts.zone_experiments import PREDICTIONS, SCORES
from drivescape.storage.files import write_json
from drivescape.zones.experiments.dataset import Dataset
from drivescape.zones.experiments.runs import get_engine_inputs
from drivescape.zones.model import TrainedEngine
from drivescape.zones.training.metrics import (
    Scores,
    compute_label_scores,
    compute_macro_scores,
    compute_overall_scores,
)

PREDICT_NOTHING = "predict-nothing"

# The paper's best result (its unified MLP), on private labels and a commercial map.
PUBLISHED_OVERALL = Scores(0.8170, 0.8824, 0.9020, 0.8699, 0.0696)
PUBLISHED_MACRO = Scores(0.7986, 0.8881, 0.8895, 0.8844, 0.0674)

TIMED_SAMPLES = 4096


class Scorecard(NamedTuple):
    """The scores of one set of predictions."""

    overall: Scores
    macro: Scores
    labels: dict[str, Scores]  # only the labels that have test positives

    @classmethod
    def from_predictions(cls, dataset: Dataset, predicted: Bools) -> Self:
        """Score `predicted` against the labels of the test split of `dataset`."""
        truth = dataset.labels[dataset.is_test]
        labels = zip(
            dataset.label_names, compute_label_scores(truth, predicted), truth.T, strict=True
        )
        return cls(
            compute_overall_scores(truth, predicted),
            compute_macro_scores(truth, predicted),
            {name: scores for name, scores, positives in labels if positives.any()},
        )


class EngineResult(NamedTuple):
    """One engine's predictions on the test split, and its inference time."""

    model: TrainedEngine
    confidence: Floats
    predicted: Bools
    ms_per_sample: float


@dataclass(frozen=True)
class Evaluation:
    """The test results by engine name. `scorecards` also has the predict-nothing baseline."""

    dataset: Dataset
    results: dict[str, EngineResult]
    scorecards: dict[str, Scorecard]

    @classmethod
    def from_models(cls, dataset: Dataset, models: list[TrainedEngine]) -> Self:
        """Run, time and score each of `models` on the test split of `dataset`."""
        results = {model.engine.name: _evaluate_model(model, dataset) for model in models}
        predicted = {name: result.predicted for name, result in results.items()}
        if results:
            predicted[PREDICT_NOTHING] = np.zeros_like(dataset.labels[dataset.is_test])
        scorecards = {
            name: Scorecard.from_predictions(dataset, values) for name, values in predicted.items()
        }
        return cls(dataset, results, scorecards)

    def list_untrained_labels(self) -> list[str]:
        """Return the labels that had too few training examples for every engine."""
        return [
            name
            for index, name in enumerate(self.dataset.label_names)
            if not any(
                result.model.engine.is_label_trained_[index] for result in self.results.values()
            )
        ]

    def list_unscored_labels(self) -> list[str]:
        """Return the labels that have no scores, because they have no test positives."""
        scored = {name for scorecard in self.scorecards.values() for name in scorecard.labels}
        return [name for name in self.dataset.label_names if name not in scored]

    def get_metrics(self) -> dict[str, Any]:
        """Return the content of metrics.json. It is short, as DVC shows each value as a column."""
        f1_scores: dict[str, dict[str, float]] = {
            name: {
                "macro_f1": round(scorecard.macro.f1, 4),
                "overall_f1": round(scorecard.overall.f1, 4),
            }
            for name, scorecard in self.scorecards.items()
        }
        return {
            "engines": {
                name: f1_scores[name]
                | {"parameters": result.model.engine.count_parameters().parameters}
                for name, result in self.results.items()
            },
            "baselines": {name: row for name, row in f1_scores.items() if name not in self.results},
            "samples": {
                "train": int((~self.dataset.is_test).sum()),
                "test": int(self.dataset.is_test.sum()),
                "unmatched": self.dataset.unmatched.num_rows,
            },
            "labels_not_learnt": self.list_untrained_labels(),
            "labels_without_test_positives": self.list_unscored_labels(),
        }

    def write_results(self, directory: Path) -> None:
        """Write the metrics, timings, predictions and scores to `directory`."""
        write_json(directory / "metrics.json", self.get_metrics())
        timings = {
            name: {"ms_per_sample": result.ms_per_sample} for name, result in self.results.items()
        }
        write_json(directory / "timings.json", {"engines": timings})
        PREDICTIONS.write_table(self._build_prediction_table(), directory)
        SCORES.write_table(self._build_score_table(), directory)

    def _build_prediction_table(self) -> pa.Table:
        dataset = self.dataset
        rows = np.flatnonzero(dataset.is_test)
        samples = dataset.samples.take(np.repeat(rows, len(dataset.label_names)))
        tables = [
            PREDICTIONS.build_table(
                {
                    "engine": [name] * samples.num_rows,
                    "region": samples["region"],
                    "sample_id": samples["sample_id"],
                    "label": dataset.label_names * len(rows),
                    "truth": dataset.labels[rows].ravel(),
                    "predicted": result.predicted.ravel(),
                    "confidence": result.confidence.ravel(),
                }
            )
            for name, result in self.results.items()
        ]
        return pa.concat_tables([PREDICTIONS.build_empty_table(), *tables])

    def _build_score_table(self) -> pa.Table:
        rows = [
            {"engine": name, "scope": scope, "label": label} | scores._asdict()
            for name, scorecard in self.scorecards.items()
            for scope, label, scores in [
                ("overall", None, scorecard.overall),
                ("macro", None, scorecard.macro),
                *(("label", label, scores) for label, scores in scorecard.labels.items()),
            ]
        ]
        return pa.Table.from_pylist(rows, SCORES.schema)


def _evaluate_model(model: TrainedEngine, dataset: Dataset) -> EngineResult:
    engine = model.engine
    inputs = get_engine_inputs(engine, dataset)[dataset.is_test]
    confidence = engine.predict_proba(inputs)  # also compiles any kernel before it is timed
    batch = inputs[np.arange(TIMED_SAMPLES) % len(inputs)]
    seconds = min(repeat(lambda: engine.predict(batch), number=1, repeat=3))
    return EngineResult(model, confidence, engine.predict(inputs), 1000 * seconds / TIMED_SAMPLES)
