"""Contracts of the tables of `annotate` and `summarise`."""

import pyarrow as pa

from drivescape.storage.contracts.matching import FIXES, IDENTITY_COLUMNS_NOTE, TRAVERSALS
from drivescape.storage.contracts.roads import ROAD_FEATURE_TYPES
from drivescape.storage.contracts.speed_limits import LIMIT_COLUMNS
from drivescape.storage.tables import TIME, WKB, Column, Contract


def _make_float_column(name: str, description: str, *, nullable: bool = False) -> Column:
    return Column(name, pa.float64(), description, nullable)


def _make_count_column(name: str, description: str) -> Column:
    return Column(name, pa.int64(), description)


def _make_text_column(name: str, description: str) -> Column:
    """Return a nullable string column."""
    return Column(name, pa.string(), description, nullable=True)


# The values of the column `inconsistency`, each with the explanation in its warning.
INCONSISTENCIES = {
    "overlap": "it is in two places at once, so its time and distance may count twice. If these "
    "are several vehicles, specify their id column with --column vehicle_id=NAME.",
    "distance": "a trip is shorter than the straight line between its ends.",
    "speed": "a speed is higher than its fixes allow.",
    "total": "its trips and its traversals sum to different distances.",
}

_TRACE_ID = Column("trace_id", pa.string(), "The trace in which the row starts.")
_VEHICLE = Column(
    "vehicle",
    pa.string(),
    "vehicle_id, else driver_id, else a name from the trace id and its file.",
)
_INCONSISTENCY = _make_text_column(
    "inconsistency",
    f"The first invariant that the vehicle breaks: {', '.join(INCONSISTENCIES)}. Null if none.",
)
_QUALITY_FLAG = _make_text_column(
    "doubt", "The log's match quality flag: jumps, offset, single_fix or null."
)
_TOP_SPEED = _make_float_column(
    "top_speed_kmh", "Maximum speed, estimated from logged speeds and positions.", nullable=True
)
_PARKED = _make_float_column("parked_s", "Time for which the vehicle was parked.", nullable=True)

ZONED_FIXES = Contract(
    "fixes",
    "The matcher's fixes, with their speeds, speed limits and zones.",
    (
        *FIXES.columns,
        _make_float_column(
            "speed_kmh",
            "Speed, estimated from logged speeds, positions and the route.",
            nullable=True,
        ),
        *LIMIT_COLUMNS,
        _make_text_column(
            "zone_source",
            "road, or surroundings if the match is poor or missing. Null if the zones are unknown.",
        ),
    ),
    "A boolean and <label>_probability for each zone label, null if the fix has no position or the "
    "map has no data there. With geofences, `geofences` lists those that contain the fix, and each "
    "has a boolean if there are at most 100. `vehicle` is as in trips, unless the input has such a "
    f"column. {FIXES.extra}",
)

TIMED_TRAVERSALS = Contract(
    "traversals",
    "The matcher's traversals, with their parked time and speed.",
    (
        *TRAVERSALS.columns,
        _PARKED,
        _QUALITY_FLAG,
        _VEHICLE,
        _make_float_column("driven_m", "Part of length_m that counts towards trips."),
        _make_float_column(
            "pass_m",
            "Length of the whole pass over the link, which may continue in another trace. It is 0 "
            "in such a continuation, and within a stop.",
        ),
        _make_float_column(
            "speed_kmh",
            "Mean speed of the whole pass. Null if it includes a stop or a jump, or if it is "
            "faster than its fixes.",
            nullable=True,
        ),
    ),
    IDENTITY_COLUMNS_NOTE,
)

