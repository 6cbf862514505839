import pytest

from drivescape import match
from drivescape.simulation.known_routes import KnownDrives


def test_compute_mismatch_counts_missing_and_added_length(helsinki):
    drives = KnownDrives.simulate_drives(helsinki, drive_count=2, interval_s=1, noise_m=0, seed=0)
    traversals = match(drives.traces, helsinki).traversals
    assert drives.compute_mismatch(traversals) < 0.005
    assert drives.compute_mismatch(traversals[:0]) == 1
    tripled = traversals.take([*range(len(traversals))] * 3)
    assert drives.compute_mismatch(tripled) == pytest.approx(2, abs=0.01)
