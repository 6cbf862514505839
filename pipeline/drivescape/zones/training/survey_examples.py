"""Surveys, which label a whole street network independently of OSM, and examples from them."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.roads.graph import get_forward_arcs
from drivescape.roads.link_geometry import build_link_substrings
from drivescape.roads.road_map import RoadMap
from drivescape.roads.tag_rules import HIGHWAY_CLASSES
from drivescape.zones.features.poi_index import PoiIndex, build_poi_index
from drivescape.zones.features.windows import build_road_windows, split_links
from drivescape.zones.training.examples import Examples
from drivescape.zones.training.poi_dropout import apply_poi_dropout
from drivescape.zones.training.priors import load_priors, load_survey_priors

_NON_STREET_CLASSES = ("motorway", "motorway_link", "service", "track")

# The expected sample sizes of one survey.
_POSITIVE_COUNT = 400
_NEGATIVE_COUNT = 800
# Negatives near relevant POIs decide the ranking, so they are sampled more often.
_HARD_NEGATIVE_RADIUS_M = 100.0
_OVERSAMPLING_PER_POI = 4
_MAX_OVERSAMPLING = 40


class StreetSegments(NamedTuple):
    """The link segments of a map's streets, without motorways and service roads."""

    link_id: Ints
    centre_m: Floats  # offset along the link
    length_m: Floats
    xy: Floats  # the projected midpoint


class Survey(NamedTuple):
    """The street segments that one source shows to be in a zone, or not in it."""

    name: str
    label: str
    segments: StreetSegments
    truth: Bools


class SurveyExamples(NamedTuple):
    """A sample of a survey's segments, on its map and on each copy with POI dropout."""

    survey_name: str
    label: str
    examples: Examples
    truth: Bools
    length_m: Floats  # the length of the network that each example represents
    has_dropout: Bools


def list_street_segments(roads: RoadMap) -> StreetSegments:
    """Return the segments of the streets of `roads`, in the order of `RoadZones.pieces`."""
    street_classes = np.flatnonzero(~np.isin(HIGHWAY_CLASSES, _NON_STREET_CLASSES))
    is_street = np.isin(get_forward_arcs(roads.graph)["road_class"], street_classes)
    link_id, start_m, end_m = split_links(roads.graph, np.flatnonzero(is_street))
    centre_m = (start_m + end_m) / 2
    first_halves = build_link_substrings(roads.graph, link_id, start_m, centre_m)
    lonlat = shapely.get_coordinates(shapely.get_point(first_halves, -1))
    return StreetSegments(link_id, centre_m, end_m - start_m, roads.projection.to_xy(lonlat))


def sample_surveys(region: str, roads: RoadMap, surveys: Sequence[Survey]) -> list[SurveyExamples]:
    """Return examples from each of `surveys`, whose segments are those of the map `roads`."""
    seed = zlib.crc32(region.encode())
    maps = (
        roads,
        apply_poi_dropout(roads, 0.3, seed, clustered=True),
        apply_poi_dropout(roads, 0.15, seed),
    )
    indexes = [build_poi_index(variant) for variant in maps]
    return [_sample_survey(region, roads, indexes, survey) for survey in surveys]


def _sample_survey(
    region: str, roads: RoadMap, indexes: Sequence[PoiIndex], survey: Survey
) -> SurveyExamples:
    """Extract a sample of `survey` with each of `indexes`, of which the first has no dropout."""
    probabilities = _compute_inclusion_probabilities(survey, indexes[0])
    rng = np.random.default_rng(zlib.crc32(survey.name.encode()))
    is_sampled = rng.random(len(probabilities)) < probabilities
    segments = select_rows(survey.segments, is_sampled)
    links = indexes[0].arrays.links
    windows = build_road_windows(roads.graph, links, segments.link_id, segments.centre_m)
    subtypes = [
        subtype
        for priors in (load_priors(), load_survey_priors())
        for subtype in priors.labels[survey.label].weights
    ]
    batches = []
    for index in indexes:
        arrays = index.select_pois(np.isin(index.subtype_names, subtypes)[index.subtypes])
        batches.append(
            Examples.from_windows(region, roads.graph, index._replace(arrays=arrays), windows)
        )
    return SurveyExamples(
        survey_name=survey.name,
        label=survey.label,
        examples=Examples.from_batches(batches),
        truth=np.tile(survey.truth[is_sampled], len(indexes)),
        length_m=np.tile(segments.length_m / probabilities[is_sampled], len(indexes)),
        has_dropout=np.repeat(np.arange(len(indexes)) > 0, is_sampled.sum()),
    )


def _compute_inclusion_probabilities(survey: Survey, index: PoiIndex) -> Floats:
    """Return the probability with which each segment of `survey` is sampled."""
    subtypes = [*load_survey_priors().labels[survey.label].weights]
    pois = index.arrays.pois[np.isin(index.subtype_names, subtypes)[index.subtypes]]
    poi_counts = KDTree(np.column_stack([pois["x"], pois["y"]])).query_ball_point(
        survey.segments.xy, _HARD_NEGATIVE_RADIUS_M, return_length=True
    )
    oversampling = np.minimum(1 + _OVERSAMPLING_PER_POI * poi_counts, _MAX_OVERSAMPLING)
    probabilities = np.where(
        survey.truth,
        _POSITIVE_COUNT / survey.truth.sum(),
        _NEGATIVE_COUNT * oversampling / oversampling[~survey.truth].sum(),
    )
    return np.minimum(probabilities, 1)
