"""The data set of the engine comparison: the labelled road sections of several regions."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Bools, Floats, Geometries, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.storage.contracts.zone_experiments import (
    BELIEF_WEIGHTS,
    FEATURES,
    LABELLED_SAMPLES,
    POI_COUNTS,
)
from drivescape.storage.contracts.zone_features import ENCOUNTERS, SURROUNDINGS
from drivescape.storage.contracts.zone_samples import VICINITIES, VICINITY_POIS
from drivescape.storage.models import StorageFormat
from drivescape.zones.engines.beliefs import BELIEFS, BeliefTransformer, PrecomputedBeliefs
from drivescape.zones.labels import check_label_names
from drivescape.zones.training.examples import Examples
from drivescape.zones.training.splits import SplitSettings, choose_test_samples
from drivescape.zones.training.training_set import ZoneTrainingSet

_CONTRACTS = (LABELLED_SAMPLES, POI_COUNTS, SURROUNDINGS, ENCOUNTERS)
_DATASET_FORMAT = StorageFormat(
    "data set", "drivescape features", version=None, file="dataset.json"
)


@dataclass(frozen=True)
class Dataset:
    """The pooled tables of several regions. Each derived array has a row for each of `samples`."""

    regions: list[str]
    labelled_samples: pa.Table
    poi_counts: pa.Table
    surroundings: pa.Table
    encounters: pa.Table

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read the data set that `write` stored in `directory`."""
        with _DATASET_FORMAT.open_description(directory) as description:
            regions = list(description["regions"])
        return cls(regions, *(contract.read_table(directory) for contract in _CONTRACTS))

    def write_tables(self, directory: Path) -> None:
        """Write the tables and dataset.json to `directory`."""
        LABELLED_SAMPLES.write_table(self.labelled_samples, directory)
        POI_COUNTS.write_table(self.poi_counts, directory)
        SURROUNDINGS.write_table(self.surroundings, directory)
        ENCOUNTERS.write_table(self.encounters, directory)
        _DATASET_FORMAT.save(directory, {"regions": self.regions})

    def apply_split(self, settings: SplitSettings) -> Self:
        """Return a copy with the train/test split that `settings` define."""
        if unknown_regions := sorted(set(settings.test_regions) - set(self.regions)):
            raise DrivescapeError(
                f"features.test_regions names {', '.join(unknown_regions)}. "
                f"Choose among the regions in use: {', '.join(self.regions)}."
            )
        sample_regions = self.samples["region"].to_pylist()
        return self.with_split(
            choose_test_samples(self.labels, self.lines, sample_regions, settings)
        )

    def with_split(self, is_test: Bools) -> Self:
        """Return a copy whose test split is the mask `is_test`."""
        split = np.full(self.labelled_samples.num_rows, None)
        split[self._is_matched] = np.where(is_test, "test", "train")
        columns = {name: self.labelled_samples[name] for name in self.labelled_samples.column_names}
        samples = LABELLED_SAMPLES.build_table(columns | {"split": split.tolist()})
        return replace(self, labelled_samples=samples)

    @cached_property
    def samples(self) -> pa.Table:
        """The matched rows of `labelled_samples`."""
        return self.labelled_samples.filter(self._is_matched)

    @cached_property
    def unmatched(self) -> pa.Table:
        """The unmatched rows of `labelled_samples`."""
        return self.labelled_samples.filter(~self._is_matched)

    @cached_property
    def label_names(self) -> list[str]:
        return LABELLED_SAMPLES.list_extra_columns(self.labelled_samples)

    @cached_property
    def labels(self) -> Bools:
        """The label values, with a column for each of `label_names`."""
        columns = [self.samples[name].to_pylist() for name in self.label_names]
        return np.array(columns, bool).reshape(len(columns), self.samples.num_rows).T

    @cached_property
    def lines(self) -> Geometries:
        """The LineString of each sample's vicinity."""
        return shapely.from_wkb(self.samples["geometry"].to_pylist())

    @cached_property
    def is_test(self) -> Bools:
        return np.array([split == "test" for split in self.samples["split"].to_pylist()], bool)

    @cached_property
    def categories(self) -> list[str]:
        """The POI categories of the training split. Other categories have no belief weight."""
        in_training = ~self.is_test[self._poi_count_samples]
        return sorted(pc.unique(self.poi_counts["category"].filter(in_training)).to_pylist())

    @cached_property
    def counts(self) -> Floats:
        """The POI counts, with a column for each of `categories`."""
        column = pc.index_in(self.poi_counts["category"], pa.array(self.categories, pa.string()))
        # Other categories get the index -1, an extra column that is then removed.
        counts = np.zeros((self.samples.num_rows, len(self.categories) + 1))
        counts[self._poi_count_samples, column.fill_null(-1).to_numpy()] = self.poi_counts["count"]
        return counts[:, :-1]

    @cached_property
    def examples(self) -> Examples:
        """The inputs of the context engine."""
        surroundings = self.surroundings.take(np.argsort(self._find_sample_rows(self.surroundings)))
        return Examples.from_tables(
            surroundings, self.encounters, self._find_sample_rows(self.encounters)
        )

    @cached_property
    def training_set(self) -> ZoneTrainingSet:
        """The training set of a zone model, without augmentation."""
        labels = dict(zip(self.label_names, self.labels.T, strict=True))
        return ZoneTrainingSet.from_examples(self.examples, labels, self.lines)

    def hash_training_data(self) -> str:
        """Return a SHA-256 hash of the ids, inputs and labels of the training split."""
        is_training = ~self.is_test
        names = [
            _list_sample_keys(self.samples.filter(is_training)),
            self.label_names,
            self.categories,
        ]
        content = [repr(names).encode(), self.counts[is_training], self.labels[is_training]]
        if is_training.any():
            examples = self.examples[is_training]
            content += [
                examples.poi_features,
                examples.features.by_window,
                examples.features.by_pair,
            ]
        return hashlib.sha256(b"".join(map(bytes, content))).hexdigest()

    @cached_property
    def _is_matched(self) -> Bools:
        statuses = self.labelled_samples["status"].to_pylist()
        return np.array([status == "matched" for status in statuses], bool)

    @cached_property
    def _poi_count_samples(self) -> Ints:
        return self._find_sample_rows(self.poi_counts)

    def _find_sample_rows(self, table: pa.Table) -> Ints:
        """Return the row of `samples` that each row of `table` refers to."""
        row_by_key = {key: row for row, key in enumerate(_list_sample_keys(self.samples))}
        return np.array([row_by_key[key] for key in _list_sample_keys(table)], int)


