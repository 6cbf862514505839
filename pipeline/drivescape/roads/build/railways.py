"""Building the railway table, with which rides on trains are distinguished from driving."""

from typing import Any

import numpy as np
import pyarrow as pa

from drivescape.core.groups import mark_run_starts, offsets_to_groups
from drivescape.roads.osm.opl import OsmWays
from drivescape.roads.osm.read import OsmSelection
from drivescape.storage.contracts.roads import RAILWAY_TYPES, RAILWAYS
from drivescape.storage.spatial.wkb import lines_to_wkb

RAILWAY_SELECTION = OsmSelection(tags=frozenset(("railway", name) for name in RAILWAY_TYPES))
_VALUES_BY_KEY_BY_EXCLUSION_REASON = {
    "disused": {"disused": ["yes"], "abandoned": ["yes"]},
    # Lorries drive beside and on such tracks in ports and factories, often on unmapped roads.
    "no_passengers": {"service": ["yard", "spur"], "usage": ["industrial", "military", "test"]},
    "area": {"area": ["yes"]},
}


def build_railways(ways: OsmWays) -> tuple[pa.Table, dict[str, Any]]:
    """Return the railway table and its statistics for `quality.json`.

    A way is split at each node that is missing from the extract.
    """
    is_included = ways.tags.has_value("railway", RAILWAY_TYPES)
    dropped_counts = {}
    for reason, values_by_key in _VALUES_BY_KEY_BY_EXCLUSION_REASON.items():
        has_tag = [ways.tags.has_value(key, values) for key, values in values_by_key.items()]
        is_dropped = is_included & np.any(has_tag, axis=0)
        dropped_counts[reason] = int(is_dropped.sum())
        is_included &= ~is_dropped

    rows = np.flatnonzero(is_included)
    node_indices, node_offsets = ways.get_node_indices(rows)
    lonlat = ways.lonlat[node_indices]
    way_rows = rows[offsets_to_groups(node_offsets)]
    is_missing = np.isnan(lonlat[:, 0])
    first_indices = np.flatnonzero(mark_run_starts(way_rows, is_missing))
    sizes = np.diff(first_indices, append=len(lonlat))
    is_line = (sizes > 1) & ~is_missing[first_indices]
    line_rows = way_rows[first_indices[is_line]]
    dropped_counts["no_geometry"] = len(rows) - len(np.unique(line_rows))
    table = RAILWAYS.build_table(
        {
            "way_id": ways.ids[line_rows],
            "kind": ways.tags.get_column("railway").take(line_rows),
            "geometry": lines_to_wkb(lonlat, sizes[is_line], first_indices[is_line]),
        }
    )
    return table, {"count": len(table), "dropped": dropped_counts}
