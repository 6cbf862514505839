"""What a tracker stores between updates, apart from the matcher's memory.

Saved states contain these classes. A field's alias, or its position in a named tuple, is part of
that format.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from drivescape.core.geodesy import project_to_plane

# The last timestamp was an outlier if its interval is this many times the new fix's.
_OUTLIER_INTERVAL_RATIO = 5.0
_MAX_LATENESS_S = 60.0  # a fix that is further behind suggests a clock error
_CLOCK_RESET_FIX_COUNT = 3
_STAY_RADIUS_M = 25.0
_MIN_PARKED_S = 30.0


class PositionEstimate(NamedTuple):
    """The data from which a `TrackerState` is built."""

    status: str
    zones: frozenset[str] = frozenset()
    probabilities: tuple[float, ...] | None = None
    zone_source: str | None = None
    arc: int = -1  # -1 off the road
    offset_m: float = math.nan
    error_m: float | None = None
    confidence: float = math.nan
    uncertainty_m: float = math.nan
    time_s: float = math.nan
    # The horizon depends on these as well as on `arc`.
    via_state: int = 0
    origin_xy: tuple[float, float] | None = None
    route_index: int | None = None


@dataclass(slots=True)
class TimestampValidator:
    """A filter of late fixes, which recovers from an outlier timestamp and from a clock reset."""

    latest_s: Annotated[float, Field(alias="now_s")] = math.nan
    previous_s: Annotated[float, Field(alias="before_s")] = math.nan
    last_late_s: Annotated[float, Field(alias="late_s")] = math.nan
    late_count: int = 0

    def accept_timestamp(self, time_s: float) -> bool:
        """Record `time_s`, and return False if its fix is late."""
        if is_behind := time_s < self.latest_s:
            is_far_behind = self.latest_s - time_s > _MAX_LATENESS_S
            continues_late_run = time_s > self.last_late_s and is_far_behind
            self.late_count = self.late_count + 1 if continues_late_run else 1
            self.last_late_s = time_s
            if self.late_count < _CLOCK_RESET_FIX_COUNT and not self._is_latest_outlier(time_s):
                return False
        if not math.isnan(time_s):
            self.previous_s = math.nan if is_behind else self.latest_s
            self.latest_s = time_s
            self.last_late_s = math.nan
            self.late_count = 0
        return True

    def _is_latest_outlier(self, time_s: float) -> bool:
        """Return whether the earlier `time_s` shows that `latest_s` was wrong."""
        if math.isnan(self.previous_s):
            return self.latest_s - time_s > _MAX_LATENESS_S
        interval_s = time_s - self.previous_s
        latest_interval_s = self.latest_s - self.previous_s
        return interval_s >= 0 and latest_interval_s > _OUTLIER_INTERVAL_RATIO * (interval_s + 1)


@dataclass(slots=True)
class StayEstimator:
    """The mean of the latest fixes that are all near it, which has less noise than any of them."""

    lonlat: tuple[float, float] = (math.nan, math.nan)
    fix_count: int = 0
    start_s: float = math.nan

    def add_position(self, lon: float, lat: float, time_s: float) -> None:
        """Add a fix to the mean, or restart from it if it is far from the mean."""
        mean_lon, mean_lat = self.lonlat
        if math.hypot(*project_to_plane(mean_lon, mean_lat, lon, lat)[:2]) <= _STAY_RADIUS_M:
            self.fix_count += 1
            self.lonlat = (
                mean_lon + math.remainder(lon - mean_lon, 360) / self.fix_count,
                mean_lat + (lat - mean_lat) / self.fix_count,
            )
        else:
            self.lonlat = lon, lat
            self.fix_count = 1
            self.start_s = time_s

    def is_parked(self, time_s: float) -> bool:
        """Return whether, at `time_s`, the vehicle has been near the mean for long enough."""
        return time_s - self.start_s >= _MIN_PARKED_S


@dataclass(slots=True)
class TrackerHistory:
    """A tracker's recent estimates and inputs. Each list has a bounded length."""

    estimate: Annotated[PositionEstimate, Field(alias="spot")] = field(
        default_factory=lambda: PositionEstimate("no_position")
    )
    timestamps: Annotated[TimestampValidator, Field(alias="clock")] = field(
        default_factory=TimestampValidator
    )
    last_lonlat: Annotated[tuple[float, float], Field(alias="last_fix")] = (math.nan, math.nan)
    has_warned: bool = False
    zone_change_xy: tuple[float, float] = (math.nan, math.nan)
    previous_zones: Annotated[frozenset[str], Field(alias="zones_before")] = frozenset()
    errors_m: list[float] = field(default_factory=list)
    off_road_probabilities: Annotated[list[list[float]], Field(alias="around")] = field(
        default_factory=list
    )
    waypoints: list[tuple[float, float]] = field(default_factory=list)
    # The `time` argument, the matcher's fix index and the estimate of each unsettled update.
    unsettled: list[tuple[Any, int, PositionEstimate]] = field(default_factory=list)
    route_index: int = 0
    stay: StayEstimator = field(default_factory=StayEstimator)  # only updated with geofences
