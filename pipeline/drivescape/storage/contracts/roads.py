"""Contracts of a map's tables."""

from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from drivescape.storage import tables
from drivescape.storage.tables import WKB, Column, get_columns

_BARRIER_DESCRIPTION = "none, gate (can be opened) or block (impassable, such as a bollard)."
_LIMIT_DESCRIPTION = "Speed limit {} the link's direction; null if unknown or unlimited."


@dataclass(frozen=True)
class MapContract(tables.Contract):
    """The contract of a map table. `added_columns` are null in a map of an earlier format."""

    added_columns: tuple[Column, ...] = ()

    def read_table(self, directory: Path) -> pa.Table:
        """Read the table from `directory`, and fill missing `added_columns` with nulls."""
        required = tuple(column for column in self.columns if column not in self.added_columns)
        table = tables.Contract.read_table(replace(self, columns=required), directory)
        nulls = {column.name: pa.nulls(len(table), column.type) for column in self.added_columns}
        return self.build_table(nulls | get_columns(table))


def _make_nullable_column(name: str, data_type: pa.DataType, description: str) -> Column:
    return Column(name, data_type, description, nullable=True)


_NODE_FEATURE = _make_nullable_column(
    "feature", pa.string(), "OSM barrier tag, or else toll_gantry or motorway_junction."
)

NODES = MapContract(
    "nodes",
    "One row for each end node of a link, sorted by id.",
    (
        Column("node_id", pa.int64(), "OpenStreetMap node id."),
        Column("lon", pa.float64(), "Longitude, in degrees east."),
        Column("lat", pa.float64(), "Latitude, in degrees north."),
        Column("degree", pa.int32(), "Number of link ends at this node."),
        Column("boundary", pa.bool_(), "Whether a way continues from here outside the extract."),
        Column("barrier", pa.string(), _BARRIER_DESCRIPTION),
        Column("geometry", WKB, "Point."),
        _NODE_FEATURE,
    ),
    added_columns=(_NODE_FEATURE,),
)

_ACCESS_DESCRIPTION = "Access level {} the link's direction, if stricter than `access`."
_SIZE_DESCRIPTION = "Lowest posted limit on {} that applies to all vehicles."