TRIPS = Contract(
    "trips",
    "One row per drive between two stops or ends of a log, sorted by vehicle and time.",
    (
        _TRACE_ID._replace(description="The trace that has most of the trip's fixes."),
        _VEHICLE,
        Column("trip", pa.int32(), "Index among the vehicle's trips, from 0."),
        Column("started_at", TIME, "Departure time.", nullable=True),
        Column("ended_at", TIME, "Arrival time.", nullable=True),
        _make_float_column("distance_m", "Distance driven."),
        _make_float_column("inferred_m", "Part of distance_m that is inferred across gaps."),
        _make_float_column("off_road_m", "Part of distance_m that is on no link of the map."),
        _make_float_column("unzoned_m", "Part of distance_m that is in no zone or geofence."),
        _make_float_column("unmapped_m", "Part of distance_m where the zones are unknown."),
        _make_float_column(
            "driving_s",
            "Duration, without ferries and car trains. Null if only the odometer shows the trip.",
            nullable=True,
        ),
        _make_float_column(
            "mean_speed_kmh",
            "distance_m divided by driving_s. Null if the fixes deny it.",
            nullable=True,
        ),
        _TOP_SPEED,
        _make_text_column("from_place", "The place of the preceding stop."),
        _make_text_column("to_place", "The place of the following stop."),
        _make_float_column("start_lat", "Latitude of the origin."),
        _make_float_column("start_lon", "Longitude of the origin."),
        _QUALITY_FLAG,
        Column("geometry", WKB, "LineString of the path driven."),
        _make_float_column("end_lat", "Latitude of the destination."),
        _make_float_column("end_lon", "Longitude of the destination."),
        _make_float_column("straight_line_m", "Distance between the origin and the destination."),
        _INCONSISTENCY,
    ),
    f"{IDENTITY_COLUMNS_NOTE} With split_by, the trip's value of that column.",
)

STOPS = Contract(
    "stops",
    "One row per period in which a vehicle was parked, sorted by vehicle and time.",
    (
        _TRACE_ID,
        _VEHICLE,
        Column("started_at", TIME, "Arrival time."),
        Column("ended_at", TIME, "Departure time."),
        _make_float_column("duration_s", "Time from arrival to departure."),
        Column("is_whole", pa.bool_(), "False if the log lacks the arrival or the departure."),
        _make_text_column(
            "place", "The geofence that contains the stop, else the most probable POI."
        ),
        _make_text_column("place_category", "The POI's category, or geofence."),
        _make_text_column("place_id", "The POI's OpenStreetMap id, such as way/123."),
        _make_float_column("place_distance_m", "Distance from the stop to the POI.", nullable=True),
        _make_text_column(
            "zones", "Zones and geofences, separated by '; '. Empty if none, null if unknown."
        ),
        Column("link_id", pa.int64(), "The link that the stop is on or beside.", nullable=True),
        _make_text_column("street", "The link's name or road number."),
        _make_float_column("lat", "Median latitude of the stop's fixes."),
        _make_float_column("lon", "Median longitude of the stop's fixes."),
        Column("geometry", WKB, "Point at lon and lat."),
        _INCONSISTENCY,
    ),
    f"A boolean for each label of the zone model. {IDENTITY_COLUMNS_NOTE}",
)

VISITS = Contract(
    "visits",
    "One row per continuous period of a vehicle in a zone or a geofence, in driving order.",
    (
        _TRACE_ID,
        Column("zone", pa.string(), "The zone's label or the geofence's name."),
        Column("entered_at", TIME, "Entry time, interpolated between fixes.", nullable=True),
        Column("left_at", TIME, "Exit time, interpolated between fixes.", nullable=True),
        _make_float_column("entry_lat", "Latitude of the entry."),
        _make_float_column("entry_lon", "Longitude of the entry."),
        _make_float_column("exit_lat", "Latitude of the exit."),
        _make_float_column("exit_lon", "Longitude of the exit."),
        _make_float_column("distance_m", "Distance driven in the zone."),
        _make_float_column(
            "mean_speed_kmh", "Distance divided by duration, including stops.", nullable=True
        ),
        _TOP_SPEED,
        _make_float_column(
            "speed_limit_kmh", "The limit that covers the longest distance.", nullable=True
        ),
        _make_text_column("street", "The road where the zone is most probable."),
        _make_text_column("pois", "The POIs that support the zone's label on that road."),
        Column("on_road", pa.bool_(), "False if any part has the zone_source surroundings."),
        *LIMIT_COLUMNS[1:],
        _PARKED,
        _make_float_column("driving_s", "Duration minus parked_s.", nullable=True),
        _VEHICLE,
        Column("geometry", WKB, "Point of entry."),
    ),
    IDENTITY_COLUMNS_NOTE,
)

