"""The map without links that replaces an omitted one, so that every position is off the map."""

from functools import cache

import numpy as np

from drivescape.core.errors import DrivescapeError
from drivescape.roads.graph import ARC, LINK_BOX, TURN, VERTEX, VIA_TRANSITION, Graph
from drivescape.roads.identity import check_map
from drivescape.roads.road_map import MapLike, RoadMap, resolve_map
from drivescape.storage.contracts.roads import POIS, ROAD_POINTS
from drivescape.storage.provenance import MapRecord, Provenance

# The projection is conformal, and each fix has its own scale, so one centre serves the whole Earth
# and no result depends on the other traces. It is singular only at its antipode, which for this
# centre is the oceanic pole of inaccessibility, about 2,700 km from land.
_CENTRE_LONLAT = (56.6, 48.9)


@cache
def get_empty_map() -> RoadMap:
    """Return the map that has no links, POIs or road points."""
    roads = RoadMap({}, quality={POIS.name: {}, ROAD_POINTS.name: {}})
    roads.graph = Graph(
        centre=np.array(_CENTRE_LONLAT),
        bounds=np.array([np.inf, np.inf, -np.inf, -np.inf]),
        arcs=np.empty(0, ARC),
        turns=np.empty(0, TURN),
        way_ids=np.empty(0, np.int64),
        vertex_starts=np.zeros(1, np.int32),
        vertices=np.empty(0, VERTEX),
        boxes=np.empty(0, LINK_BOX),
        bucket_starts=np.zeros(2, np.int32),
        bucket_links=np.empty(0, np.int32),
        via_moves=np.empty(0, VIA_TRANSITION),
    )
    return roads


def is_empty_map(roads: RoadMap) -> bool:
    """Return whether `roads` replaces an omitted map. A built map always has a link."""
    return not len(roads.links)


def resolve_optional_map(roads: MapLike | None, *, pois: bool = True) -> RoadMap:
    """Return the result of `resolve_map`, or the empty map if `roads` is None."""
    return get_empty_map() if roads is None else resolve_map(roads, pois=pois)


def list_map_records(roads: RoadMap) -> list[MapRecord]:
    """Return `Provenance.maps` for a result computed on `roads`. The empty map has no record."""
    return [] if is_empty_map(roads) else [roads.record]


def check_optional_map(provenance: Provenance | None, roads: RoadMap, result_name: str) -> None:
    """Raise DrivescapeError if the result with `provenance` needs another map than `roads`.

    A result that was made without a map refers to no link, so it is valid with any map.
    """
    if not is_empty_map(roads):
        check_map(provenance, roads.record, result_name)
    elif provenance and provenance.maps:
        raise DrivescapeError(
            f"{result_name} was made with {provenance.maps[0]}, so roads (--map) is required. "
            "Set it to that map."
        )
