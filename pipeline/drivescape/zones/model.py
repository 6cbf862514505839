"""The zone classifiers and their storage formats.

`ZoneModel` labels the roads of a map. A `TrainedEngine` is any engine that `drivescape train` fits.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Bools, Floats, concatenate_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import hash_repr
from drivescape.core.settings import Settings
from drivescape.core.validation import check_type
from drivescape.storage.provenance import ModelRecord
from drivescape.zones.features.ensemble import Ensemble, Mixture
from drivescape.zones.features.scoring import Coefficients
from drivescape.zones.labels import check_label_names
from drivescape.zones.model_format import (
    ZONE_FORMAT,
    StoredZoneModel,
    describe_coefficients,
    stack_coefficients,
)
lazy from drivescape.zones.engines.base import Engine
lazy from drivescape.zones.engines.persistence import load_engine, save_engine

# A dataclass evaluates the types of its fields. The alias defers that, and with it the import.
type _Engine = Engine
type ZoneModelLike = ZoneModel | str | os.PathLike[str]

_PRETRAINED_DIRECTORY = Path(__file__).with_name("pretrained")


class ZoneSettings(Settings):
    """The `zones` section of params.yaml, which selects the zone model of the pipeline."""

    section = "zones"
    model: Path | None = None  # the pretrained model if None


class SurveyClassifiers(NamedTuple):
    """The classifiers that were fitted on surveys, with a row for each of `label_indices`."""

    label_indices: list[int]  # into the model's labels
    mixtures: list[Mixture]
    subtypes: list[str]
    coefficients: Coefficients
    trained_on: list[str]  # the names of the surveys


@dataclass(frozen=True, eq=False, repr=False)
class ZoneModel:
    """A classifier that gives a road the probability of being in each type of zone.

    Get one from `pretrained` or `load`, and apply it to a map with `RoadZones`.

    Parameters
    ----------
    labels, thresholds, subtypes, coefficients, trained_on, label_digests, surveys : object
        The values of the attributes below.

    Attributes
    ----------
    labels : list of str
        Names of the zones.
    thresholds : numpy.ndarray
        For each label, the minimum probability of a positive.
    subtypes : list of str
        POI subtypes, in the order of the columns of `coefficients.weights`.
    coefficients : Coefficients
        The arrays `weights`, `prominence`, `gate` and `odds` of the classifiers that were fitted
        on label files, with a row for each label.
    trained_on : dict of str to int
        Number of labelled road sections in the training data, by region.
    label_digests : tuple of str
        Digests of the label columns in the training data.
    surveys : SurveyClassifiers or None
        The classifiers that were fitted on surveys. The probability of a label that has one is
        a function of the log-odds of both its classifiers.
    """

    labels: list[str]
    thresholds: Floats
    subtypes: list[str]
    coefficients: Coefficients
    trained_on: dict[str, int]
    label_digests: tuple[str, ...] = ()
    surveys: SurveyClassifiers | None = None

    def __post_init__(self) -> None:
        check_label_names(self.labels)

    def __repr__(self) -> str:
        return f"<ZoneModel labels: {', '.join(self.labels)}>"

    @property
    def is_pretrained(self) -> bool:
        """Whether this model has the `digest` of the pretrained model."""
        return self.digest == self.pretrained().digest

    @property
    def record(self) -> ModelRecord:
        """The entry that identifies this model in a result's provenance."""
        return ModelRecord(id=self.digest, is_pretrained=self.is_pretrained)

    @cached_property
    def digest(self) -> str:
        """A hash of the labels, subtypes, thresholds and coefficients."""
        values: list[object] = [self.labels, self.subtypes]
        arrays = [self.thresholds, *self.coefficients]
        if self.surveys:
            values += [self.surveys.label_indices, self.surveys.subtypes, self.surveys.mixtures]
            arrays += self.surveys.coefficients
        return hash_repr([*values, *(array.tobytes() for array in arrays)])

    @classmethod
    @cache
    def pretrained(cls) -> Self:
        """Return the built-in model, which was fitted on surveys and on model-labelled sections.

        Returns
        -------
        ZoneModel
            The same object on every call.
        """
        return cls.load(_PRETRAINED_DIRECTORY)

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Load a stored zone model.

        Parameters
        ----------
        directory : str or os.PathLike
            Directory written by `save` or by `drivescape fit`.

        Returns
        -------
        ZoneModel
            The stored model, upgraded in memory if it has an earlier format.

        Raises
        ------
        DrivescapeError
            If `directory` has no zone model, or the model is damaged or has a newer format.
        """
        with ZONE_FORMAT.open_description(Path(directory)) as description:
            stored = StoredZoneModel.model_validate(description)
        surveys = None
        if stored.surveys:
            classifiers = stored.surveys.labels.values()
            subtypes, coefficients = stack_coefficients(classifiers)
            surveys = SurveyClassifiers(
                label_indices=[[*stored.labels].index(label) for label in stored.surveys.labels],
                mixtures=[classifier.mixture for classifier in classifiers],
                subtypes=subtypes,
                coefficients=coefficients,
                trained_on=stored.surveys.trained_on,
            )
        subtypes, coefficients = stack_coefficients(stored.labels.values())
        return cls(
            labels=list(stored.labels),
            thresholds=np.array([label.threshold for label in stored.labels.values()]),
            subtypes=subtypes,
            coefficients=coefficients,
            trained_on=stored.trained_on,
            label_digests=tuple(stored.label_digests.split()),
            surveys=surveys,
        )

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the model to zone_model.json, with coefficients rounded to 5 significant digits.

        Parameters
        ----------
        directory : str or os.PathLike
            Output directory. It is created if it does not exist.
        """
        labels = {
            label: {"threshold": float(self.thresholds[row])}
            | describe_coefficients(self.subtypes, self.coefficients, row)
            for row, label in enumerate(self.labels)
        }
        description = {
            "trained_on": self.trained_on,
            "seen": " ".join(self.label_digests),
            "labels": labels,
        }
        if surveys := self.surveys:
            survey_labels = {
                self.labels[index]: {
                    "mixture": [component.model_dump() for component in surveys.mixtures[row]]
                }
                | describe_coefficients(surveys.subtypes, surveys.coefficients, row)
                for row, index in enumerate(surveys.label_indices)
            }
            description["surveys"] = {"trained_on": surveys.trained_on, "labels": survey_labels}
        ZONE_FORMAT.save(Path(directory), description)

    def get_coefficients(self, subtypes: Sequence[str]) -> Coefficients:
        """Return the coefficients with a column of `weights` for each of `subtypes`.

        Parameters
        ----------
        subtypes : sequence of str
            POI subtypes. One that the model does not have gets the weight 0.

        Returns
        -------
        Coefficients
            The attribute `coefficients`, with the columns of `weights` in the order of `subtypes`.
        """
        return self.coefficients.reindex_weights(self.subtypes, subtypes)

    def build_ensemble(self, subtypes: Sequence[str]) -> Ensemble:
        """Return all the classifiers of the model, with the weights of `subtypes`.

        Parameters
        ----------
        subtypes : sequence of str
            POI subtypes. One that a classifier does not have gets the weight 0.

        Returns
        -------
        Ensemble
            The `coefficients` of each classifier, and the arrays that combine their log-odds.
        """
        coefficients = self.get_coefficients(subtypes)
        if not (surveys := self.surveys):
            return Ensemble.from_classifiers(coefficients, [], [])
        survey_coefficients = surveys.coefficients.reindex_weights(surveys.subtypes, subtypes)
        return Ensemble.from_classifiers(
            concatenate_rows([coefficients, survey_coefficients]),
            surveys.label_indices,
            surveys.mixtures,
        )


