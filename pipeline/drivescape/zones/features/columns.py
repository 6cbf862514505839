"""Named column indices of the zone model's feature and coefficient arrays.

All are derived from the feature dictionaries of the table contracts, so those may be reordered.
"""

from collections import namedtuple
from collections.abc import Collection
from typing import Any

import numpy as np

from drivescape.storage.contracts.zone_features import (
    DENSITY_GROUPS,
    DENSITY_RADII_M,
    PAIR_FEATURES,
    POI_FEATURES,
    WINDOW_FEATURES,
    format_density_name,
)


def _make_column_indices(names: Collection[str]) -> Any:
    """Return a named tuple of the index of each of `names`. Numba compiles it as a constant."""
    return namedtuple("ColumnIndices", names)(*range(len(names)))


POI_COLUMNS = _make_column_indices(POI_FEATURES)
PAIR_COLUMNS = _make_column_indices(PAIR_FEATURES)
WINDOW_COLUMNS = _make_column_indices(WINDOW_FEATURES)

# The window column of each density, indexed by radius, then by group.
DENSITY_COLUMNS = np.array(
    [
        [getattr(WINDOW_COLUMNS, format_density_name(group, radius_m)) for group in DENSITY_GROUPS]
        for radius_m in DENSITY_RADII_M
    ]
)

# The column names of each coefficient array, except `weights`, whose columns are POI subtypes.
TERMS = {
    "prominence": [*POI_FEATURES],
    "gate": ["constant", *PAIR_FEATURES],
    "odds": ["constant", "evidence", *WINDOW_FEATURES],
}
GATE_CONSTANT = TERMS["gate"].index("constant")
GATE_FIRST_FEATURE = len(TERMS["gate"]) - len(PAIR_FEATURES)
ODDS_CONSTANT = TERMS["odds"].index("constant")
ODDS_EVIDENCE = TERMS["odds"].index("evidence")
ODDS_FIRST_FEATURE = len(TERMS["odds"]) - len(WINDOW_FEATURES)
