"""Conversion of the `route` argument of `Tracker` to a sequence of arcs."""

from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from drivescape.core.arrays import Ints
from drivescape.core.errors import DrivescapeError
from drivescape.roads.graph import link_to_arc, reverse_arc
from drivescape.roads.road_map import RoadMap
lazy from drivescape.matching.api import match

_NUMBER_TYPES = (int, float, np.integer, np.floating, np.bool_)
_LINK_COLUMNS = ("link_id", "forward")


def resolve_route_arcs(route: Any, roads: RoadMap) -> Ints:
    """Return the arcs of `route`: (link_id, forward) pairs, a table of them, a line or a trace."""
    route = getattr(route, "traversals", route)
    column_names = getattr(route, "column_names", None) or list(getattr(route, "columns", ()))
    if {*_LINK_COLUMNS} <= {*column_names}:
        pairs = np.column_stack([np.asarray(route[name], object) for name in _LINK_COLUMNS])
        if not len(pairs):
            raise DrivescapeError("route is a table with no rows. Pass None to clear the route.")
    elif isinstance(route, list | tuple) and all(_is_link_pair(pair) for pair in route):
        pairs = np.array([pair[:2] for pair in route], object).reshape(-1, 2)
    else:
        return resolve_route_arcs(_match_route(route, roads), roads)
    link_ids, directions = pairs.T.tolist()
    for link_id, forward in zip(link_ids, directions, strict=True):
        _check_link_pair(link_id, forward, len(roads.links))
    arcs = link_to_arc(np.array(link_ids, np.int64), ~np.array(directions, bool))
    arcs = arcs[np.diff(arcs, prepend=-1) != 0]  # a table of fixes repeats each link
    _check_arcs_are_connected(arcs, roads)
    return arcs


def _is_link_pair(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) > 1 and isinstance(pair[1], bool | np.bool_)


def _check_link_pair(link_id: Any, forward: Any, link_count: int) -> None:
    if not (isinstance(link_id, _NUMBER_TYPES) and 0 <= link_id < link_count and link_id % 1 == 0):
        raise DrivescapeError(
            f"The link ids in route must be integers from 0 to {link_count - 1}, got {link_id!r}."
        )
    if not (isinstance(forward, _NUMBER_TYPES) and forward in (0, 1)):
        raise DrivescapeError(f"`forward` in route must be True or False, got {forward!r}.")


def _match_route(route: Any, roads: RoadMap) -> pa.Table:
    """Map-match `route`, a Shapely geometry or a trace, and return its traversals."""
    if isinstance(route, list | tuple) and isinstance(route[0], int | float | list | tuple):
        raise DrivescapeError(
            f"A route list must contain (link_id, forward) pairs, got {route[0]!r:.80}. For "
            "positions, pass a LineString in longitude and latitude, or a table with lat and lon."
        )
    if isinstance(route, shapely.Geometry):
        lon, lat = shapely.get_coordinates(route).T
        route = pa.table({"lon": lon, "lat": lat})
    traversals = match(route, roads).traversals
    if not len(traversals):
        raise DrivescapeError(
            "route does not match any road of the map. Check its coordinates and the map's extent."
        )
    return traversals


def _check_arcs_are_connected(arcs: Ints, roads: RoadMap) -> None:
    end_xy = np.asarray(roads.graph.arcs)[["end_x", "end_y"]]
    if len(gaps := np.flatnonzero(end_xy[arcs[:-1]] != end_xy[reverse_arc(arcs[1:])])):
        raise DrivescapeError(
            f"route is disconnected after its link number {gaps[0] + 1}. Each link must start "
            "where the previous one ends."
        )
