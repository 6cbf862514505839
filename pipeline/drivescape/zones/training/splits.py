"""Train/test splits and cross-validation folds."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import shapely
from pydantic import Field, model_validator
lazy from sklearn.model_selection import GroupKFold

from drivescape.core.arrays import Bools, Geometries, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.geodesy import METRES_PER_DEGREE, LocalProjection
from drivescape.core.groups import label_components
from drivescape.core.settings import Settings
from drivescape.zones.training.training_set import ZoneTrainingSet

# Closer regions are not independent: they have the same mappers, chains and sometimes roads.
_MIN_AREA_SEPARATION_M = 50_000.0


class SplitSettings(Settings):
    """The `features` section of params.yaml, which defines the train/test split."""

    section = "features"

    split: Literal["stratified", "blocks", "regions"] = "stratified"
    test_share: float = Field(default=0.3306, gt=0, lt=1)  # 80 of 242
    block_size_m: float = Field(default=500.0, ge=1)
    test_regions: tuple[str, ...] = ()
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check_test_regions(self) -> Self:
        if (self.split == "regions") != bool(self.test_regions):
            raise ValueError("set both 'split: regions' and test_regions, or neither")
        return self


def choose_test_samples(
    labels: Bools, lines: Geometries, sample_regions: Sequence[str], settings: SplitSettings
) -> Bools:
    """Return the mask of the test split. The arrays have a row for each sample."""
    count = len(labels)
    if count == 0:
        return np.zeros(0, bool)
    rng = np.random.default_rng(settings.seed)
    test_size = min(max(round(count * settings.test_share), 1), count - 1)
    if settings.split == "stratified":
        is_test = _stratify_samples(labels, [count - test_size, test_size], rng) == 1
        remedy = "Label more road sections."
    elif settings.split == "blocks":
        is_test = _select_test_blocks(_assign_blocks(lines, settings.block_size_m), test_size, rng)
        remedy = "Lower features.block_size_m, or label road sections that are farther apart."
    else:
        is_test = np.isin(sample_regions, settings.test_regions)
        remedy = "List some, but not all, of the labelled regions in features.test_regions."
    if is_test.all() or not is_test.any():
        purpose = "training" if is_test.all() else "testing"
        raise DrivescapeError(
            f"The {settings.split} split leaves none of the {count} matched road sections "
            f"for {purpose}. {remedy}"
        )
    return is_test


def _assign_blocks(lines: Geometries, size_m: float) -> Ints:
    """Return, for each of `lines`, the index of the square of `size_m` that has its centroid."""
    centroids = shapely.centroid(lines)
    size_deg = size_m / METRES_PER_DEGREE
    row = np.floor(shapely.get_y(centroids) / size_deg)
    column = np.floor(shapely.get_x(centroids) * np.cos(np.radians(row * size_deg)) / size_deg)
    return np.unique(np.column_stack([row, column]), axis=0, return_inverse=True)[1].ravel()


def _select_test_blocks(blocks: Ints, test_size: int, rng: np.random.Generator) -> Bools:
    """Return a mask of the samples in random blocks whose total size is close to `test_size`."""
    sizes = np.bincount(blocks)
    test_blocks = []
    remaining_count = test_size
    for block in rng.permutation(len(sizes)):
        if abs(remaining_count - sizes[block]) < abs(remaining_count):
            test_blocks.append(block)
            remaining_count -= sizes[block]
    return np.isin(blocks, test_blocks)


def _stratify_samples(labels: Bools, sizes: Sequence[int], rng: np.random.Generator) -> Ints:
    """Assign each sample to one of the subsets of exactly `sizes`, by iterative stratification."""
    capacity = np.array(sizes)
    quotas = np.outer(capacity / len(labels), labels.sum(axis=0))  # positives, by subset and label
    subsets = np.full(len(labels), -1)
    # The rarest label is first, while every subset still has capacity for its few positives.
    for label in np.argsort(labels.sum(axis=0), kind="stable"):
        for sample in rng.permutation(np.flatnonzero(labels[:, label] & (subsets < 0))):
            total_quota = quotas[:, labels[sample]].sum(axis=1)
            subset = np.lexsort((capacity, total_quota, quotas[:, label], capacity > 0))[-1]
            subsets[sample] = subset
            capacity[subset] -= 1
            quotas[subset] -= labels[sample]
    subsets[subsets < 0] = rng.permutation(np.repeat(np.arange(len(capacity)), capacity))
    return subsets


def make_stratified_folds(labels: Bools, fold_count: int, rng: np.random.Generator) -> list[Bools]:
    """Return the held-out mask of each fold. There are never more folds than samples."""
    sizes = np.bincount(np.arange(len(labels)) % fold_count).tolist()
    folds = _stratify_samples(labels, sizes, rng)
    return [folds == fold for fold in range(len(sizes))]


def assign_block_folds(lines: Geometries, fold_count: int) -> Ints:
    """Return a fold for each of `lines`, by grid square, since nearby sections have common POIs."""
    blocks = _assign_blocks(lines, SplitSettings().block_size_m)
    return np.random.default_rng(0).permutation(blocks.max() + 1)[blocks] % fold_count


def assign_region_folds(training_set: ZoneTrainingSet, max_folds: int | None = None) -> Ints:
    """Return a fold for each section, by area. Regions under 50 km apart form one area.

    Each area is a separate fold, unless there are more areas than `max_folds`.
    """
    regions, region_indices = np.unique(training_set.section_examples.regions, return_inverse=True)
    planes = [
        LocalProjection.from_points(
            shapely.get_coordinates(training_set.lines[region_indices == index])
        )
        for index in range(len(regions))
    ]
    distances_m = np.array([np.hypot(*plane.to_xy(np.array(planes)).T) for plane in planes])
    close_pairs = np.nonzero(distances_m < _MIN_AREA_SEPARATION_M)
    areas = label_components(len(regions), *close_pairs)[region_indices]
    area_count = len(np.bincount(areas))
    if area_count < 2:
        raise DrivescapeError(
            "Cross-validation by region needs labels in two regions that are at least "
            f"{_MIN_AREA_SEPARATION_M / 1000:.0f} km apart. For one area, set 'split: blocks' "
            "under features and run `drivescape evaluate`."
        )
    folds = np.empty_like(areas)
    splitter = GroupKFold(min(max_folds or area_count, area_count))
    for fold, (_, held_out_rows) in enumerate(splitter.split(areas, groups=areas)):
        folds[held_out_rows] = fold
    return folds
