"""Contracts of the tables of `assess_drivers`."""

import pyarrow as pa

from drivescape.storage.contracts.speed_limits import LIMIT_SOURCES
from drivescape.storage.tables import TIME, WKB, Column, Contract

# The first four come from the map. The others are inferred from the mean speed within 1 km.
ROAD_CATEGORY_NAMES = (
    *("motorway", "ramp", "main road", "street"),
    *("fast road", "between fast and slow roads", "middling road", "slow road"),
)
ROAD_SHAPE_NAMES = ("straight", "gentle bend", "bend", "sharp bend or turn")
EVENT_TYPES = ("harsh_acceleration", "harsh_braking", "harsh_cornering")
RISK_COMPONENTS = ("acceleration", "braking", "cornering", "speeding")

_FLOAT_LIST = pa.list_(pa.float32())
_SCORE_NOTE = "Predicted score, on the scale of the target scores"
_UNRESOLVED_NOTE = "Null if resolved_km is 0."
_SPEEDING_DISTANCE_NOTE = "Distance driven above the limit plus its tolerance."
_TOP_SPEED_NOTE = "Maximum of the mean speeds over half a step."

_DRIVER_ID = Column("driver_id", pa.string(), "Driver id, else the vehicle id, else the trace id.")
_TRACE_ID = Column("trace_id", pa.string(), "Trace id.")
_STREET = Column("street", pa.string(), "Name of the link.", nullable=True)
_DEFAULT_LIMIT = Column(
    "default_limit", pa.bool_(), "Whether the limit is the country's default, not a tagged one."
)
_SLOT_COLUMNS = (
    _DRIVER_ID,
    Column("trace_id", pa.string(), "Trace id. In a calendar slot, that of the longest trace."),
    Column(
        "slot", pa.int32(), "Zero-based index of the calendar slot, or of the slot in its trip."
    ),
    Column("started_at", TIME, "Start of the driving in this slot."),
    Column("driving_s", pa.float64(), "Time in motion. Use it as the weight when averaging slots."),
)
_SLOT_NUMBER_COLUMNS = (
    Column("slot", pa.int32(), "Slot index, as in the tables graphs and scores."),
    Column("calendar_slot", pa.int32(), "Calendar slot index, as in the table risky_areas."),
)
_ROAD_TYPE_COLUMNS = (
    Column("road_kind", pa.string(), f"Road category: one of {', '.join(ROAD_CATEGORY_NAMES)}."),
    Column("road_shape", pa.string(), f"Curvature class: one of {', '.join(ROAD_SHAPE_NAMES)}."),
)


def _make_nullable_float(name: str, description: str) -> Column:
    return Column(name, pa.float64(), description, nullable=True)


GRAPHS = Contract(
    "graphs",
    "Transition graphs, one row per slot. An edge's index is 9 x source state + target state.",
    (
        *_SLOT_COLUMNS,
        Column("probability", _FLOAT_LIST, "Each edge's fraction of the slot's transitions."),
        Column(
            "duration_s",
            _FLOAT_LIST,
            "Mean dwell time before each transition. A self-loop has the state's overall mean.",
        ),
    ),
)

EMBEDDINGS = Contract(
    "embeddings",
    "One row per slot. Empty without PTARL.",
    (
        *_SLOT_COLUMNS,
        Column(
            "embedding", _FLOAT_LIST, "PTARL state: the probability view, then the duration view."
        ),
    ),
)

DRIVER_SCORES = Contract(
    "scores",
    "One row per slot. Empty without target scores or a model that has a scorer.",
    (
        *_SLOT_COLUMNS,
        _make_nullable_float(
            "score", f"{_SCORE_NOTE}. Null if the trace is too sparse for --model."
        ),
        Column(
            "out_of_fold", pa.bool_(), "False only if --model was trained on this driver's score."
        ),
    ),
)

