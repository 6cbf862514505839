"""Contracts of the tables that `drivescape kinds` writes."""

import pyarrow as pa

from drivescape.storage.tables import WKB, Column, Contract

ROAD_KINDS = Contract(
    "road_kinds",
    "One row per link, with its road kind: a cluster of links with similar nearby POIs.",
    (
        Column("link_id", pa.int64(), "Id of the link in the map."),
        Column(
            "kind",
            pa.int32(),
            "Id of the link's road kind; null if `places` is below `kinds.min_places`.",
            nullable=True,
        ),
        Column("places", pa.float64(), "Distance-weighted count of POIs near the link's midpoint."),
        Column("geometry", WKB, "LineString of the link."),
    ),
)
KINDS = Contract(
    "kinds",
    "One row per road kind, in descending order of link count.",
    (
        Column("kind", pa.int32(), "Id of the road kind. It is valid for this run only."),
        Column("name", pa.string(), "POI categories that are most over-represented in this kind."),
        Column("links", pa.int64(), "Number of links of this kind."),
        Column("length_m", pa.float64(), "Total length of these links."),
        Column("places", pa.float64(), "Median of `road_kinds.places` over these links."),
    ),
)
