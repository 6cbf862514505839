"""Route mismatch on seeded simulated drives. Lower a baseline when the matcher improves."""

import pytest

from drivescape import match
from drivescape.simulation.known_routes import KnownDrives

# By sampling interval in seconds and noise in metres.
BASELINE_MISMATCH = {
    (1, 5): 0.0021,
    (1, 15): 0.0155,
    (10, 5): 0.0031,
    (10, 15): 0.0107,
    (30, 5): 0.0269,
    (60, 10): 0.182,
}


@pytest.mark.parametrize(("interval_s", "noise_m"), BASELINE_MISMATCH)
def test_mismatch_is_within_ten_percent_of_baseline(helsinki, interval_s, noise_m):
    drives = KnownDrives.simulate_drives(helsinki, 300, interval_s, noise_m, seed=0)
    mismatch = drives.compute_mismatch(match(drives.traces, helsinki).traversals)
    assert mismatch < 1.1 * BASELINE_MISMATCH[interval_s, noise_m]