def resolve_zone_model(model: ZoneModelLike | None, parameter_name: str = "model") -> ZoneModel:
    """Return the zone model for an argument of a public function: the pretrained one for None.

    A path is loaded. Any other type raises a DrivescapeError that names `parameter_name`.
    """
    if model is None:
        return ZoneModel.pretrained()
    if isinstance(model, str | os.PathLike):
        return ZoneModel.load(model)
    remedy = "Pass a ZoneModel, the path of a stored one, or None for the pretrained model."
    check_type(parameter_name, model, ZoneModel, remedy)
    return model


@dataclass(frozen=True, repr=False)
class TrainedEngine:
    """An engine fitted by `drivescape train`, which predicts labels from POI counts by category.

    Parameters
    ----------
    engine, labels, categories : object
        The values of the attributes below.

    Attributes
    ----------
    engine : Engine
        The fitted scikit-learn estimator.
    labels : list of str
        Label names, in the order of the output columns.
    categories : list of str
        POI categories of the training data, in the order of the estimator's input columns.
    """

    engine: _Engine
    labels: list[str]
    categories: list[str]

    def __repr__(self) -> str:
        return f"<TrainedEngine {self.engine.name}, labels: {', '.join(self.labels)}>"

    def predict_proba(self, poi_counts: Iterable[Mapping[str, float]]) -> Floats:
        """Predict the confidence of each label.

        Parameters
        ----------
        poi_counts : iterable of mapping of str to float
            For each sample, its POI counts by category. Those not in `categories` are ignored.

        Returns
        -------
        numpy.ndarray
            Confidences from 0 to 1, with a row for each sample and a column for each label. They
            are not calibrated probabilities.

        Raises
        ------
        DrivescapeError
            If a count is negative or not finite, or the engine is `context`, which needs a map.
        """
        return self.engine.predict_proba(self._build_count_matrix(poi_counts))

    def predict(self, poi_counts: Iterable[Mapping[str, float]]) -> Bools:
        """Predict whether each label applies.

        Parameters
        ----------
        poi_counts : iterable of mapping of str to float
            For each sample, its POI counts by category. Those not in `categories` are ignored.

        Returns
        -------
        numpy.ndarray
            Booleans, true where `predict_proba` is above 0.5.

        Raises
        ------
        DrivescapeError
            If a count is negative or not finite, or the engine is `context`, which needs a map.
        """
        return self.engine.predict(self._build_count_matrix(poi_counts))

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the engine's description and parameters.

        Parameters
        ----------
        directory : str or os.PathLike
            Output directory. It is created if it does not exist.
        """
        save_engine(self.engine, self.labels, self.categories, Path(directory))

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Load a stored engine.

        Parameters
        ----------
        directory : str or os.PathLike
            Directory written by `save`, or one engine's subdirectory from `drivescape train`.

        Returns
        -------
        TrainedEngine
            The stored engine. It predicts without torch.

        Raises
        ------
        DrivescapeError
            If `directory` has no engine, or the engine is damaged or has a newer format.
        """
        return cls(*load_engine(Path(directory)))

    def _build_count_matrix(self, poi_counts: Iterable[Mapping[str, float]]) -> Floats:
        if not self.engine.uses_poi_counts:
            raise DrivescapeError(
                f"The {self.engine.name} engine needs a map and cannot predict from poi_counts. "
                "Open its directory with ZoneModel.load."
            )
        rows = [[counts.get(name, 0) for name in self.categories] for counts in poi_counts]
        return np.array(rows, float).reshape(len(rows), len(self.categories))
