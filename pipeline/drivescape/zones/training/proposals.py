"""Active learning: selection of the road sections that a user should label next."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.horizon.probable_path import PathFinder
from drivescape.horizon.turn_model import TurnModel
from drivescape.roads.graph import (
    DESTINATION,
    FIRST_FERRY_OR_TRAIN_CLASS,
    Graph,
    get_link_length_m,
    link_to_arc,
)
from drivescape.roads.link_geometry import build_link_substrings, compute_substring_points
from drivescape.zones.road_zones import RoadZones

SECTION_LENGTH_M = 200.0
_MIN_SECTION_LENGTH_M = 60.0
_RANDOM_FRACTION = 0.25
_MIN_SPACINGS_M = (300.0, 120.0)  # the second applies if the map is too small for the first
_MAX_CANDIDATE_LINKS = 30_000
_CLASS_CHANGE_DEG = 25


class _Proposal(NamedTuple):
    segment: int
    is_random: bool
    line: shapely.LineString


def propose_sections(
    zones: RoadZones, labels: Sequence[str], count: int, seed: int, excluded_lonlat: Floats
) -> pa.Table:
    """Return up to `count` sections: the most uncertain for each label in turn, and random ones.

    No section is near another or near `excluded_lonlat`. If the model has the label at index n of
    `labels`, the columns `probability<n>` and `predicted<n>` have its probability and prediction.
    """
    roads = zones.roads
    rng = np.random.default_rng(seed)
    is_drivable = _find_drivable_arcs(roads.graph)
    link_ids = np.flatnonzero(is_drivable.reshape(-1, 2).any(axis=1))
    segments = zones.pieces(rng.permutation(link_ids)[:_MAX_CANDIDATE_LINKS])
    model_columns = {
        index: zones.model.labels.index(label)
        for index, label in enumerate(labels)
        if label in zones.model.labels
    }
    margins = abs(segments.probabilities - zones.model.thresholds)[:, list(model_columns.values())]
    finder = PathFinder(roads, TurnModel.from_angle_and_class(_CLASS_CHANGE_DEG))
    centre_m = (segments.start_m + segments.end_m) / 2

    def build_line(segment: int) -> shapely.LineString | None:
        link = int(segments.link_id[segment])
        forward = bool(is_drivable[link_to_arc(link)])
        return _build_section_line(roads.graph, finder, link, forward, centre_m[segment])

    lonlat = compute_substring_points(roads.graph, segments.link_id, centre_m, centre_m)[0][::2]
    proposals = _select_proposals(
        xy=roads.projection.to_xy(lonlat),
        excluded_xy=roads.projection.to_xy(excluded_lonlat),
        uncertainty_orders=np.argsort(margins, axis=0, kind="stable").T,
        random_order=rng.permutation(len(margins)),
        count=count,
        build_line=build_line,
    )
    if not proposals:
        raise DrivescapeError(
            f"The map has no unlabelled, drivable road section of at least "
            f"{_MIN_SECTION_LENGTH_M:g} m. Use a larger map, or fewer --skip files."
        )
    rows = [proposal.segment for proposal in proposals]
    columns = {
        "stratum": ["random" if proposal.is_random else "least_sure" for proposal in proposals],
        "street": roads.street_names.take(segments.link_id[rows]),
        "geometry": pa.array(
            shapely.to_wkb([proposal.line for proposal in proposals]), pa.binary()
        ),
    }
    for index, column in model_columns.items():
        columns[f"probability{index}"] = segments.probabilities[rows, column]
        columns[f"predicted{index}"] = segments.is_positive[rows, column]
    return pa.table(columns)


def _find_drivable_arcs(graph: Graph) -> Bools:
    """Return a mask of the arcs that are public roads in a permitted direction."""
    arcs = graph.arcs
    is_road = arcs["road_class"] < FIRST_FERRY_OR_TRAIN_CLASS
    return is_road & (arcs["access"] <= DESTINATION) & ~arcs["wrong_way"]


def _select_proposals(
    xy: Floats,
    excluded_xy: Floats,
    uncertainty_orders: Ints,
    random_order: Ints,
    count: int,
    build_line: Callable[[int], shapely.LineString | None],
) -> list[_Proposal]:
    """Greedily select up to `count` of the segments at `xy`, with a minimum spacing.

    `uncertainty_orders` has a ranking of the segments for each label. `build_line` returns a
    segment's section, or None if that is too short.
    """
    proposals: list[_Proposal] = []
    label_count = len(uncertainty_orders)
    for spacing_m in _MIN_SPACINGS_M:
        is_available = np.ones(len(xy), bool)
        for position in (*excluded_xy, *(xy[proposal.segment] for proposal in proposals)):
            is_available &= np.hypot(*(xy - position).T) > spacing_m
        while len(proposals) < count and is_available.any():
            random_count = sum(proposal.is_random for proposal in proposals)
            is_random = not label_count or random_count + 1 <= _RANDOM_FRACTION * (
                len(proposals) + 1
            )
            if is_random:
                order = random_order
            else:
                order = uncertainty_orders[(len(proposals) - random_count) % label_count]
            segment = int(order[is_available[order].argmax()])
            is_available[segment] = False
            if line := build_line(segment):
                proposals.append(_Proposal(segment, is_random, line))
                is_available &= np.hypot(*(xy - xy[segment]).T) > spacing_m
    return proposals


def _build_section_line(
    graph: Graph, finder: PathFinder, link: int, forward: bool, centre_m: float
) -> shapely.LineString | None:
    """Return the straightest path through `centre_m` on `link`, or None if it is too short."""
    link_m = float(get_link_length_m(graph, link))
    from_m = max((centre_m if forward else link_m - centre_m) - SECTION_LENGTH_M / 2, 0)
    to_m = from_m + SECTION_LENGTH_M
    path = finder.find_probable_path(link, forward, to_m).path
    link_ids = np.array([step.link_id for step in path])
    is_forward = np.array([step.forward for step in path])
    entry_m = np.array([step.distance_m for step in path])
    length_m = get_link_length_m(graph, link_ids)
    start_m = np.clip(from_m - entry_m, 0, length_m)
    end_m = np.clip(to_m - entry_m, 0, length_m)
    if (end_m - start_m).sum() < _MIN_SECTION_LENGTH_M:
        return None
    lines = build_link_substrings(
        graph,
        link_ids,
        np.where(is_forward, start_m, length_m - start_m),
        np.where(is_forward, end_m, length_m - end_m),
    )
    lonlat = shapely.get_coordinates(lines[end_m > start_m])
    return shapely.remove_repeated_points(shapely.linestrings(lonlat))
