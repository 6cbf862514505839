"""Scores by street length on a survey, for a zone model and for a plain count of POIs."""

from typing import NamedTuple

import pyarrow.compute as pc
import shapely
from sklearn.metrics import average_precision_score, precision_score, recall_score

from drivescape import RoadMap, RoadZones
from drivescape.core.arrays import Floats, Ints
from drivescape.core.groups import searchsorted_by_group
from drivescape.zones.training.metrics import compute_weighted_f1
from drivescape.zones.training.survey_examples import Survey
from surveys.rules import count_near_points

COUNT_RADIUS_M = 100.0
COUNTED_CATEGORIES = {
    "shopping_zone": (
        ".*_shop|.*_store|mall|market|supermarket|bakery|kiosk|jeweller|optician|florist|pharmacy"
        "|hairdresser|restaurant|fast_food|cafe|bar|bank"
    ),
    "tourist_zone": (
        "hotel|guest_house|museum|castle|cathedral|attraction|monument|zoo_or_theme_park"
        "|tourist_office"
    ),
    "public_station": "(rail|metro|bus)_station|station_.*|.*_terminal",
    "motor_service_area": "fuel|motorway_services|rest_area",
    "security_zone": (
        "police|prison|courthouse|border_post|military|embassy|consulate|seat_of_government"
    ),
}


class SurveyScores(NamedTuple):
    average_precision: float
    f1: float
    precision: float
    recall: float


def compute_scores(survey: Survey, values: Floats | Ints, threshold: float) -> SurveyScores:
    """Score `values`, which has an element for each segment of `survey`."""
    length_m = survey.segments.length_m
    predicted = values >= threshold
    return SurveyScores(
        average_precision=average_precision_score(survey.truth, values, sample_weight=length_m),
        f1=float(compute_weighted_f1(survey.truth, predicted, length_m)),
        precision=precision_score(survey.truth, predicted, sample_weight=length_m),
        recall=recall_score(survey.truth, predicted, sample_weight=length_m),
    )


def predict_survey(zones: RoadZones, survey: Survey) -> tuple[Floats, float]:
    """Return the probability of each segment of `survey`, and the label's threshold."""
    segments = survey.segments
    pieces = zones.pieces(segments.link_id)
    rows = searchsorted_by_group(pieces.link_id, pieces.end_m, segments.link_id, segments.centre_m)
    column = zones.model.labels.index(survey.label)
    return pieces.probabilities[rows, column], zones.model.thresholds[column]


def count_pois(roads: RoadMap, survey: Survey) -> Ints:
    """Count the POIs of the survey's label within COUNT_RADIUS_M of each segment's midpoint."""
    pattern = f"^({COUNTED_CATEGORIES[survey.label]})$"
    pois = roads.pois.filter(pc.match_substring_regex(roads.pois["category"], pattern))
    shapes = shapely.transform(shapely.from_wkb(pois["geometry"]), roads.projection.to_xy)
    return count_near_points(survey.segments.xy, shapes, COUNT_RADIUS_M)