_ORIGINAL_ROAD_COLUMNS = (
    Column("forward_allowed", pa.bool_(), "Whether one-way rules allow the link's direction."),
    Column("backward_allowed", pa.bool_(), "Whether one-way rules allow the opposite direction."),
    Column("road_class", pa.string(), "OSM highway tag, or ferry or car_train."),
    Column("service", pa.string(), "Type of service road, such as driveway.", nullable=True),
    Column(
        "access",
        pa.string(),
        "Access level for the map's vehicle: public, destination, private or no.",
    ),
    Column("bridge", pa.bool_(), "Whether the link is on a bridge."),
    Column("tunnel", pa.bool_(), "Whether the link is in a tunnel or under a building."),
    Column("roundabout", pa.bool_(), "Whether the link is part of a roundabout."),
    Column("motorroad", pa.bool_(), "Whether the link is a motorway or has motorway rules."),
)
_ADDED_ROAD_COLUMNS = (
    _make_nullable_column("access_forward", pa.string(), _ACCESS_DESCRIPTION.format("in")),
    _make_nullable_column("access_backward", pa.string(), _ACCESS_DESCRIPTION.format("against")),
    _make_nullable_column("max_height_m", pa.float64(), _SIZE_DESCRIPTION.format("height")),
    _make_nullable_column("max_width_m", pa.float64(), _SIZE_DESCRIPTION.format("width")),
    _make_nullable_column("max_length_m", pa.float64(), _SIZE_DESCRIPTION.format("length")),
    _make_nullable_column(
        "max_weight_t", pa.float64(), _SIZE_DESCRIPTION.format("weight, actual or rated,")
    ),
    _make_nullable_column("max_axle_load_t", pa.float64(), _SIZE_DESCRIPTION.format("axle load")),
    _make_nullable_column(
        "max_hgv_weight_t", pa.float64(), "Weight limit that applies only to goods vehicles."
    ),
    _make_nullable_column("hgv", pa.string(), "OSM access tag for heavy goods vehicles."),
    _make_nullable_column("hazmat", pa.string(), "OSM access tag for dangerous goods."),
    _make_nullable_column(
        "crossing_s",
        pa.float64(),
        "A ferry's or car train's scheduled duration, apportioned to the link by length.",
    ),
)
ROAD_COLUMNS = (*_ORIGINAL_ROAD_COLUMNS, *_ADDED_ROAD_COLUMNS)
LIMIT_COLUMNS = (
    _make_nullable_column("speed_limit_forward_kmh", pa.float64(), _LIMIT_DESCRIPTION.format("in")),
    _make_nullable_column(
        "speed_limit_backward_kmh", pa.float64(), _LIMIT_DESCRIPTION.format("against")
    ),
    _make_nullable_column(
        "speed_limit_source",
        pa.string(),
        "tagged, code, vehicle, default, unlimited or default_unlimited; null if unknown.",
    ),
    _make_nullable_column(
        "speed_limit_backward_source",
        pa.string(),
        "Source of the backward limit, if it differs from `speed_limit_source`.",
    ),
    _make_nullable_column(
        "speed_limit_ceiling_kmh",
        pa.float64(),
        "Upper bound of a default limit, if higher than that limit.",
    ),
)
_ADDED_LINK_COLUMNS = (
    *LIMIT_COLUMNS[2:],
    _make_nullable_column(
        "lanes", pa.int8(), "Total lane count for motor traffic in both directions."
    ),
    _make_nullable_column("surface", pa.string(), "OSM surface tag, such as asphalt."),
    _make_nullable_column("toll", pa.bool_(), "Whether a toll applies to the map's vehicle."),
    *_ADDED_ROAD_COLUMNS,
    _make_nullable_column(
        "lanes_forward", pa.int8(), "Lane count in the link's direction, if tagged."
    ),
    _make_nullable_column(
        "lanes_backward", pa.int8(), "Lane count against the link's direction, if tagged."
    ),
    _make_nullable_column("sidewalk", pa.string(), "OSM sidewalk tag, such as both."),
    _make_nullable_column("tracktype", pa.string(), "OSM tracktype tag, such as grade2."),
    _make_nullable_column("smoothness", pa.string(), "OSM smoothness tag, such as good."),
)
_VIA_LINKS = _make_nullable_column(
    "via_links", pa.list_(pa.int64()), "Intermediate links of a via-way restriction."
)

LINKS = MapContract(
    "links",
    "One row for each section of a way between junctions, stored once in the way's node order.",
    (
        Column("link_id", pa.int64(), "Row index, valid only for this map."),
        Column("way_id", pa.int64(), "OpenStreetMap way id."),
        Column("from_node", pa.int64(), "Start node, at offset 0."),
        Column("to_node", pa.int64(), "End node."),
        Column("length_m", pa.float64(), "Geodesic length."),
        Column("name", pa.string(), "Street name.", nullable=True),
        Column("ref", pa.string(), "Road number, such as A 81.", nullable=True),
        *_ORIGINAL_ROAD_COLUMNS,
        *LIMIT_COLUMNS[:2],
        Column(
            "barrier", pa.string(), f"Most restrictive interior barrier: {_BARRIER_DESCRIPTION}"
        ),
        Column("component", pa.int32(), "Connected component; 0 has the greatest total length."),
        Column("geometry", WKB, "LineString."),
        *_ADDED_LINK_COLUMNS,
    ),
    extra="A string column for each key in keep_tags.",
    added_columns=_ADDED_LINK_COLUMNS,
)

RESTRICTIONS = MapContract(
    "restrictions",
    "One row for each turn that a turn restriction defines.",
    (
        Column("relation_id", pa.int64(), "OpenStreetMap relation id."),
        Column(
            "kind", pa.string(), "no (this turn is banned) or only (all other turns are banned)."
        ),
        Column("from_link", pa.int64(), "Incoming link."),
        Column("via_node", pa.int64(), "Junction at the end of from_link."),
        Column("to_link", pa.int64(), "Outgoing link."),
        _VIA_LINKS,
    ),
    added_columns=(_VIA_LINKS,),
)

