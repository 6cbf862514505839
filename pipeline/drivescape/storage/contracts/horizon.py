"""The table contract of a turn model's counts."""

import pyarrow as pa

from drivescape.storage.tables import Column, Contract

TURN_COUNTS = Contract(
    "turns",
    "One row for each observed turn. Its keys are OSM ids, so they stay valid when the map is "
    "rebuilt.",
    (
        Column("from_way", pa.int64(), "OSM id of the incoming way."),
        Column("from_forward", pa.bool_(), "Whether the incoming way is driven in its direction."),
        Column("via_node", pa.int64(), "OSM id of the junction's node."),
        Column("to_way", pa.int64(), "OSM id of the outgoing way."),
        Column("to_forward", pa.bool_(), "Whether the outgoing way is driven in its direction."),
        Column("count", pa.int64(), "Number of times that the turn was taken."),
    ),
)
