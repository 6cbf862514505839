"""The public class `Tracker`: online map matching of one vehicle, with zones and a horizon."""

import logging
import math
import os
import threading
from array import array
from contextlib import suppress
from itertools import compress
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from drivescape.core.errors import DrivescapeError
from drivescape.core.validation import check_type
from drivescape.horizon.turn_model import TurnModel
from drivescape.matching.costs import HmmParameters
from drivescape.matching.hmm.online_outlier_filter import STATIONARY
from drivescape.matching.hmm.records import ACCEPTED, DEAD_RECKONED, STATUSES
from drivescape.matching.online import MatchedPosition, OnlineMatcher
from drivescape.matching.settings import MatchSettings
from drivescape.roads.graph import arc_to_link, is_forward
from drivescape.roads.road_map import MapLike, resolve_map
from drivescape.spans.off_road_zones import (
    ROAD,
    SURROUNDINGS,
    WINDOW_FIX_COUNT,
    compute_window_medians,
    is_poor_match,
)
from drivescape.tracking.geofence_state import apply_position_geofences
from drivescape.tracking.history import PositionEstimate, TrackerHistory
from drivescape.tracking.horizon_provider import HorizonProfile, HorizonProvider
from drivescape.tracking.input_validation import FixValues, Time, is_naive_time, parse_fix
from drivescape.tracking.known_route import resolve_route_arcs
from drivescape.tracking.saved_state import SavedState, decode_state, encode_state
from drivescape.tracking.state import Ahead, Settled, TrackerState, ZoneAhead
from drivescape.trips.settings import GeofencePaths, TripSettings
from drivescape.zones.model import ZoneModelLike, resolve_zone_model

_MAX_HORIZON_M = 20_000.0
_ZONE_HYSTERESIS_SIGMAS = 3.0
_SETTLING_UPDATE_COUNT = 3
# The oldest waypoint is the origin from which turn probabilities are computed.
_WAYPOINT_SPACING_M = 250.0
_WAYPOINT_COUNT = 5
_MAX_ROUTE_BACKTRACK_ARCS = 3  # by which noise may move a vehicle back along its route
_LOG = logging.getLogger("drivescape")
_NAIVE_TIME_WARNING = "time has no UTC offset, so it gives no local hour for timed speed limits."


class _CachedProfile(NamedTuple):
    """The last horizon profile, with the inputs that it was computed for."""

    key: tuple[Any, ...]
    minute: float
    profile: HorizonProfile


