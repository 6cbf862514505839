import numpy as np
import pandas as pd
import pytest
import shapely

from drivescape.core.errors import DrivescapeError
from drivescape.zones.experiments.dataset import pool_regions
from drivescape.zones.training.splits import (
    SplitSettings,
    assign_region_folds,
    make_stratified_folds,
)
from synthetic_zones import write_region


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("regions")
    write_region(root, "east", 96, seed=1, fuel=np.arange(96) < 3)
    write_region(root, "west", 146, fuel=np.zeros(146, bool))
    return pool_regions(root / "vicinity", ["east", "west"])


@pytest.mark.parametrize("seed", range(5))
def test_default_split_has_paper_sizes_and_stratifies_rare_label(dataset, seed):
    is_test = dataset.apply_split(SplitSettings(seed=seed)).is_test
    assert ((~is_test).sum(), is_test.sum()) == (162, 80)
    expected_positives = dataset.labels.sum(axis=0) * 80 / 242
    assert dataset.labels[is_test].sum(axis=0) == pytest.approx(expected_positives, abs=0.99)


def test_split_is_deterministic_per_seed(dataset):
    first, repeated, reseeded = (
        dataset.apply_split(SplitSettings(seed=seed)).is_test for seed in (1, 1, 2)
    )
    assert (first == repeated).all()
    assert (first != reseeded).any()


def test_block_split_does_not_divide_blocks(tmp_path):
    lines = [shapely.LineString([(9 + row // 5, 48), (9 + row // 5, 48.001)]) for row in range(45)]
    write_region(tmp_path, "towns", geometry=shapely.to_wkb(lines))
    towns = pool_regions(tmp_path / "vicinity", ["towns"])
    is_test = towns.apply_split(SplitSettings(split="blocks")).is_test
    assert sorted(is_test.reshape(9, 5).sum(axis=1)) == [0] * 6 + [5] * 3


def test_region_split_uses_test_regions_as_test_set(dataset):
    is_test = dataset.apply_split(SplitSettings(split="regions", test_regions=["east"])).is_test
    assert is_test.tolist() == [True] * 96 + [False] * 146


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "regions", "test_regions": ["north"]}, "names north.*east, west"),
        ({"split": "regions", "test_regions": ["east", "west"]}, "none of the 242.*training"),
        ({"split": "regions"}, "test_regions"),
        ({"test_regions": ["east"]}, "split: regions"),
        ({"split": "blocks", "block_size_m": 1e7}, "Lower features.block_size_m"),
        ({"test_share": 1}, "features.test_share"),
    ],
)
def test_invalid_split_raises_with_remedy(dataset, settings, message):
    with pytest.raises(DrivescapeError, match=message):
        dataset.apply_split(SplitSettings.load(None, **settings))


def test_stratified_folds_partition_samples_and_positives(dataset):
    folds = np.array(make_stratified_folds(dataset.labels, 3, np.random.default_rng(0)))
    assert (folds.sum(axis=0) == 1).all()
    assert folds.sum(axis=1).tolist() == [81, 81, 80]
    assert [dataset.labels[fold, 1].sum() for fold in folds] == [1, 1, 1]


def test_region_folds_group_nearby_regions(tmp_path):
    for region, seed in {"a": 0, "b": 1, "beside-a": 0, "c": 2}.items():
        write_region(tmp_path, region, count=2, seed=seed)
    training_set = pool_regions(tmp_path / "vicinity", ["a", "b", "beside-a", "c"]).training_set
    assert pd.factorize(assign_region_folds(training_set)[::2])[0].tolist() == [0, 1, 0, 2]
    assert assign_region_folds(training_set, max_folds=2)[::2].tolist() == [0, 1, 0, 1]
    with pytest.raises(DrivescapeError, match="50 km"):
        assign_region_folds(pool_regions(tmp_path / "vicinity", ["a", "beside-a"]).training_set)
