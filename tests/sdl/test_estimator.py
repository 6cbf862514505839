import doctest

import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from drivescape import SDLClustering
from drivescape.sdl import estimator


def make_separated_blobs(row_count=600, cluster_count=4, dimension_count=3):
    """Return points and labels of unit Gaussians whose centres are at least 9 apart."""
    labels = np.arange(row_count) % cluster_count
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(cluster_count, dimension_count))
    centres *= 9 / np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1].min()
    return centres[labels] + rng.normal(size=(row_count, dimension_count)), labels


def compute_rand_index(points, labels, **parameters):
    return adjusted_rand_score(labels, SDLClustering(**parameters).fit_predict(points))


@pytest.mark.parametrize("faithful", [False, True])
def test_estimator_passes_scikit_learn_checks(faithful):
    check_estimator(SDLClustering(faithful=faithful), on_skip=None)


def test_docstring_example_passes():
    assert doctest.testmod(estimator) == (0, 2)


def test_repr_is_one_line_with_non_default_parameters():
    assert repr(SDLClustering(faithful=True, demand=3)) == "SDLClustering(demand=3, faithful=True)"


@pytest.mark.parametrize(("cluster_count", "dimension_count"), [(2, 1), (12, 2), (5, 18), (4, 300)])
def test_fit_recovers_gaussian_clusters(cluster_count, dimension_count):
    assert compute_rand_index(*make_separated_blobs(600, cluster_count, dimension_count)) > 0.97


def test_fit_separates_concentric_rings():
    assert compute_rand_index(*make_circles(800, noise=0.05, factor=0.4, random_state=0)) > 0.97


@pytest.mark.parametrize("distribution", ["normal", "uniform", "poisson"])
def test_fit_returns_one_cluster_for_unimodal_data(distribution):
    points = getattr(np.random.default_rng(0), distribution)(size=(1000, 2))
    assert SDLClustering().fit(points).n_clusters_ == 1


def test_fit_is_robust_to_units_constant_column_and_outlier():
    points, labels = make_separated_blobs()
    points = np.column_stack([points * [1e-6, 1, 1e6] + 1e3, np.full(len(points), 0.1)])
    points[0, 1] = 1e12
    assert compute_rand_index(points, labels) > 0.97


def test_labels_are_independent_of_row_order():
    points = np.random.default_rng(0).lognormal(size=(300, 2)).round(1)
    points[:100] += 6
    labels = SDLClustering().fit_predict(points)
    assert labels.max() > 0
    assert np.array_equal(labels, SDLClustering().fit_predict(points[::-1])[::-1])


def test_model_fitted_on_sample_labels_all_rows_and_new_rows():
    points, labels = make_separated_blobs(6000)
    model = SDLClustering(sample_size=500).fit(points[:5000])
    assert np.array_equal(model.predict(points[:5000]), model.labels_)
    assert adjusted_rand_score(labels, model.predict(points)) > 0.99
    assert np.all(np.diff(np.bincount(model.labels_)) <= 0)
    assert np.array_equal(model.distances(model.cluster_centers_) == 0, np.eye(4, dtype=bool))


@pytest.mark.parametrize("faithful", [False, True])
@pytest.mark.parametrize("points", [[[1.0, 2.0]], np.ones((50, 3))])
def test_fit_returns_one_cluster_for_single_or_identical_points(points, faithful):
    assert not SDLClustering(faithful=faithful).fit_predict(points).any()


def test_fit_returns_three_clusters_for_three_repeated_points():
    labels = np.arange(90) % 3
    assert compute_rand_index(np.array([[0, 0], [0, 5], [7, 1]])[labels], labels) == 1


def test_faithful_mode_stops_at_demand():
    labels = np.arange(400) % 4
    points = 20 * labels[:, None] + np.random.default_rng(0).normal(10, 1, (400, 2))
    assert compute_rand_index(points, labels, faithful=True, demand=4) == 1
    assert compute_rand_index(points, labels // 2, faithful=True, demand=2) == 1


@pytest.mark.parametrize(("name", "value"), [("demand", 3), ("migrations", -1), ("sample_size", 0)])
def test_invalid_parameter_raises_with_its_name(name, value):
    with pytest.raises(ValueError, match=name):
        SDLClustering(**{name: value}).fit([[0.0], [1.0]])


@pytest.mark.parametrize("name", ["a1", "aggregation", "unbalance", "wine", "g2mg_128_30"])
def test_fit_recovers_labels_of_published_dataset(shared_directory, name):
    stem = shared_directory / "data/clustering" / name
    points = np.loadtxt(f"{stem}.data.gz")
    assert compute_rand_index(points, np.loadtxt(f"{stem}.labels0.gz")) > 0.85
