"""The geofences of a tracked vehicle whose own position matters: parked, or off its road."""

from drivescape.spans.borders import BORDER_TOLERANCE_M, FIX_TOLERANCE_M, Containment
from drivescape.spans.off_road_zones import ROAD
from drivescape.tracking.history import PositionEstimate, TrackerHistory
from drivescape.tracking.horizon_provider import HorizonProvider
from drivescape.tracking.input_validation import FixValues

_MIN_ROADSIDE_OFFSET_M = 12.0


def apply_position_geofences(
    estimate: PositionEstimate, fix: FixValues, history: TrackerHistory, provider: HorizonProvider
) -> PositionEstimate:
    """Return the `estimate` for `fix` with the geofences that its own position shows.

    `history` still has the previous estimate.
    """
    geofences = provider.geofences
    history.stay.add_position(fix.lon, fix.lat, fix.time_s)
    if history.stay.is_parked(fix.time_s):
        containment = geofences.locate_position(*history.stay.lonlat, BORDER_TOLERANCE_M)
    elif estimate.zone_source != ROAD:
        containment = geofences.locate_position(fix.lon, fix.lat, FIX_TOLERANCE_M)
    elif max(history.errors_m, default=0) > _MIN_ROADSIDE_OFFSET_M:
        # A vehicle that stays beside its road may be in an unmapped yard.
        own = geofences.locate_position(fix.lon, fix.lat, FIX_TOLERANCE_M)
        if min(history.errors_m) <= _MIN_ROADSIDE_OFFSET_M:
            own = Containment(outer=own.outer)
        return estimate._replace(
            zones=estimate.zones | own.update_geofences(history.estimate.zones)
        )
    else:
        return estimate
    zones = estimate.zones.intersection(provider.model.labels)
    return estimate._replace(zones=zones | containment.update_geofences(history.estimate.zones))