DRIVERS = Contract(
    "drivers",
    "One row per measured driver.",
    (
        _DRIVER_ID,
        Column("distance_km", pa.float64(), "Measured distance, excluding sampling gaps."),
        Column("driving_h", pa.float64(), "Time in motion."),
        *(
            Column(name, pa.int64(), f"Event count. {_UNRESOLVED_NOTE}", nullable=True)
            for name in EVENT_TYPES
        ),
        _make_nullable_float(
            "harsh_events_per_100_km", f"All harsh events per 100 resolved_km. {_UNRESOLVED_NOTE}"
        ),
        _make_nullable_float(
            "harsh_events_per_100_km_low", "Lower bound of its 90% Poisson interval."
        ),
        _make_nullable_float("harsh_events_per_100_km_high", "Upper bound of that interval."),
        _make_nullable_float("score", f"{_SCORE_NOTE}: the time-weighted mean over the slots."),
        _make_nullable_float("given_score", "Mean of the driver's target scores."),
        Column(
            "lowered_by",
            pa.list_(pa.string()),
            "Factors with a negative contribution to the score, the largest first.",
        ),
        Column(
            "lowered_by_points", _FLOAT_LIST, "Their contributions, relative to the training mean."
        ),
        Column(
            "similar_drivers",
            pa.list_(pa.string()),
            "Nearest drivers by mean embedding, or else by state fractions, nearest first.",
        ),
        Column(
            "similarities", _FLOAT_LIST, "Their cosine similarities, centred on the fleet mean."
        ),
        _make_nullable_float("risk_index", "1 is typical for the roads driven. Higher is riskier."),
        _make_nullable_float("risk_index_low", "Lower bound of its 90% interval."),
        _make_nullable_float("risk_index_high", "Upper bound of its 90% interval."),
        *(
            _make_nullable_float(f"risk_{name}", "Component of risk_index. Null if not measurable.")
            for name in RISK_COMPONENTS
        ),
        Column("step_s", pa.float64(), "Mean step of the driver's traces."),
        Column("resolved_km", pa.float64(), "Distance on which harsh events are detectable."),
        Column("logged_speed_km", pa.float64(), "Distance measured with a logged speed."),
        Column("accelerometer_km", pa.float64(), "Distance measured with an accelerometer."),
        _make_nullable_float("limit_km", "Distance with a tagged speed limit. Null without a map."),
        _make_nullable_float("limit_coverage", "limit_km / distance_km."),
        _make_nullable_float(
            "speeding_km", "Speeding distance within limit_km. Null if that is 0."
        ),
        _make_nullable_float("speeding_share", "speeding_km / limit_km."),
        _make_nullable_float("default_limit_km", "Distance with only the country's default limit."),
        _make_nullable_float("default_limit_coverage", "default_limit_km / distance_km."),
        _make_nullable_float(
            "default_speeding_km", "Speeding distance within default_limit_km. Null if that is 0."
        ),
        _make_nullable_float("default_speeding_share", "default_speeding_km / default_limit_km."),
    ),
    extra="With a map, for each zone label: <label>_km and <label>_harsh_braking.",
)

HARSH_EVENTS = Contract(
    "events",
    "One row per harsh event, at the time window with the highest lower confidence bound.",
    (
        _DRIVER_ID,
        _TRACE_ID,
        Column("row", pa.int64(), "Input row of the nearest fix."),
        Column("time", TIME, "Centre of the window."),
        Column("kind", pa.string(), f"Event type: one of {', '.join(EVENT_TYPES)}."),
        Column("acceleration_m_s2", pa.float64(), "Magnitude of the window's mean acceleration."),
        Column("speed_kmh", pa.float64(), "Speed at the centre of the window."),
        Column("geometry", WKB, "Point."),
        Column("acceleration_low_m_s2", pa.float64(), "95% lower bound of acceleration_m_s2."),
        Column("window_s", pa.float64(), "Duration of the window."),
        *_SLOT_NUMBER_COLUMNS,
        *_ROAD_TYPE_COLUMNS,
    ),
    extra="With a map: link_id, street, speed_limit_kmh and a boolean for each zone label.",
)

