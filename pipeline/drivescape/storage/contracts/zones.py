"""Contracts of the tables of `drivescape zones`."""

import pyarrow as pa

from drivescape.storage.tables import WKB, Column, Contract

_LABELS_NOTE = (
    "For each label: a boolean under its name, <label>_probability, and <label>_pois, the POIs "
    "with the largest evidence for a positive, as 'name (category)' with '; ' between them."
)
_NEAR_EDGE = Column(
    "near_edge",
    pa.bool_(),
    "Whether the extract is cut off nearby, so that POIs may be missing; null if unknown.",
    nullable=True,
)

ZONES = Contract(
    "zones",
    "One row for each link segment of up to 50 m, sorted by link_id and start_m.",
    (
        Column("link_id", pa.int64(), "Row of the map's links table."),
        Column("start_m", pa.float64(), "Offset along the link at which the segment starts."),
        Column("end_m", pa.float64(), "Offset along the link at which the segment ends."),
        Column("geometry", WKB, "LineString."),
        _NEAR_EDGE,
    ),
    _LABELS_NOTE,
)

SAMPLE_ZONES = Contract(
    "sample_zones",
    "One row for each input road section, in input order.",
    (
        Column("sample_id", pa.string(), "The road section's id in its file."),
        Column(
            "status",
            pa.string(),
            "matched, off_map or mismatch. An unmatched section is scored along its input line.",
        ),
        Column("geometry", WKB, "The input line."),
        _NEAR_EDGE,
    ),
    _LABELS_NOTE,
)