PASSAGES = Contract(
    "passages",
    "One row per time window on or at a road feature, in driving order.",
    (
        _TRACE_ID,
        _VEHICLE,
        Column("kind", pa.string(), f"One of {', '.join(ROAD_FEATURE_TYPES)}."),
        Column("entered_at", TIME, "Interpolated entry time, minus the padding.", nullable=True),
        Column("left_at", TIME, "Interpolated exit time, plus the padding.", nullable=True),
        Column("count", pa.int32(), "Number of passes merged into the row."),
        _make_float_column(
            "distance_m", "Distance driven on the feature, or within 10 m of a point."
        ),
        _TOP_SPEED,
        _PARKED,
        _make_text_column("street", "The road's name or number."),
        Column("geometry", WKB, "Point of entry."),
    ),
    IDENTITY_COLUMNS_NOTE,
)


DIMENSIONS = ("road_class", "zone", "speed_limit", "speed_limit_source", "daylight", "evidence")
DAYS = Contract(
    "days",
    "One row per vehicle and local day that has a trip or a stop.",
    (
        _VEHICLE,
        Column("date", pa.date32(), "The local day; null if undated.", nullable=True),
        _make_float_column(
            "distance_m", "Distance driven. A trip across midnight is split by duration."
        ),
        _make_float_column("inferred_m", "Part of distance_m that is inferred across gaps."),
        _make_float_column(
            "driving_s", "Time on trips, without those that lack it.", nullable=True
        ),
        _make_float_column(
            "standing_s", "Time in stops. The rest of the day is unknown.", nullable=True
        ),
        _make_count_column("trips", "Number of trips that started on this day."),
        _make_count_column("stops", "Number of stops that started on this day."),
        Column("first_started_at", TIME, "Start of the first of those trips.", nullable=True),
        Column("last_ended_at", TIME, "End of the last of those trips.", nullable=True),
        _INCONSISTENCY,
    ),
    "driver_id and vehicle_id, if the input has them. Each is null on a day with several values.",
)

COVERAGE = Contract(
    "coverage",
    "The distance driven, by several dimensions. Each sums to the total, except that zones "
    "may overlap.",
    (
        Column("dimension", pa.string(), f"One of {', '.join(DIMENSIONS)}."),
        Column(
            "value",
            pa.string(),
            "The category. Null means unknown; none means no zone or no limit.",
            nullable=True,
        ),
        _make_float_column("distance_km", "Distance driven."),
        _make_float_column("share", "Fraction of the total distance."),
    ),
)

ROAD_SPEEDS = Contract(
    "road_speeds",
    "One row per link, direction and local hour of entry.",
    (
        Column("link_id", pa.int64(), "Row of the map's links table."),
        Column("forward", pa.bool_(), "Whether the passes are in the link's direction."),
        Column(
            "hour",
            pa.int8(),
            "Local hour from 0 to 23; null if the date or the time zone is unknown.",
            nullable=True,
        ),
        _make_count_column("passes", "Number of passes during trips."),
        _make_count_column(
            "timed_passes", "Passes used for the speed: timed, well matched and without parking."
        ),
        _make_count_column("measured_passes", "Timed passes that are not inside a sampling gap."),
        _make_float_column(
            "speed_kmh", "Total distance over total time of the timed passes.", nullable=True
        ),
        _make_float_column(
            "speed_limit_kmh", "Mean limit in force for the timed passes.", nullable=True
        ),
        _make_float_column(
            "travel_s", "Travel time for the whole link at speed_kmh.", nullable=True
        ),
        _make_float_column(
            "delay_s", "travel_s minus the travel time at the limit; at least 0.", nullable=True
        ),
        Column("way_id", pa.int64(), "The link's way in OpenStreetMap."),
        Column("street", pa.string(), "The link's name or road number.", nullable=True),
        _make_float_column("length_m", "The link's length."),
        Column("geometry", WKB, "LineString, in the direction driven."),
    ),
)

STOP_PLACES = Contract(
    "stop_places",
    "One row per place at which vehicles stopped, or per street if there is no place, by "
    "descending stop count.",
    (
        Column("place", pa.string(), "As in the stops table.", nullable=True),
        Column("place_category", pa.string(), "As in the stops table.", nullable=True),
        Column("place_id", pa.string(), "As in the stops table.", nullable=True),
        Column("street", pa.string(), "The street, if place is null.", nullable=True),
        _make_count_column("stops", "Number of stops."),
        _make_float_column("standing_s", "Total duration of the stops."),
        Column("geometry", WKB, "Point at the mean position of the stops."),
    ),
)