def _list_sample_keys(table: pa.Table) -> Sequence[tuple[str, str]]:
    return list(zip(table["region"].to_pylist(), table["sample_id"].to_pylist(), strict=True))


def pool_regions(vicinity_root: Path, regions: Iterable[str]) -> Dataset:
    """Read and concatenate each `vicinity_root/<region>`, sorted by region and sample id."""
    regions = sorted(set(regions))
    vicinities = {region: VICINITIES.read_table(vicinity_root / region) for region in regions}
    labelled = {region: table for region, table in vicinities.items() if table.num_rows}
    if not labelled:
        return Dataset(regions, *(contract.build_empty_table() for contract in _CONTRACTS))
    label_names = _get_common_label_names(labelled)
    samples = [
        _build_sample_table(region, table, label_names) for region, table in labelled.items()
    ]
    counts = [
        _count_pois(region, table, VICINITY_POIS.read_table(vicinity_root / region))
        for region, table in labelled.items()
    ]
    feature_tables = [
        [
            _add_region_column(region, contract.read_table(vicinity_root / region))
            for region in labelled
        ]
        for contract in (SURROUNDINGS, ENCOUNTERS)
    ]
    return Dataset(regions, *map(pa.concat_tables, (samples, counts, *feature_tables)))


def _add_region_column(region: str, table: pa.Table) -> pa.Table:
    return table.append_column("region", pa.repeat(region, len(table))).sort_by("sample_id")


