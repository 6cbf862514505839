"""The content of zone_model.json, and the migrations from its earlier formats."""

from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, ValidationInfo, field_validator, model_validator

from drivescape.core.settings import StrictModel
from drivescape.storage.models import Description, StorageFormat
from drivescape.zones.features.columns import TERMS
from drivescape.zones.features.ensemble import Mixture
from drivescape.zones.features.scoring import Coefficients

_SIGNIFICANT_DIGITS = 5

# The subtypes that format 2 added, by the subtype that included them in format 1.
_SUBTYPES_ADDED_IN_FORMAT_2 = {
    "bus_station": ("bus_depot", "bus_terminal"),
    "community_centre": ("notable_library",),
    "event_venue": ("notable_venue",),
    "gallery": ("notable_gallery", "opera_house"),
    "market": ("notable_market",),
    "notable_church": ("notable_temple",),
    "place_of_worship": ("temple_or_mosque",),
    "supermarket": ("wholesaler",),
    "theatre": ("notable_theatre",),
}


def _upgrade_format_1(description: Description) -> Description:
    """Convert `description` to format 2: new subtypes inherit a weight, and new terms are 0."""
    for label in dict(description["labels"]).values():
        for subtype, weight in list(dict(label["weights"]).items()):
            label["weights"] |= dict.fromkeys(_SUBTYPES_ADDED_IN_FORMAT_2.get(subtype, ()), weight)
        for field, terms in TERMS.items():
            label[field] = dict.fromkeys(terms, 0.0) | label[field]
    return description


ZONE_FORMAT = StorageFormat(
    "zone model",
    "drivescape fit",
    version=3,
    file="zone_model.json",
    upgrades={1: _upgrade_format_1, 2: dict},  # format 3 only adds the optional key `surveys`
)


class _StoredClassifier(StrictModel):
    """The named coefficients of one classifier."""

    weights: dict[str, NonNegativeFloat]
    prominence: dict[str, float]
    gate: dict[str, float]
    odds: dict[str, float]

    @field_validator(*TERMS)
    @classmethod
    def _check_terms(cls, values: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        if invalid_terms := sorted(values.keys() ^ set(TERMS[str(info.field_name)])):
            raise ValueError(f"these terms are missing or unknown: {', '.join(invalid_terms)}")
        return values


class _StoredLabel(_StoredClassifier):
    threshold: float = Field(gt=0, lt=1)


class _StoredSurveyLabel(_StoredClassifier):
    mixture: Mixture


class _StoredSurveys(StrictModel):
    trained_on: list[str]
    labels: dict[str, _StoredSurveyLabel] = Field(min_length=1)


class StoredZoneModel(StrictModel):
    """The content of zone_model.json."""

    trained_on: dict[str, int]
    label_digests: str = Field(default="", alias="seen")  # separated by spaces
    labels: dict[str, _StoredLabel] = Field(min_length=1)
    surveys: _StoredSurveys | None = None

    @model_validator(mode="after")
    def _check_survey_labels(self) -> Self:
        if self.surveys and (unknown := sorted(self.surveys.labels.keys() - self.labels.keys())):
            raise ValueError(f"surveys.labels has {', '.join(unknown)}, which labels does not have")
        return self


def stack_coefficients(
    classifiers: Collection[_StoredClassifier],
) -> tuple[list[str], Coefficients]:
    """Return the subtypes of `classifiers`, and their coefficients with a row for each."""
    subtypes = sorted({subtype for classifier in classifiers for subtype in classifier.weights})
    arrays = {
        field: np.array(
            [[getattr(stored, field).get(name, 0.0) for name in names] for stored in classifiers]
        )
        for field, names in ({"weights": subtypes} | TERMS).items()
    }
    return subtypes, Coefficients(**arrays)


def describe_coefficients(
    subtypes: Sequence[str], coefficients: Coefficients, row: int
) -> dict[str, Any]:
    """Return one `row` of `coefficients` by field and name, rounded and without zero weights."""
    names = {"weights": subtypes} | TERMS
    return {
        field: {
            name: float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
            for name, value in zip(names[field], values[row], strict=True)
            if value or field != "weights"
        }
        for field, values in coefficients._asdict().items()
    }
