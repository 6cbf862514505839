"""The table contracts of the matcher's results."""

import pyarrow as pa

from drivescape.storage.contracts.traces import TRACES
from drivescape.storage.tables import TIME, WKB, Column, Contract

_TRACE_ID = TRACES.columns[0]
_SEGMENT = Column("segment", pa.int32(), "Index of the unbroken segment within the trace, from 0.")
_LINK_ID = Column("link_id", pa.int64(), "Row of the map's links table.")
_WAY_ID = Column("way_id", pa.int64(), "OSM id of the link's way.")
_FORWARD = Column("forward", pa.bool_(), "Whether the vehicle drives in the link's direction.")
_MATCH_COLUMNS = (
    _SEGMENT,
    _LINK_ID,
    _WAY_ID,
    _FORWARD,
    Column("offset_m", pa.float64(), "Distance along the link from its from_node."),
    Column("error_m", pa.float64(), "Distance from the fix to its matched position."),
    Column("confidence", pa.float64(), "Probability that the link is correct."),
    Column("matched_lat", pa.float64(), "Latitude of the matched position."),
    Column("matched_lon", pa.float64(), "Longitude of the matched position."),
    Column("route_m", pa.float64(), "Distance driven since the start of the segment."),
    Column("reach_m", pa.float64(), "Search radius: the maximum error_m of a matched fix."),
)

IDENTITY_COLUMNS_NOTE = "driver_id, vehicle_id and time_doubt, if the input has them."

FIXES = Contract(
    "fixes",
    "One row for each input row, in input order. A fix on no segment has nulls from `segment` on.",
    (
        *TRACES.columns,
        Column(
            "status",
            pa.string(),
            "matched, duplicate, outlier, off_road, off_map or no_position. In `annotate`, also "
            "not_driving.",
        ),
        *(column._replace(nullable=True) for column in _MATCH_COLUMNS),
        Column("geometry", WKB, "Point at lat and lon.", nullable=True),
    ),
    TRACES.extra,
)

TRAVERSALS = Contract(
    "traversals",
    "One row each time a link is driven, in driving order.",
    (
        _TRACE_ID,
        _SEGMENT,
        Column("seq", pa.int32(), "Index of the traversal within its segment, from 0."),
        _LINK_ID,
        _WAY_ID,
        _FORWARD,
        Column("entered_at", TIME, "Entry time, interpolated between fixes.", nullable=True),
        Column("left_at", TIME, "Exit time, interpolated between fixes.", nullable=True),
        Column("start_m", pa.float64(), "Offset along the link at which the vehicle entered."),
        Column(
            "end_m",
            pa.float64(),
            "Offset along the link at which the vehicle left or made a U-turn.",
        ),
        Column("length_m", pa.float64(), "Distance driven on the link."),
        Column("fix_count", pa.int32(), "Number of fixes on the traversal, excluding duplicates."),
        Column(
            "inferred",
            pa.bool_(),
            "Whether the traversal is entirely within a sampling gap of over 10 s, or of over "
            "150 m without timestamps.",
        ),
        Column("wrong_way", pa.bool_(), "Whether the link is driven against a one-way rule."),
        Column(
            "banned_turn", pa.bool_(), "Whether the link is entered against a turn restriction."
        ),
        Column("no_access", pa.bool_(), "Whether the link is private or closed to the vehicle."),
        Column(
            "inferred_m",
            pa.float64(),
            "The unobserved part of length_m: all of it if inferred is true, otherwise the part "
            "within a GNSS outage.",
        ),
        Column("carried_m", pa.float64(), "Distance on a ferry or car train, where length_m is 0."),
    ),
    IDENTITY_COLUMNS_NOTE,
)

ROUTES = Contract(
    "routes",
    "One row for each unbroken segment of a trace.",
    (
        _TRACE_ID,
        _SEGMENT,
        Column("started_at", TIME, "Time of the segment's first fix.", nullable=True),
        Column("ended_at", TIME, "Time of the segment's last fix.", nullable=True),
        Column("length_m", pa.float64(), "Distance driven."),
        Column("fix_count", pa.int32(), "Number of fixes on the segment, excluding duplicates."),
        Column(
            "end_reason",
            pa.string(),
            "Why the segment ends: end (of the trace), gap, off_road or no_route.",
        ),
        Column("geometry", WKB, "LineString, trimmed to the part travelled."),
        Column(
            "inferred_m",
            pa.float64(),
            "The unobserved part of length_m: the sum over the traversals.",
        ),
        Column(
            "carried_m", pa.float64(), "Distance on ferries and car trains, excluded from length_m."
        ),
        Column(
            "doubt",
            pa.string(),
            "Match quality flag of the trace: jumps, offset or single_fix. Null for a good fit.",
            nullable=True,
        ),
    ),
    IDENTITY_COLUMNS_NOTE,
)