class Tracker:
    """An online map matcher for one vehicle, which also reports its zones and the road ahead.

    It uses only past fixes, needs bounded memory and is thread-safe. Trackers that are given the
    same `RoadMap` and models share their caches, which the first of them prepares.

    Parameters
    ----------
    roads : RoadMap, str or os.PathLike
        A road map with POIs, or the path of a built map or an OSM file. A path is loaded for each
        tracker, so pass one `RoadMap` to track many vehicles.
    model : ZoneModel, str or os.PathLike, optional
        The zone model, or its directory. Defaults to `ZoneModel.pretrained()`.
    horizon_m : float, default 500
        Length of the horizon in metres, above 0 and at most 20,000.
    turns : TurnModel, str or os.PathLike, optional
        The model of turn probabilities, or its file. Defaults to `TurnModel()`.
    noise_m : float, optional
        Position error per axis, in metres, from 1 to 100. Estimated from the fixes by default.
    max_gap_s : float, optional
        Movement during a longer sampling gap is not interpolated. Defaults to 1800.
    geofences : str, os.PathLike or a sequence of them, optional
        GIS files, tables, YAML rule files, or directories of them.
    geofence_radius_m : float, optional
        Radius of the points and lines in `geofences` that have none, in metres.
    route : object, optional
        A known route, in any form that `follow` accepts.

    Attributes
    ----------
    horizon_provider : HorizonProvider
        The caches that this tracker shares with others on the same map.

    Raises
    ------
    DrivescapeError
        If an argument is invalid, or a file cannot be read.
    """

    def __init__(
        self,
        roads: MapLike,
        model: ZoneModelLike | None = None,
        *,
        horizon_m: float = 500.0,
        turns: TurnModel | str | os.PathLike[str] | None = None,
        noise_m: float | None = None,
        max_gap_s: float | None = None,
        geofences: GeofencePaths = (),
        geofence_radius_m: float | None = None,
        route: Any = None,
    ) -> None:
        roads = resolve_map(roads)
        model = resolve_zone_model(model)
        if isinstance(turns, str | os.PathLike):
            turns = TurnModel.load(Path(turns))
        if turns is not None:
            check_type("turns", turns, TurnModel, "Its file's path is also accepted.")
        settings = TripSettings.load(None, geofences=geofences, geofence_radius_m=geofence_radius_m)
        if geofence_radius_m is not None and not settings.geofences:
            raise DrivescapeError(
                f"geofence_radius_m={geofence_radius_m} has no effect without geofences. "
                "Pass geofences or omit the radius."
            )
        self._set_options(horizon_m, noise_m, max_gap_s)
        self._attach_provider(
            HorizonProvider.get_shared(
                roads, model, turns, settings.geofences, settings.geofence_radius_m
            )
        )
        self.follow(route)

    @classmethod
    def from_horizon_provider(
        cls,
        horizon_provider: HorizonProvider,
        *,
        horizon_m: float = 500.0,
        noise_m: float | None = None,
        max_gap_s: float | None = None,
    ) -> Self:
        """Create a tracker with the map, models and geofences of another tracker.

        Parameters
        ----------
        horizon_provider : HorizonProvider
            The other tracker's `horizon_provider`.
        horizon_m : float, default 500
            As for `Tracker`.
        noise_m : float, optional
            As for `Tracker`.
        max_gap_s : float, optional
            As for `Tracker`.

        Returns
        -------
        Tracker
            A tracker with no history and no route.
        """
        tracker = cls.__new__(cls)
        tracker._set_options(horizon_m, noise_m, max_gap_s)
        tracker._attach_provider(horizon_provider)
        return tracker

    def __repr__(self) -> str:
        estimate = self._history.estimate
        link = f"link {arc_to_link(estimate.arc)}" if estimate.arc >= 0 else "no link"
        return f"<Tracker {estimate.status}, {link}, horizon: {self._horizon_m:g} m>"

    def update(
        self,
        *,
        lat: float | None = None,
        lon: float | None = None,
        time: Time = None,
        speed: float | None = None,
        heading: float | None = None,
        accuracy: float | None = None,
        valid: bool | None = None,
    ) -> TrackerState:
        """Process the next fix.

        A value that is out of range is treated as unknown, with one warning per argument.

        Parameters
        ----------
        lat : float, optional
            WGS84 latitude in degrees.
        lon : float, optional
            WGS84 longitude in degrees.
        time : datetime, numpy.datetime64, str or float, optional
            Time of the fix. A string is ISO 8601, and a number is Unix seconds. Without a UTC
            offset, speed limits that depend on the time are uncertain.
        speed : float, optional
            Speed in m/s.
        heading : float, optional
            Heading in degrees clockwise from north.
        accuracy : float, optional
            Position accuracy that the receiver reports, in metres.
        valid : bool, optional
            False if the receiver marks the position as invalid.

        Returns
        -------
        TrackerState
            The vehicle's position, zones and horizon. A fix that is late, a duplicate, an outlier
            or has no position gets that status and the previous state. If it has a speed, the
            position may be advanced by dead reckoning.

        Raises
        ------
        DrivescapeError
            If an argument has the wrong type.
        """
        fix, warnings = parse_fix(lat, lon, time, speed, heading, accuracy, valid)
        limit_time_s = fix.time_s
        if is_naive_time(time):
            limit_time_s = math.nan
            warnings["time zone"] = _NAIVE_TIME_WARNING
        with self._lock:
            if warnings:
                self._log_new_warnings(warnings)
            status = self._process_fix(fix, limit_time_s)
            history = self._history
            history.unsettled.append((time, self._matcher.latest_fix_index, history.estimate))
            settled = None
            if len(history.unsettled) > _SETTLING_UPDATE_COUNT:
                settled_time, _, settled_estimate = history.unsettled.pop(0)
                settled = self._build_settled(settled_time, settled_estimate)
            return self._build_state(status, settled)

    def reset(self) -> None:
        """Clear the history and the route, to start another trip."""
        with self._lock:
            self._matcher = OnlineMatcher(self._roads, self._hmm_parameters)
            self._history = TrackerHistory()
            self._route_arcs = array("i")
            self._cached_profile: _CachedProfile | None = None

    def follow(self, route: Any) -> None:
        """Use a known route as the horizon wherever the vehicle is on it.

        Parameters
        ----------
        route : object or None
            A sequence of (link_id, forward) pairs, a table with those columns, a result of
            `match`, a Shapely line in longitude and latitude, or any input that `read_traces`
            accepts. None clears the route.

        Raises
        ------
        DrivescapeError
            If `route` is invalid, is disconnected, or matches no road.
        """
        arcs = array("i", [] if route is None else resolve_route_arcs(route, self._roads).tolist())
        with self._lock:
            history = self._history
            self._route_arcs = arcs
            self._cached_profile = None
            history.route_index = 0
            route_index = self._locate_on_route(history.estimate.arc)
            history.estimate = history.estimate._replace(route_index=route_index)

    def save(self) -> bytes:
        """Serialise the history and the route.

        Returns
        -------
        bytes
            The input of `restore`. It contains the vehicle's positions of the last few minutes.
        """
        with self._lock:
            state = SavedState(self._history, self._route_arcs, self._matcher.to_bytes())
            return encode_state(state, self._roads, self.horizon_provider.model)

    def restore(self, saved: bytes) -> None:
        """Replace the history and the route with saved ones. The other options are unchanged.

        Parameters
        ----------
        saved : bytes
            The result of `save`, from a tracker with the same map and zone model.

        Raises
        ------
        DrivescapeError
            If `saved` is damaged, or is from another map, zone model or state format.
        """
        if not isinstance(saved, bytes | bytearray | memoryview):
            raise DrivescapeError(
                f"saved must be the bytes that `save` returned, got {type(saved).__name__}."
            )
        state = decode_state(bytes(saved), self._roads, self.horizon_provider.model)
        with self._lock:
            self.reset()
            self._matcher.restore_memory(state.matcher_memory)
            self._history = state.history
            self._route_arcs = array("i", state.route_arcs)

    def _set_options(
        self, horizon_m: float, noise_m: float | None, max_gap_s: float | None
    ) -> None:
        if not (isinstance(horizon_m, Real) and 0 < float(horizon_m) <= _MAX_HORIZON_M):
            raise DrivescapeError(
                f"horizon_m must be above 0 and at most {_MAX_HORIZON_M:g}, got {horizon_m!r}."
            )
        self._horizon_m: float = float(horizon_m)
        settings = MatchSettings.load(None, noise_m=noise_m, max_gap_s=max_gap_s)
        self._hmm_parameters: HmmParameters = HmmParameters().with_settings(settings)

    def _attach_provider(self, horizon_provider: HorizonProvider) -> None:
        self.horizon_provider = horizon_provider
        self._roads = horizon_provider.roads
        self._lock = threading.RLock()
        self._warned_arguments: set[str] = set()
        self.reset()
        self._roads.get_derived(Tracker, self._load_kernels)  # once per map

    def _load_kernels(self) -> bool:
        """Run a dummy update, so that the first real one does not have to load the kernels."""
        nodes = self._roads.nodes
        self.update(lat=nodes["lat"][0].as_py(), lon=nodes["lon"][0].as_py())
        self.reset()
        return True

    def _log_new_warnings(self, warnings: dict[str, str]) -> None:
        for name in sorted(warnings.keys() - self._warned_arguments):
            self._warned_arguments.add(name)
            _LOG.warning("%s The tracker treats such values as unknown.", warnings[name])

    def _process_fix(self, fix: FixValues, limit_time_s: float) -> str:
        """Update the matcher and the history with `fix`, and return its status.

        `limit_time_s` is the time at which conditional speed limits are evaluated, or NaN.
        """
        history = self._history
        time_s = fix.time_s
        latest_s = history.timestamps.latest_s
        has_position = not math.isnan(fix.lon)
        if not has_position and not (fix.speed_m_s >= 0 and time_s > latest_s):
            return "no_position"
        if not history.timestamps.accept_timestamp(time_s):
            return "late"
        lonlat = fix.lon, fix.lat
        # An unknown time counts as unchanged.
        if lonlat == history.last_lonlat and not (time_s > latest_s or time_s < latest_s):
            return "duplicate"
        history.last_lonlat = lonlat

        validity = self._matcher.process_fix(*fix)
        if validity == ACCEPTED:
            estimate = self._estimate_position(fix, limit_time_s)
            if self.horizon_provider.geofences.names and estimate.status != "outlier":
                estimate = apply_position_geofences(estimate, fix, history, self.horizon_provider)
            history.estimate = estimate
            history.unsettled = [
                (time, fix_index, self._revise_estimate(fix_index, estimate))
                for time, fix_index, estimate in history.unsettled
            ]
        elif validity == DEAD_RECKONED:
            position, via_state = self._matcher.get_latest_position()
            if position.arc >= 0:
                estimate = self._estimate_on_road(position, via_state, limit_time_s)
                history.estimate = estimate._replace(error_m=None)
        if validity in (ACCEPTED, STATIONARY):
            return history.estimate.status
        return "outlier" if has_position else "no_position"

    def _estimate_position(self, fix: FixValues, limit_time_s: float) -> PositionEstimate:
        """Return the estimate for `fix`, which the matcher has just accepted."""
        history = self._history
        position, via_state = self._matcher.get_latest_position()
        status = STATUSES[position.status]
        if not history.has_warned and self._matcher.has_poor_fit:
            history.has_warned = True
            _LOG.warning(
                "The tracker's confidence is low: the fixes are erratic or far from the roads. "
                "Check that they are in WGS84, have no offset and come from one vehicle."
            )
        if position.arc < 0:
            if status == "outlier" and history.estimate.status == "matched":
                return history.estimate._replace(status=status)
            return self._apply_off_road_zones(PositionEstimate(status), fix.lon, fix.lat)

        estimate = self._estimate_on_road(position, via_state, limit_time_s)
        history.errors_m = [*history.errors_m[1 - WINDOW_FIX_COUNT :], position.error_m]
        if status != estimate.status:
            estimate = estimate._replace(status=status)
        if is_poor_match(history.errors_m):
            return self._apply_off_road_zones(estimate, fix.lon, fix.lat)
        history.off_road_probabilities.clear()
        return estimate

    def _estimate_on_road(
        self, position: MatchedPosition, via_state: int, time_s: float
    ) -> PositionEstimate:
        """Return the estimate at `position`, with the zones of its link interval."""
        history = self._history
        previous = history.estimate
        xy = position.x, position.y
        if not history.waypoints or math.dist(xy, history.waypoints[-1]) > _WAYPOINT_SPACING_M:
            history.waypoints = [*history.waypoints[1 - _WAYPOINT_COUNT :], xy]
        origin_xy = previous.origin_xy
        route_index = previous.route_index
        if position.arc != previous.arc:
            origin_xy = history.waypoints[0]
            route_index = self._locate_on_route(position.arc)
            # This loads the arc together with those ahead, before the zones are looked up.
            self._get_profile(position.arc, via_state, origin_xy, route_index, time_s)

        zones, probabilities = self._get_road_zones(position.arc, position.offset_m, previous.zones)
        if zones != previous.zones and previous.zone_source == ROAD:
            # Hysteresis: just after a zone boundary, noise must not move the vehicle back across.
            hysteresis_m = _ZONE_HYSTERESIS_SIGMAS * self._matcher.sigma_m
            is_near_boundary = math.dist(xy, history.zone_change_xy) < hysteresis_m
            if is_near_boundary and zones == history.previous_zones:
                return previous._replace(status="matched")
            history.previous_zones = previous.zones
            history.zone_change_xy = xy
        return PositionEstimate(
            status="matched",
            zones=zones,
            probabilities=probabilities,
            zone_source=ROAD,
            arc=position.arc,
            offset_m=position.offset_m,
            error_m=position.error_m,
            confidence=position.confidence,
            uncertainty_m=position.uncertainty_m,
            time_s=time_s,
            via_state=via_state,
            origin_xy=origin_xy,
            route_index=route_index,
        )

    def _get_road_zones(
        self, arc: int, offset_m: float, previous_zones: frozenset[str]
    ) -> tuple[frozenset[str], tuple[float, ...]]:
        """Return the zones and their probabilities at `offset_m` along the link of `arc`."""
        attributes = self.horizon_provider.get_arc(arc)
        along_m = offset_m if is_forward(arc) else attributes.length_m - offset_m
        interval = attributes.find_interval(along_m)
        zones = attributes.zones[interval]
        if (geofences := attributes.geofences[interval]).outer:
            zones = (zones - geofences.inside) | geofences.update_geofences(previous_zones)
        return zones, attributes.probabilities[interval]

    def _apply_off_road_zones(
        self, estimate: PositionEstimate, lon: float, lat: float
    ) -> PositionEstimate:
        """Return `estimate` with the zones at `lon` and `lat`, ignoring the roads."""
        provider = self.horizon_provider
        history = self._history
        history.off_road_probabilities = [
            *history.off_road_probabilities[1 - WINDOW_FIX_COUNT :],
            provider.score_position(lon, lat).tolist(),
        ]
        probabilities = compute_window_medians(history.off_road_probabilities)
        geofences = history.estimate.zones.difference(provider.model.labels)  # updated later
        if not provider.is_mapped(lon, lat, probabilities):
            return estimate._replace(zones=geofences, probabilities=None, zone_source=None)
        zones = compress(provider.model.labels, probabilities >= provider.model.thresholds)
        return estimate._replace(
            zones=geofences.union(zones),
            probabilities=tuple(probabilities.tolist()),
            zone_source=SURROUNDINGS,
        )

    def _revise_estimate(self, fix_index: int, estimate: PositionEstimate) -> PositionEstimate:
        """Return `estimate` moved to the matcher's current position for `fix_index`, if any."""
        position = self._matcher.get_revised_position(fix_index)
        if position is None:
            return estimate
        zones = estimate.zones
        if estimate.arc < 0 or estimate.zone_source == ROAD:
            revised_zones, _ = self._get_road_zones(position.arc, position.offset_m, zones)
            if estimate.arc >= 0:
                # Keep the geofences in which the fix's own position differed from its road.
                road_zones, _ = self._get_road_zones(estimate.arc, estimate.offset_m, zones)
                overridden = (zones ^ road_zones).difference(self.horizon_provider.model.labels)
                revised_zones = (revised_zones - overridden) | (zones & overridden)
            zones = revised_zones
        return PositionEstimate(
            estimate.status,
            zones,
            zone_source=estimate.zone_source or ROAD,
            arc=position.arc,
            offset_m=position.offset_m,
            confidence=position.confidence,
        )

    def _locate_on_route(self, arc: int) -> int | None:
        """Return the index of `arc` in the known route, or None, and store it in the history.

        A route may contain an arc twice, so the search starts near the last index.
        """
        history = self._history
        for start in (max(history.route_index - _MAX_ROUTE_BACKTRACK_ARCS, 0), 0):
            with suppress(ValueError):
                history.route_index = self._route_arcs.index(arc, start)
                return history.route_index
        return None

    def _get_profile(
        self,
        arc: int,
        via_state: int,
        origin_xy: tuple[float, float] | None,
        route_index: int | None,
        time_s: float,
    ) -> HorizonProfile:
        """Return the profile from `arc`. It is cached per arc, and per minute if time-dependent."""
        geofences = self._history.estimate.zones.difference(self.horizon_provider.model.labels)
        key = arc, via_state, origin_xy, route_index, geofences
        minute = time_s // 60
        cached = self._cached_profile
        if (
            cached
            and cached.key == key
            and (not cached.profile.depends_on_time or cached.minute == minute)
        ):
            return cached.profile
        path_finder = self.horizon_provider.path_finder
        length_m = float(self._roads.graph.arcs["length_m"][arc]) + self._horizon_m
        if route_index is None:
            horizon = path_finder.find_probable_path(
                arc_to_link(arc), is_forward(arc), length_m, via_state, origin_xy
            )
        else:
            remaining_arcs = np.frombuffer(self._route_arcs, np.intc)[route_index:]
            horizon = path_finder.follow_route(remaining_arcs, length_m)
        profile = self.horizon_provider.build_profile(horizon, self._horizon_m, time_s, geofences)
        self._cached_profile = _CachedProfile(key, minute, profile)
        return profile

    def _build_settled(self, time: Time, estimate: PositionEstimate) -> Settled:
        if estimate.arc < 0:
            return Settled(time, estimate.zones)
        return Settled(
            time=time,
            zones=estimate.zones,
            link_id=arc_to_link(estimate.arc),
            way_id=self.horizon_provider.get_arc(estimate.arc).way_id,
            forward=is_forward(estimate.arc),
            offset_m=estimate.offset_m,
            confidence=estimate.confidence,
        )

    def _build_state(self, status: str, settled: Settled | None) -> TrackerState:
        estimate = self._history.estimate
        probabilities = None
        if estimate.probabilities:
            labels = self.horizon_provider.model.labels
            probabilities = dict(zip(labels, estimate.probabilities, strict=True))
        if estimate.arc < 0:
            return TrackerState(
                status=status,
                zones=estimate.zones,
                probabilities=probabilities,
                zone_source=estimate.zone_source,
                settled=settled,
            )

        profile = self._get_profile(
            estimate.arc,
            estimate.via_state,
            estimate.origin_xy,
            estimate.route_index,
            estimate.time_s,
        )
        attributes = profile.first_arc
        forward = is_forward(estimate.arc)
        along_m = estimate.offset_m if forward else attributes.length_m - estimate.offset_m
        limit = attributes.limit.get_limit_at(estimate.time_s)
        horizon_m = self._horizon_m
        ahead = [
            Ahead(kind, distance_m - along_m, value, probability)
            for kind, distance_m, value, probability in profile.ahead
            if 0 < distance_m - along_m <= horizon_m
        ]
        zones_ahead = [
            ZoneAhead(str(item.value), item.distance_m, item.probability)
            for item in ahead
            if item.kind in ("zone", "geofence")
        ]
        return TrackerState(
            status=status,
            zones=estimate.zones,
            probabilities=probabilities,
            zone_source=estimate.zone_source,
            zones_ahead=tuple(zones_ahead),
            link_id=arc_to_link(estimate.arc),
            way_id=attributes.way_id,
            forward=forward,
            offset_m=estimate.offset_m,
            error_m=estimate.error_m,
            confidence=estimate.confidence,
            speed_limit_kmh=limit.kmh,
            horizon=profile.horizon.clip_range(along_m, horizon_m),
            speed_limit_source=limit.source,
            speed_limit_certain=limit.certain if limit.source else None,
            ahead=tuple(ahead),
            uncertainty_m=estimate.uncertainty_m,
            on_route=estimate.route_index is not None if self._route_arcs else None,
            settled=settled,
        )
