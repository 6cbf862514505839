"""Valhalla's /trace_attributes: matching of a request's trace, and assembly of the response."""

from typing import Any

from msgspec import Struct
from pypolyline.cutil import encode_coordinates

from drivescape.matching.api import MatchArrays, match_ordered_fixes
from drivescape.matching.fixes import order_fixes
from drivescape.matching.projection import unproject_points
from drivescape.matching.settings import MatchSettings
from drivescape.serve.attribute_filter import select_attributes
from drivescape.serve.edges import EdgeCache
from drivescape.serve.errors import ErrorCode, RequestError
from drivescape.serve.response_edges import (
    POSITION_TOLERANCE_M,
    MatchedPath,
    add_end_nodes,
    build_edge_rows,
)
from drivescape.serve.response_points import MatchedTrace, build_point_rows
from drivescape.serve.trace_request import (
    DEPRECATED_COSTING_CODES,
    POLYLINE_DIGITS,
    Directions,
    Filters,
    TraceRequest,
    build_trace,
    build_warnings,
    validate_request,
)
from drivescape.tracking.horizon_provider import HorizonProvider

_KM_PER_MILE = 1.609344
# The costings that a map supports, by the first of these access modes in its vehicle profile.
_COSTINGS_BY_MODE: dict[str, tuple[str, ...]] = {"hgv": ("truck",), "bus": ("bus",)}
_CAR_COSTINGS = ("auto", "taxi", "motorcycle", *DEPRECATED_COSTING_CODES)
# routingpy raises ValueError for these Valhalla values, so it gets the nearest value in its enums.
_ROUTINGPY_VALUES = {
    "sidewalk": {"none": ""},
    "traversability": {"none": ""},
    "use": {"service_road": "road", "living_street": "road", "pedestrian": "other"},
}


class TraceResponse(Struct, omit_defaults=True):
    """The attributes of a matched trace that `filters` selects and that are available."""

    units: str
    edges: list[dict[str, Any]]
    alternate_paths: list[dict[str, Any]]
    shape: str | None = None
    confidence_score: float | None = None
    admins: list[dict[str, str]] | None = None
    matched_points: list[dict[str, Any]] | None = None
    warnings: list[dict[str, Any]] | None = None
    id: str | None = None


class TraceAttributesService:
    """A thread-safe implementation of /trace_attributes for one map."""

    def __init__(self, horizon_provider: HorizonProvider, max_fixes: int) -> None:
        self._horizon_provider = horizon_provider
        self._roads = horizon_provider.roads
        self._max_fixes = max_fixes
        modes = self._roads.quality.get("profile", {}).get("modes", ())
        self._costings = next(filter(None, map(_COSTINGS_BY_MODE.get, modes)), _CAR_COSTINGS)
        self._edge_cache = EdgeCache(self._roads)
        self._match_settings = MatchSettings()

    def match_trace(self, request: TraceRequest) -> MatchedTrace:
        """Map-match the points of `request`. Raise RequestError if no path is found."""
        points = build_trace(request, self._max_fixes)
        fixes = order_fixes(points, self._roads.projection)
        match = match_ordered_fixes(fixes, self._roads, self._match_settings)
        if request.shape_match == "edge_walk" and not _is_exact_match(match):
            raise RequestError(
                ErrorCode.NO_EXACT_MATCH,
                "Exact route match algorithm failed to find path: try 'walk_or_snap'.",
            )
        if not len(match.traversals):
            raise RequestError(
                ErrorCode.NO_MATCH,
                "Map Match algorithm failed to find path: the points follow no road.",
            )
        return MatchedTrace(points, fixes, match)

    def build_response(self, request: TraceRequest, ignored_names: list[str]) -> TraceResponse:
        """Validate and match `request`, and return its response.

        `ignored_names` are the options that `parse_request` found to have no effect.
        """
        validate_request(request, self._costings)
        trace = self.match_trace(request)
        path = self._build_path(trace.match)
        selection = select_attributes(request.filters or Filters())
        units = request.units or (request.directions_options or Directions()).units
        is_in_miles = units in ("miles", "mi")
        units_per_km = 1 / _KM_PER_MILE if is_in_miles else 1.0
        edges = build_edge_rows(path, selection.edge, request.costing, units_per_km)
        if selection.node:
            add_end_nodes(
                edges, path, selection, self._edge_cache, use_timestamps=request.use_timestamps
            )
        response = TraceResponse(
            units="miles" if is_in_miles else "kilometers",
            edges=edges,
            alternate_paths=[],
            warnings=build_warnings(request, ignored_names, selection.unavailable_names) or None,
            id=None if request.id is None else str(request.id),
        )
        if "shape" in selection.full_names:
            lonlat = unproject_points(self._roads.graph, trace.match.points)
            response.shape = encode_coordinates(lonlat, POLYLINE_DIGITS).decode()
        if "confidence_score" in selection.full_names:
            response.confidence_score = 1.0  # relative to the best path, which is the only one
        if "admin.country_code" in selection.full_names:
            response.admins = [
                {"country_code": code} if code else {} for code in path.list_country_codes()
            ]
        if selection.matched_point:
            response.matched_points = build_point_rows(
                trace, path.arc_attributes, selection.matched_point, self._roads.graph
            )
        return response

    def _build_path(self, match: MatchArrays) -> MatchedPath:
        arcs = match.traversals["arc"].tolist()
        return MatchedPath(
            match=match,
            arcs=arcs,
            edges=self._edge_cache.get_edges(arcs),
            arc_attributes=self._horizon_provider.get_arc_attributes(arcs),
        )


def adapt_for_routingpy(response: TraceResponse) -> None:
    """Replace the edge values in `response` that routingpy cannot parse."""
    for edge in response.edges:
        for name, replacements in _ROUTINGPY_VALUES.items():
            if edge.get(name) in replacements:
                edge[name] = replacements[edge[name]]


def _is_exact_match(match: MatchArrays) -> bool:
    """Return whether `match` has no break and every fix is on its road, as `edge_walk` needs."""
    positions = match.positions
    is_on_road = (positions["arc"] >= 0) & (positions["error_m"] <= POSITION_TOLERANCE_M)
    return len(match.segments) == 1 and bool(is_on_road.all())
