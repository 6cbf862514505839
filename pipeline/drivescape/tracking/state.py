"""The result of `Tracker.update`. The class names are also schema names in the HTTP API."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from drivescape.horizon.probable_path import Horizon
from drivescape.tracking.input_validation import Time, format_time


class Ahead(NamedTuple):
    """A road feature, speed limit change or zone entry on the horizon.

    Attributes
    ----------
    kind : str
        The type of item, such as "speed_limit", "junction", "curve" or "zone".
    distance_m : float
        Distance from the vehicle along the horizon, in metres.
    value : float, str or None
        Depends on `kind`, such as the new speed limit in km/h or the zone's name.
    probability : float
        Probability that the vehicle reaches the item.
    """

    kind: str
    distance_m: float
    value: float | str | None
    probability: float


class ZoneAhead(NamedTuple):
    """An entry of the horizon into a zone or a geofence.

    Attributes
    ----------
    zone : str
        The zone's label or the geofence's name.
    distance_m : float
        Distance from the vehicle along the horizon, in metres.
    path_probability : float
        Probability that the vehicle reaches the entry.
    """

    zone: str
    distance_m: float
    path_probability: float


class Settled(NamedTuple):
    """The revised match of an earlier update. The road fields are None off the road.

    Attributes
    ----------
    time : datetime, numpy.datetime64, str, float or None
        The `time` that was passed to that update.
    zones : frozenset of str
        The zones and geofences that the vehicle was in.
    link_id : int or None
        Row of the map's links table.
    way_id : int or None
        The link's OpenStreetMap way.
    forward : bool or None
        Whether the vehicle drove in the link's direction.
    offset_m : float or None
        Distance from the start of the link, in metres.
    confidence : float or None
        Probability that the link is correct.
    """

    time: Time
    zones: frozenset[str]
    link_id: int | None = None
    way_id: int | None = None
    forward: bool | None = None
    offset_m: float | None = None
    confidence: float | None = None


class TrackerState(NamedTuple):
    """The result of one update. The road and horizon fields are None or empty off the road.

    Attributes
    ----------
    status : str
        One of the matcher's statuses, or "late" for a fix that is older than the previous one.
    zones : frozenset of str
        The zones and geofences that the vehicle is in.
    probabilities : dict of str to float, or None
        Probability of each zone label. None where the map has no data.
    zone_source : {"road", "surroundings"} or None
        "surroundings" if the match is poor or missing. None where the map has no data.
    zones_ahead : tuple of ZoneAhead
        Entries into zones and geofences on the horizon, nearest first.
    link_id : int or None
        Row of the map's links table.
    way_id : int or None
        The link's OpenStreetMap way.
    forward : bool or None
        Whether the vehicle drives in the link's direction.
    offset_m : float or None
        Distance from the start of the link, in metres.
    error_m : float or None
        Distance from the fix to the matched position, in metres. None during dead reckoning.
    confidence : float or None
        Probability that the link is correct.
    speed_limit_kmh : float or None
        The speed limit in force at this position and time.
    horizon : Horizon or None
        The most probable path or the known route, with the turns off it.
    speed_limit_source : str or None
        Where the speed limit comes from.
    speed_limit_certain : bool or None
        Whether the speed limit is certain.
    ahead : tuple of Ahead
        The items on the horizon, nearest first.
    uncertainty_m : float or None
        Along-track error in metres. It grows during dead reckoning.
    on_route : bool or None
        Whether the vehicle is on the known route. None if there is no route.
    settled : Settled or None
        The revised match of the fix three updates earlier. None for the first three updates.
    """

    status: str
    zones: frozenset[str] = frozenset()
    probabilities: dict[str, float] | None = None
    zone_source: str | None = None
    zones_ahead: tuple[ZoneAhead, ...] = ()
    link_id: int | None = None
    way_id: int | None = None
    forward: bool | None = None
    offset_m: float | None = None
    error_m: float | None = None
    confidence: float | None = None
    speed_limit_kmh: float | None = None
    horizon: Horizon | None = None
    speed_limit_source: str | None = None
    speed_limit_certain: bool | None = None
    ahead: tuple[Ahead, ...] = ()
    uncertainty_m: float | None = None
    on_route: bool | None = None
    settled: Settled | None = None

    def to_dict(self) -> dict[str, Any]:
        """Convert the state to JSON types.

        Returns
        -------
        dict
            The fields by name. Sets become sorted lists, and a datetime becomes ISO 8601 text.
        """
        fields = self._asdict()
        fields["zones"] = sorted(self.zones)
        fields["zones_ahead"] = _to_dicts(self.zones_ahead)
        fields["ahead"] = _to_dicts(self.ahead)
        if horizon := self.horizon:
            fields["horizon"] = horizon._asdict() | {
                "path": _to_dicts(horizon.path),
                "branches": _to_dicts(horizon.branches),
            }
        if settled := self.settled:
            fields["settled"] = settled._asdict() | {
                "time": format_time(settled.time),
                "zones": sorted(settled.zones),
            }
        return fields

    def __repr__(self) -> str:
        position = "no link"
        if self.link_id is not None and self.offset_m is not None:
            position = f"link {self.link_id} at {self.offset_m:.1f} m"
        return (
            f"<TrackerState {self.status}, {position}, zones: {sorted(self.zones)}, "
            f"{len(self.ahead)} ahead>"
        )


def _to_dicts(named_tuples: Iterable[Any]) -> list[dict[str, Any]]:
    # `strict=True` would make this a third slower.
    return [dict(zip(row._fields, row)) for row in named_tuples]  # noqa: B905
