import numpy as np
import pytest

from drivescape.motion.smoother import GRID_POINT, smooth_grid_points


def test_smoother_recovers_constant_rate_from_integrals():
    points = np.zeros(30, GRID_POINT)
    points["duration_s"][:-1] = 1
    points["baseline_rate_sigma"] = 0.5
    points["min_window_s"] = 2
    points["integral"] = 2 * np.arange(30) - 1
    points["integral_variance"] = 1e-4
    points["value"] = np.nan
    smooth_grid_points(points, -np.inf, True)
    assert points["estimate"][3:-3] == pytest.approx(2 * np.arange(3, 27), abs=0.02)
    assert points["mean"][:-1] == pytest.approx(2 * np.arange(29) + 1, abs=0.02)
    assert points["peak_rate"][8:-3] == pytest.approx(2, abs=0.02)
