"""Synthetic road sections whose labels depend on their POIs, and fast training settings."""

import numpy as np
import shapely

from drivescape.core.groups import sizes_to_offsets
from drivescape.storage.contracts.zone_features import (
    ENCOUNTERS,
    PAIR_FEATURES,
    POI_FEATURES,
    SURROUNDINGS,
    WINDOW_FEATURES,
)
from drivescape.storage.contracts.zone_samples import VICINITIES, VICINITY_POIS
from drivescape.zones.engines.settings import TrainSettings
from drivescape.zones.features.columns import PAIR_COLUMNS
from drivescape.zones.features.scoring import WindowFeatures
from drivescape.zones.training.examples import Examples
from map_builder import MapBuilder

TINY_SEARCH = {
    "fuzzy": {"population": 12, "rule_generations": 6, "tuning_generations": 5},
    "svm": {
        "c_exponents": [0, 2],
        "gamma_exponents": [-2, -1],
        "polynomial_degrees": [2],
        "polynomial_offsets": [1],
        "sigmoid_offsets": [0],
    },
    "mlp": {"widths": [9, 15], "search_epochs": 10, "epochs": 30, "learning_rate": 0.02},
}

SUBTYPES = ["bakery", "fuel", "school"]


def generate_examples(count, seed=0):
    """Return examples of 3 POIs each, and by subtype whether an example has one within 40 m."""
    rng = np.random.default_rng(seed)
    pair_count = 3 * count
    subtypes = rng.integers(len(SUBTYPES), size=pair_count)
    distance_m = rng.uniform(0, 130, pair_count)
    features = WindowFeatures(
        by_window=np.zeros((count, len(WINDOW_FEATURES))),
        offsets=sizes_to_offsets(np.full(count, 3)),
        poi_indices=np.arange(pair_count),
        by_pair=np.zeros((pair_count, len(PAIR_FEATURES))),
    )
    features.by_pair[:, PAIR_COLUMNS.distance_m] = distance_m
    poi_features = np.zeros((pair_count, len(POI_FEATURES)))
    examples = Examples(np.full(count, "a"), SUBTYPES, subtypes, poi_features, features)
    is_near = {
        name: ((subtypes == index) & (distance_m < 40)).reshape(-1, 3).any(axis=1)
        for index, name in enumerate(SUBTYPES)
    }
    return examples, is_near


def make_tiny_settings(**overrides):
    """Return TrainSettings with the search spaces of TINY_SEARCH, updated by `overrides`."""
    return TrainSettings.model_validate(TINY_SEARCH | overrides)


def generate_samples(count, label_count=2, seed=0):
    """Return POI counts and labels. Column j determines label j; the last 3 columns are noise."""
    rng = np.random.default_rng(seed)
    labels = rng.random((count, label_count)) < 0.35
    predictive_counts = labels * rng.integers(2, 5, labels.shape)
    return np.hstack([predictive_counts, rng.poisson(0.7, (count, 3))]).astype(float), labels


def write_region(root, region, count=45, label_names=("shops", "fuel"), seed=0, **overrides):
    """Write `root/vicinity/<region>` and `root/map/<region>`. `overrides` replace table columns."""
    counts, labels = generate_samples(count, len(label_names), seed)
    ids = [f"s{row:03}" for row in range(count)]
    west = 9 + 20 * seed
    lines = [
        shapely.LineString([(west + row / 500, 48), (west + row / 500, 48.002)]).wkb
        for row in range(count + 1)
    ]
    columns = {
        "sample_id": ids,
        "status": ["matched"] * count,
        "length_m": [222.0] * count,
        "poi_count": counts.sum(axis=1).astype(int),
        "geometry": lines[:count],
    }
    columns |= dict(zip(label_names, labels.T, strict=True)) | overrides
    pois = [
        (columns["sample_id"][row], f"category_{column}")
        for (row, column), poi_count in np.ndenumerate(counts.astype(int))
        for _ in range(poi_count)
    ]
    directory = root / "vicinity" / region
    VICINITIES.write_table(VICINITIES.build_table(columns), directory)
    poi_columns = {
        "sample_id": [sample for sample, _ in pois],
        "osm_type": ["node"] * len(pois),
        "osm_id": range(len(pois)),
        "category": [category for _, category in pois],
        "name": [None] * len(pois),
        "link_id": [0] * len(pois),
    }
    VICINITY_POIS.write_table(VICINITY_POIS.build_table(poi_columns), directory)
    matched_ids = [
        sample_id
        for sample_id, status in zip(columns["sample_id"], columns["status"], strict=True)
        if status == "matched"
    ]
    window_columns = {"sample_id": matched_ids} | {
        term: np.zeros(len(matched_ids)) for term in WINDOW_FEATURES
    }
    SURROUNDINGS.write_table(SURROUNDINGS.build_table(window_columns), directory)
    pair_columns = poi_columns | {"kind": poi_columns["category"]}
    pair_columns = {
        name: pair_columns.get(name, np.zeros(len(pois))) for name in ENCOUNTERS.schema.names
    }
    is_matched = np.isin(poi_columns["sample_id"], matched_ids)
    ENCOUNTERS.write_table(ENCOUNTERS.build_table(pair_columns).filter(is_matched), directory)
    extract_directory = root / "extracts" / region
    extract_directory.mkdir(parents=True, exist_ok=True)
    builder = MapBuilder(extract_directory, west, 48)
    builder.add_road((0, 0), (100, 0))
    builder.build_map(pois=False).save(root / "map" / region)
