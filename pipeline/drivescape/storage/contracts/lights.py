"""Contract of the table of detected traffic lights."""

import pyarrow as pa

from drivescape.storage.tables import Column, Contract

LIGHTS = Contract(
    "lights",
    "One row per detected traffic light. Coordinates are pixels from the image's top left corner.",
    (
        Column("image", pa.string(), "Path of the image or video file."),
        Column("frame", pa.int32(), "Zero-based frame index; null for an image.", nullable=True),
        Column("x1", pa.int32(), "Left edge of the housing's bounding box."),
        Column("y1", pa.int32(), "Top edge of the housing's bounding box."),
        Column("x2", pa.int32(), "Right edge of the housing's bounding box."),
        Column("y2", pa.int32(), "Bottom edge of the housing's bounding box."),
        Column("state", pa.string(), "Signal state: go, stop or warning."),
        Column("score", pa.float64(), "Detection confidence, from 0 to 1."),
    ),
)
