"""Contracts of labelled road sections and their vicinities."""

import pyarrow as pa

from drivescape.storage.tables import WKB, Column, Contract

_SAMPLE_ID = Column("sample_id", pa.string(), "The road section's id in its label file.")
_LINK_ID = Column("link_id", pa.int64(), "Row of the map's links table.")
_STATUS = Column(
    "status",
    pa.string(),
    "matched, off_map (no road is near) or mismatch (the nearby roads do not follow the section).",
)
_LABELS_NOTE = "One boolean column for each label, under the label's name."

SAMPLES = Contract(
    "samples",
    "One row for each labelled road section, matched or not.",
    (
        _SAMPLE_ID,
        _STATUS,
        Column("length_m", pa.float64(), "Length of the input line."),
        Column("matched_length_m", pa.float64(), "Length of the matched road."),
        Column("geometry", WKB, "The input line."),
    ),
    _LABELS_NOTE,
)

SAMPLE_LINKS = Contract(
    "sample_links",
    "The links of each matched road section, in driving order.",
    (
        _SAMPLE_ID,
        _LINK_ID,
        Column("forward", pa.bool_(), "Whether the section runs in the link's direction."),
        Column("start_m", pa.float64(), "Offset along the link at which the section enters it."),
        Column("end_m", pa.float64(), "Offset along the link at which the section leaves it."),
    ),
)

VICINITIES = Contract(
    "vicinities",
    "One row for each labelled road section: its vicinity, the road on which POIs are counted.",
    (
        _SAMPLE_ID,
        _STATUS,
        Column("length_m", pa.float64(), "Length of the vicinity; 0 if unmatched."),
        Column("poi_count", pa.int64(), "Number of POIs whose access point is on the vicinity."),
        Column("geometry", WKB, "The vicinity's line, or the input line if unmatched."),
    ),
    _LABELS_NOTE,
)

VICINITY_POIS = Contract(
    "vicinity_pois",
    "One row for each POI in each vicinity.",
    (
        _SAMPLE_ID,
        Column("osm_type", pa.string(), "node, way or relation."),
        Column("osm_id", pa.int64(), "The POI's id in OpenStreetMap."),
        Column("category", pa.string(), "The POI's category in the taxonomy."),
        Column("name", pa.string(), "The POI's name.", nullable=True),
        _LINK_ID,
    ),
)
