import numpy as np
import pytest

from drivescape.core.geodesy import LocalProjection, compute_step_lengths_m


@pytest.mark.parametrize("centre", [(0, 0), (25, 60), (179.9, -40), (-100, 89)])
def test_projection_round_trips_and_preserves_lengths(centre):
    projection = LocalProjection(*centre)
    xy = np.random.default_rng(0).normal(0, 1e5, (50, 1, 2)) + np.array([[0, 0], [60, 80]])
    lonlat = projection.to_lonlat(xy.reshape(-1, 2))
    np.testing.assert_allclose(projection.to_xy(lonlat), xy.reshape(-1, 2), atol=1e-5)
    expected_m = 100 * projection.compute_metres_per_unit(xy[:, 0])
    np.testing.assert_allclose(compute_step_lengths_m(lonlat)[::2], expected_m, rtol=1e-3)


def test_from_points_centres_correctly_across_antimeridian():
    projection = LocalProjection.from_points(np.array([[179.0, 10.0], [-179.0, 10.0]]))
    assert (abs(projection.lon), projection.lat) == pytest.approx((180, 10), abs=0.01)