POIS = MapContract(
    "pois",
    "One row for each POI, with its access link.",
    (
        Column(
            "osm_type",
            pa.string(),
            "Type of the primary object: node, way, relation, or own for a user POI.",
        ),
        Column(
            "osm_id", pa.int64(), "OpenStreetMap id of that object, or a user POI's row number."
        ),
        Column("category", pa.string(), "First matching category of the taxonomy."),
        Column("name", pa.string(), "POI name.", nullable=True),
        Column("link_id", pa.int64(), "Access link."),
        Column("offset_m", pa.float64(), "Offset of the access point along that link."),
        Column(
            "distance_m", pa.float64(), "Distance from the entrance or outline to the access point."
        ),
        Column(
            "access_rule",
            pa.string(),
            "Rule that selected the access link: address, nearest, service_road or remote.",
        ),
        Column("entry_link_id", pa.int64(), "Service road at the POI, or else the access link."),
        Column("area_m2", pa.float64(), "Footprint area; 0 for a point."),
        Column("object_count", pa.int32(), "Number of objects merged into this row."),
        Column(
            "tags",
            pa.map_(pa.string(), pa.string()),
            "OSM tags listed in the taxonomy's keep_tags.",
        ),
        Column("entrances", WKB, "MultiPoint of the mapped entrances, as WKB.", nullable=True),
        Column("geometry", WKB, "Footprint polygon if there is one, or else a Point."),
    ),
)

ROAD_POINT_TYPES = (
    *("traffic_signals", "stop", "give_way", "crossing", "level_crossing", "traffic_calming"),
    *("speed_camera", "toll_booth"),
)
ROAD_POINTS = MapContract(
    "road_points",
    "One row for each signal, sign, crossing or similar point, sorted by link and offset.",
    (
        Column("osm_id", pa.int64(), "OpenStreetMap node id."),
        Column("kind", pa.string(), f"One of {', '.join(ROAD_POINT_TYPES)}."),
        _make_nullable_column(
            "detail", pa.string(), "Subtype, such as hump, or a camera's maxspeed tag."
        ),
        Column("link_id", pa.int64(), "Link on which the point is located."),
        Column("offset_m", pa.float64(), "Offset along that link."),
        _make_nullable_column(
            "direction", pa.string(), "Affected traffic: forward, backward or both."
        ),
        Column(
            "at_link_end",
            pa.bool_(),
            "Whether it is at an end node, and so also affects that node's other links.",
        ),
        Column("geometry", WKB, "Point."),
    ),
)

CONDITIONAL_LIMITS = MapContract(
    "conditional_limits",
    "One row for each conditional speed limit. If several conditions are true, the last applies.",
    (
        Column("link_id", pa.int64(), "Link to which the limit applies."),
        Column("way_id", pa.int64(), "OpenStreetMap way id."),
        Column("forward", pa.bool_(), "Whether the limit applies in the link's direction."),
        _make_nullable_column("limit_kmh", pa.float64(), "Speed limit; null if unlimited."),
        Column(
            "condition",
            pa.string(),
            "Tagged condition, without the terms that the vehicle profile determines.",
        ),
        Column("time_zone", pa.string(), "Time zone of the condition's times."),
        _make_nullable_column(
            "country", pa.string(), "ISO 3166 code of the country, for public holidays."
        ),
    ),
)

RAILWAY_TYPES = ("rail", "subway", "light_rail", "narrow_gauge", "monorail")
RAILWAYS = MapContract(
    "railways",
    "One row for each section of railway track that is in use, sorted by way.",
    (
        Column("way_id", pa.int64(), "OpenStreetMap way id."),
        Column("kind", pa.string(), f"One of {', '.join(RAILWAY_TYPES)}."),
        Column("geometry", WKB, "LineString."),
    ),
)

# A format 1 map has only the first four tables, and a format 2 map the first six.
MAP_TABLES = (NODES, LINKS, RESTRICTIONS, POIS, ROAD_POINTS, CONDITIONAL_LIMITS, RAILWAYS)


LINK_FEATURE_TYPES = ("tunnel", "bridge", "roundabout", "ramp")
ROAD_FEATURE_TYPES = (*LINK_FEATURE_TYPES, *ROAD_POINT_TYPES)
