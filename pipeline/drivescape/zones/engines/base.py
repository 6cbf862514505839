"""The interface of all engines."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from drivescape.core.arrays import Bools, Floats
from drivescape.zones.engines.settings import TrainSettings

CONFIDENCE_THRESHOLD = 0.5
# With one example of a class, no fold can have it in both its training and its held-out rows.
MIN_EXAMPLES = 2


def has_enough_examples(truth: Bools) -> Bools:
    """Return, for each label, whether `truth` has MIN_EXAMPLES positives and as many negatives."""
    positives = truth.sum(axis=0)
    return np.minimum(positives, len(truth) - positives) >= MIN_EXAMPLES


class ParameterCounts(NamedTuple):
    """The size of a fitted engine, by the conventions of the paper's Table 4."""

    parameters: int
    hyperparameters: int


class Engine(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A multilabel scikit-learn classifier, named `<family>-<variant>`."""

    family: ClassVar[str]
    uses_poi_counts: ClassVar[bool] = True  # if False, its inputs are `Examples`
    is_label_trained_: Bools  # by label: whether there were enough positives and negatives

    def __init__(self, variant: str, settings: TrainSettings | None = None) -> None:
        self.variant = variant
        self.settings = settings

    @property
    def name(self) -> str:
        """The name that `make_engine` accepts."""
        return f"{self.family}-{self.variant}"

    @property
    def resolved_settings(self) -> TrainSettings:
        """The attribute `settings`, or the defaults if that is None."""
        return self.settings or TrainSettings()

    @abstractmethod
    def fit(self, inputs: Any, labels: ArrayLike) -> Self:
        """Fit the engine. `inputs` and the boolean `labels` have a row for each sample."""

    @abstractmethod
    def predict_proba(self, inputs: Any) -> Floats:
        """Return a confidence from 0 to 1 for each sample and label."""

    def predict(self, inputs: Any) -> Bools:
        """Return whether each label applies to each sample."""
        return self.predict_proba(inputs) > CONFIDENCE_THRESHOLD

    @abstractmethod
    def count_parameters(self) -> ParameterCounts:
        """Count the fitted parameters and hyperparameters."""

    @abstractmethod
    def export_state(self, directory: Path) -> dict[str, Any]:
        """Return the fitted arrays by name, and write any other fitted state to `directory`."""

    @abstractmethod
    def load_state(self, directory: Path) -> Self:
        """Restore the state of `export_state` from `directory`, which also has the arrays."""