def _get_common_label_names(vicinities: dict[str, pa.Table]) -> list[str]:
    """Return the label names, or raise DrivescapeError if they differ between the regions."""
    names = {region: VICINITIES.list_extra_columns(table) for region, table in vicinities.items()}
    first_region, first_names = next(iter(names.items()))
    for region, region_names in names.items():
        if set(region_names) != set(first_names):
            raise DrivescapeError(
                f"Regions that train together need the same labels, but {first_region} has "
                f"{', '.join(first_names)} and {region} has {', '.join(region_names)}. "
                "Use the same label columns in their label files."
            )
    check_label_names(first_names)
    return first_names


def _build_sample_table(region: str, vicinities: pa.Table, label_names: list[str]) -> pa.Table:
    ordered = vicinities.sort_by("sample_id")
    return LABELLED_SAMPLES.build_table(
        {"region": [region] * ordered.num_rows, "split": [None] * ordered.num_rows}
        | {name: ordered[name] for name in ("sample_id", "status", "geometry", *label_names)}
    )


def _count_pois(region: str, vicinities: pa.Table, pois: pa.Table) -> pa.Table:
    """Return the POI_COUNTS table of the matched `vicinities` of `region`."""
    matched_ids = vicinities.filter(pc.field("status") == "matched")["sample_id"]
    counts = (
        pois.filter(pc.is_in(pois["sample_id"], matched_ids))
        .group_by(["sample_id", "category"])
        .aggregate([([], "count_all")])
        .sort_by([("sample_id", "ascending"), ("category", "ascending")])
    )
    return POI_COUNTS.build_table(
        {
            "region": [region] * counts.num_rows,
            "sample_id": counts["sample_id"],
            "category": counts["category"],
            "count": counts["count_all"],
        }
    )


def write_features(dataset: Dataset, directory: Path) -> None:
    """Fit the beliefs on the training split, and write their weights and every sample's values."""
    is_training = ~dataset.is_test
    if not is_training.any():
        FEATURES.write_table(FEATURES.build_empty_table(), directory)
        BELIEF_WEIGHTS.write_table(BELIEF_WEIGHTS.build_empty_table(), directory)
        return
    transformer = BeliefTransformer.from_samples(
        dataset.counts[is_training], dataset.labels[is_training]
    )
    names = list(product(dataset.label_names, BELIEFS))
    features = {name: dataset.samples[name] for name in FEATURES.schema.names}
    features |= zip(map(".".join, names), transformer.transform(dataset.counts).T, strict=True)
    FEATURES.write_table(FEATURES.build_table(features), directory)
    rows, columns = np.nonzero(transformer.weights)
    weights = {
        "label": [names[row][0] for row in rows],
        "belief": [names[row][1] for row in rows],
        "category": [dataset.categories[column] for column in columns],
        "weight": transformer.weights[rows, columns],
    }
    BELIEF_WEIGHTS.write_table(BELIEF_WEIGHTS.build_table(weights), directory)


def read_features(dataset: Dataset, directory: Path) -> PrecomputedBeliefs:
    """Read the weights and the training split's beliefs that `write_features` stored."""
    names = [".".join(name) for name in product(dataset.label_names, BELIEFS)]
    weights = np.zeros((len(names), len(dataset.categories)))
    table = FEATURES.read_table(directory)
    with _DATASET_FORMAT.translate_errors(directory):
        for row in BELIEF_WEIGHTS.read_table(directory).to_pylist():
            belief = names.index(f"{row['label']}.{row['belief']}")
            weights[belief, dataset.categories.index(row["category"])] = row["weight"]
        row_by_key = {key: row for row, key in enumerate(_list_sample_keys(table))}
        keys = _list_sample_keys(dataset.samples)
        rows = np.array([row_by_key[key] for key in keys], int)[~dataset.is_test]
        return PrecomputedBeliefs(weights, np.array([table[name] for name in names]).T[rows])
