"""The base class of the paper's engines, which classify belief features."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from drivescape.core.arrays import Bools, Floats
from drivescape.core.errors import DrivescapeError
from drivescape.storage.models import read_arrays
from drivescape.zones.engines.base import Engine, ParameterCounts, has_enough_examples
from drivescape.zones.engines.beliefs import (
    BeliefTransformer,
    PrecomputedBeliefs,
    get_belief_columns,
)
from drivescape.zones.engines.training_data import BeliefTrainingData

_ROWS_PER_BATCH = 1024  # keeps the intermediate arrays in the CPU cache


class BeliefEngine[Classifier: NamedTuple](Engine):
    """An engine on belief features. It takes POI counts, since each fold refits the weights."""

    classifier_type: type[Classifier]
    beliefs_: BeliefTransformer
    classifiers_: list[Classifier]  # one for each trained label, or one in total if `is_unified`
    majority_class_: Bools  # by label; the prediction for a label that is not trained

    @property
    def is_unified(self) -> bool:
        """Whether one classifier predicts all labels."""
        return False

    @abstractmethod
    def train_classifier(self, data: BeliefTrainingData, rng: np.random.Generator) -> Classifier:
        """Search the hyperparameters of one classifier, and fit it on `data`."""

    @abstractmethod
    def predict_from_beliefs(self, beliefs: Floats) -> Floats:
        """Return a confidence for each row of standardised `beliefs` and each trained label."""

    @abstractmethod
    def count_classifier_parameters(self, classifier: Classifier) -> ParameterCounts:
        """Count the parameters and hyperparameters of `classifier`."""

    def fit(
        self, inputs: ArrayLike, labels: ArrayLike, precomputed: PrecomputedBeliefs | None = None
    ) -> Self:
        """Fit on the POI counts `inputs`. `precomputed` may have the beliefs of these samples."""
        counts = _validate_counts(inputs)
        truth = np.asarray(labels)
        if truth.ndim != 2 or not 0 < len(truth) == len(counts) or not np.isin(truth, (0, 1)).all():
            raise DrivescapeError(
                f"labels must be 0 or 1, with a row for each of the {len(counts)} samples and a "
                f"column for each label, got the shape {truth.shape}."
            )
        self.classes_ = [np.array([False, True])] * truth.shape[1]
        self.is_label_trained_ = has_enough_examples(truth)
        self.majority_class_ = 2 * truth.sum(axis=0) > len(truth)
        truth = truth[:, self.is_label_trained_].astype(bool)
        if precomputed:
            precomputed = precomputed.select_labels(self.is_label_trained_)
            self.beliefs_ = BeliefTransformer.from_weights(precomputed.weights, counts)
        else:
            self.beliefs_ = BeliefTransformer.from_samples(counts, truth)
        self.classifiers_ = []
        if self.is_label_trained_.any():
            settings = self.resolved_settings
            rng = np.random.default_rng(settings.seed)
            data = BeliefTrainingData.from_counts(
                counts, truth, settings, rng, transformer=self.beliefs_, precomputed=precomputed
            )
            tasks = [data] if self.is_unified else map(data.select_label, range(truth.shape[1]))
            self.classifiers_ = [self.train_classifier(task, *rng.spawn(1)) for task in tasks]
        return self

    def predict_proba(self, inputs: ArrayLike) -> Floats:
        """Return a confidence from 0 to 1 for each row of POI counts in `inputs`, by label."""
        counts = _validate_counts(inputs)
        if counts.shape[1] != (category_count := self.beliefs_.weights.shape[1]):
            raise DrivescapeError(
                f"The POI counts in inputs must have a column for each of the {category_count} "
                f"categories that the engine was fitted on, got {counts.shape[1]} columns."
            )
        confidence = np.tile(self.majority_class_.astype(float), (len(counts), 1))
        if self.classifiers_:
            for start in range(0, len(counts), _ROWS_PER_BATCH):
                rows = slice(start, start + _ROWS_PER_BATCH)
                beliefs = self.beliefs_.transform(counts[rows])
                confidence[rows, self.is_label_trained_] = self.predict_from_beliefs(beliefs)
        return confidence

    def list_classifier_inputs(self, beliefs: Floats) -> list[tuple[Classifier, Floats]]:
        """Return each classifier with the columns of `beliefs` that are its inputs."""
        return [
            (classifier, beliefs if self.is_unified else beliefs[:, get_belief_columns(index)])
            for index, classifier in enumerate(self.classifiers_)
        ]

    def count_parameters(self) -> ParameterCounts:
        counts = [self.count_classifier_parameters(classifier) for classifier in self.classifiers_]
        return ParameterCounts(
            parameters=sum(count.parameters for count in counts),
            hyperparameters=sum(count.hyperparameters for count in counts),
        )

    def export_state(self, _directory: Path) -> dict[str, Any]:
        components: dict[str, NamedTuple] = {"beliefs": self.beliefs_}
        for index, classifier in enumerate(self.classifiers_):
            components[f"classifier{index}"] = classifier
        return {"learnt": self.is_label_trained_, "usual_answer": self.majority_class_} | {
            f"{prefix}.{field}": np.asarray(value)
            for prefix, component in components.items()
            for field, value in component._asdict().items()
        }

    def load_state(self, directory: Path) -> Self:
        arrays = read_arrays(directory)

        def build_component(tuple_type: Any, prefix: str) -> Any:
            return tuple_type(*(arrays[f"{prefix}.{field}"] for field in tuple_type._fields))

        self.is_label_trained_ = arrays["learnt"]
        self.majority_class_ = arrays["usual_answer"]
        self.beliefs_ = build_component(BeliefTransformer, "beliefs")
        trained_count = int(self.is_label_trained_.sum())
        self.classifiers_ = [
            build_component(self.classifier_type, f"classifier{index}")
            for index in range(min(trained_count, 1) if self.is_unified else trained_count)
        ]
        return self


def _validate_counts(inputs: ArrayLike) -> Floats:
    """Return `inputs` as a float matrix, or raise DrivescapeError if they are not POI counts."""
    counts = np.asarray(inputs, dtype=float)
    if counts.ndim != 2 or not (counts.min(initial=0) >= 0 and counts.max(initial=0) < np.inf):
        raise DrivescapeError(
            "POI counts must be finite and non-negative, with a row for each sample and a column "
            f"for each category, got the shape {counts.shape}. Use 0 for an absent category."
        )
    return counts