SPEEDING_EPISODES = Contract(
    "speeding_episodes",
    "One row per episode significantly above one limit plus its tolerance. Empty without a map.",
    (
        _DRIVER_ID,
        _TRACE_ID,
        Column("started_at", TIME, "Start of the first speeding sample."),
        Column(
            "ended_at", TIME, "End of the last speeding sample before the speed was legal again."
        ),
        Column("distance_m", pa.float64(), _SPEEDING_DISTANCE_NOTE),
        Column("mean_speed_kmh", pa.float64(), "Mean speed over distance_m."),
        Column("top_speed_kmh", pa.float64(), _TOP_SPEED_NOTE),
        _make_nullable_float("speed_limit_kmh", "Speed limit in force."),
        Column(
            "speed_limit_ceiling_kmh",
            pa.float64(),
            "Upper bound of the limit, with which the speed is compared.",
        ),
        Column(
            "speed_limit_source", pa.string(), f"One of {', '.join(LIMIT_SOURCES)}.", nullable=True
        ),
        _DEFAULT_LIMIT,
        Column(
            "link_id", pa.int64(), "Link at the top speed, where the next five columns also apply."
        ),
        _STREET,
        Column("lon", pa.float64(), "Longitude, in degrees east."),
        Column("lat", pa.float64(), "Latitude, in degrees north."),
        *_SLOT_NUMBER_COLUMNS,
        Column("geometry", WKB, "LineString through the matched positions of its samples."),
    ),
)

SPEEDING = Contract(
    "speeding",
    "Speeding episodes summed by driver and link. Empty without a map.",
    (
        _DRIVER_ID,
        Column("link_id", pa.int64(), "Row of the map's links table."),
        _STREET,
        Column("distance_m", pa.float64(), _SPEEDING_DISTANCE_NOTE),
        _DEFAULT_LIMIT,
    ),
)

SPEEDS = Contract(
    "speeds",
    "One row per interval of about 5 s of driving, or longer in a sparse log or a large fleet.",
    (
        _DRIVER_ID,
        _TRACE_ID,
        Column("started_at", TIME, "Start of the interval."),
        Column("driving_s", pa.float32(), "Time in motion."),
        Column("mean_speed_kmh", pa.float32(), "Mean speed over driving_s."),
        Column("top_speed_kmh", pa.float32(), _TOP_SPEED_NOTE),
        Column(
            "speed_limit_kmh",
            pa.float32(),
            "Limit at the top speed, from any source.",
            nullable=True,
        ),
        Column("geometry", WKB, "Point near the start of the interval."),
    ),
)

RISKY_AREAS = Contract(
    "risky_areas",
    "Grid cells with at least two harsh passes and more than expected, sorted by slot, "
    "significance and risk.",
    (
        Column("slot", pa.int32(), "Calendar slot index, or null for all time.", nullable=True),
        Column("starts_at", TIME, "Start of the slot."),
        Column("ends_at", TIME, "End of the slot."),
        Column("passes", pa.int64(), "Passes through the cell in which an event is detectable."),
        Column("harsh_passes", pa.int64(), "Passes with a harsh event."),
        Column("drivers", pa.int64(), "Number of drivers with a harsh event in the cell."),
        Column("expected", pa.float64(), "Expected harsh passes for these drivers and road types."),
        Column("risk", pa.float64(), "(harsh_passes + 2) / (expected + 2). 1 is typical."),
        Column(
            "significant",
            pa.bool_(),
            "Whether the excess exceeds the variation among cells of this road type, at a false "
            "discovery rate of 5%.",
        ),
        _make_nullable_float("mean_score", "Mean predicted score of the passes."),
        Column(
            "street",
            pa.string(),
            "Name of the link with the most events. Null without a map.",
            nullable=True,
        ),
        Column("lon", pa.float64(), "Mean longitude of the events."),
        Column("lat", pa.float64(), "Mean latitude of the events."),
        Column("geometry", WKB, "Polygon of the cell."),
        *_ROAD_TYPE_COLUMNS,
    ),
)
