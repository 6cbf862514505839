"""Contract of the table that every trace reader returns."""

import pyarrow as pa

from drivescape.storage.tables import TIME, Column, Contract

TRACES = Contract(
    "traces",
    "One row per input fix, in input order.",
    (
        Column("trace_id", pa.string(), "Identifier of the trace that contains the fix."),
        Column("row", pa.int64(), "Zero-based row index in input order."),
        Column("time", TIME, "Time of the fix, in UTC.", nullable=True),
        Column("lat", pa.float64(), "WGS84 latitude in degrees.", nullable=True),
        Column("lon", pa.float64(), "WGS84 longitude in degrees.", nullable=True),
    ),
    extra=(
        "Optional columns, present if the input has them: driver_id and vehicle_id (string), "
        "speed (double, m/s), heading (double, degrees clockwise from north), accuracy (double, "
        "metres), valid (bool, false where the log flags the fix as invalid), and accel_x, accel_y "
        "and accel_z (double, accelerometer axes in the input's unit). Also ignition (bool), "
        "odometer_m (double, metres) and activity (string: driving, walking, running, cycling, "
        "stationary, rail, ferry or other), each null where unknown. time_doubt (string) is "
        "no_zone where the time zone is unknown, so that time is the wall-clock time. The input's "
        "other columns follow, with the prefix input_ if the name is already in use."
    ),
)
