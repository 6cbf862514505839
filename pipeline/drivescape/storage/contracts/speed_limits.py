"""The speed limit columns that are common to several result tables."""

import pyarrow as pa

from drivescape.storage.tables import Column

LIMIT_SOURCES = (
    "tagged",
    "code",
    "vehicle",
    "unlimited",
    "default",
    "default_unlimited",
    "conditional",
)
LIMIT_COLUMNS = (
    Column(
        "speed_limit_kmh",
        pa.float64(),
        "Speed limit for the direction of travel at that time; null if unknown or unlimited.",
        nullable=True,
    ),
    Column(
        "speed_limit_source",
        pa.string(),
        f"Source of the limit: one of {', '.join(LIMIT_SOURCES)}.",
        nullable=True,
    ),
    Column(
        "speed_limit_certain",
        pa.bool_(),
        "False for a default limit, or if it depends on an unknown condition such as `wet`.",
        nullable=True,
    ),
)
