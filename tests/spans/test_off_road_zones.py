import numpy as np

from drivescape.spans.off_road_zones import build_centred_windows


def test_centred_windows_exclude_fixes_of_previous_trace():
    expected = [[0, 0, 0, 1, 2], [1, 0, 1, 2, 1], [0, 1, 2, 2, 2]]
    single_trace = build_centred_windows(np.zeros(3, int), np.arange(3.0))
    two_traces = build_centred_windows(np.array([0, 1, 1, 1]), np.arange(4.0))
    assert single_trace.tolist() == expected
    assert (two_traces[1:] - 1).tolist() == expected
