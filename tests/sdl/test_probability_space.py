import numpy as np
import pytest

from drivescape.sdl.probability_space import ProbabilitySpaces, SpaceFitter


def test_distance_is_zero_within_scale_and_euclidean_outside():
    spaces = ProbabilitySpaces(centres=np.array([[0.0, 0.0]]), scales=np.array([[1.0, 2.0]]))
    points = np.array([[0.5, -2], [4, 1], [-4, 6]])
    assert spaces.compute_distances(points).ravel().tolist() == [0, 3, 5]


def test_migration_excludes_outliers_and_convergence_shrinks_scale():
    points = np.r_[np.random.default_rng(0).normal(size=950), np.full(50, 40)][:, None]

    def fit_space(migrations, convergences):
        spaces = SpaceFitter(migrations, convergences).fit_spaces(points, np.zeros(1000, int))
        return spaces.centres.item(), spaces.scales.item()

    initial_centre, initial_scale = fit_space(migrations=0, convergences=0)
    assert initial_centre > 1.9
    assert fit_space(migrations=3, convergences=0) == pytest.approx((0, initial_scale), abs=0.1)
    assert fit_space(migrations=3, convergences=1) == pytest.approx((0, 1), abs=0.1)
    _, final_scale = fit_space(migrations=3, convergences=100)
    assert final_scale > 0.5
