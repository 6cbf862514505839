"""The zone model's input features for labelled road sections, as arrays and as tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import concatenate_ranges, offsets_to_groups, sizes_to_offsets
from drivescape.roads.graph import Graph
from drivescape.roads.road_map import RoadMap
from drivescape.storage.contracts.zone_features import (
    ENCOUNTERS,
    PAIR_FEATURES,
    POI_FEATURES,
    SURROUNDINGS,
    WINDOW_FEATURES,
)
from drivescape.storage.tables import get_columns
from drivescape.zones.features.extraction import extract_features
from drivescape.zones.features.poi_index import PoiIndex, build_poi_index
from drivescape.zones.features.scoring import (
    Coefficients,
    WindowFeatures,
    WindowScores,
    score_windows,
)
from drivescape.zones.features.windows import Windows, build_section_windows
lazy from drivescape.zones.model import ZoneModel


@dataclass(frozen=True)
class Examples:
    """Model inputs with one window for each example. Indexing selects examples, as in a matrix.

    `subtypes` and `poi_features` have a row for each POI-window pair, so `features.poi_indices`
    is always the range of the pairs.
    """

    regions: NDArray[np.str_]
    subtype_names: list[str]
    subtypes: Ints
    poi_features: Floats
    features: WindowFeatures

    @classmethod
    def from_tables(cls, window_table: pa.Table, pair_table: pa.Table, pair_windows: Ints) -> Self:
        """Build examples from a SURROUNDINGS and an ENCOUNTERS table.

        `pair_windows` has the row of `window_table` for each row of `pair_table`.
        """
        pair_table = pair_table.take(np.argsort(pair_windows, kind="stable"))
        names = sorted(pc.unique(pair_table["kind"]).to_pylist())
        return cls(
            regions=np.array(window_table["region"].to_pylist(), str),
            subtype_names=names,
            subtypes=pc.index_in(pair_table["kind"], pa.array(names, pa.string())).to_numpy(),
            poi_features=_stack_columns(pair_table, POI_FEATURES),
            features=_make_window_features(
                by_window=_stack_columns(window_table, WINDOW_FEATURES),
                pair_counts=np.bincount(pair_windows, minlength=len(window_table)),
                by_pair=_stack_columns(pair_table, PAIR_FEATURES),
            ),
        )

    @classmethod
    def from_windows(cls, region: str, graph: Graph, index: PoiIndex, windows: Windows) -> Self:
        """Extract an example from each of `windows`, on the map with this `graph` and `index`."""
        features = extract_features(graph, index.arrays, windows)
        return cls(
            regions=np.full(len(features.by_window), region),
            subtype_names=index.subtype_names,
            subtypes=index.subtypes[features.poi_indices],
            poi_features=index.features[features.poi_indices],
            features=features._replace(poi_indices=np.arange(len(features.poi_indices))),
        )

    @classmethod
    def from_batches(cls, batches: Sequence[Self]) -> Self:
        """Concatenate `batches`, with the union of their subtypes."""
        names = sorted({name for batch in batches for name in batch.subtype_names})
        features = [batch.features for batch in batches]
        return cls(
            regions=np.concatenate([batch.regions for batch in batches]),
            subtype_names=names,
            subtypes=np.concatenate([batch.reindex_subtypes(names).subtypes for batch in batches]),
            poi_features=np.concatenate([batch.poi_features for batch in batches]),
            features=_make_window_features(
                by_window=np.concatenate([batch.by_window for batch in features]),
                pair_counts=np.concatenate([np.diff(batch.offsets) for batch in features]),
                by_pair=np.concatenate([batch.by_pair for batch in features]),
            ),
        )

    def __len__(self) -> int:
        return len(self.features.by_window)

    def __getitem__(self, selection: Ints | Bools) -> Self:
        rows = np.arange(len(self))[selection]
        pair_counts = np.diff(self.features.offsets)[rows]
        pairs = concatenate_ranges(self.features.offsets[rows], pair_counts)
        return replace(
            self,
            regions=self.regions[rows],
            subtypes=self.subtypes[pairs],
            poi_features=self.poi_features[pairs],
            features=_make_window_features(
                self.features.by_window[rows], pair_counts, self.features.by_pair[pairs]
            ),
        )

    @property
    def pair_examples(self) -> Ints:
        """The example index of each POI-window pair."""
        return offsets_to_groups(self.features.offsets)

    def reindex_subtypes(self, names: list[str]) -> Self:
        """Return a copy whose `subtypes` index `names`, a sorted superset of `subtype_names`."""
        codes = np.searchsorted(np.array(names, str), np.array(self.subtype_names, str))
        return replace(self, subtype_names=names, subtypes=codes[self.subtypes])

    def compute_scores(self, coefficients: Coefficients) -> WindowScores:
        """Score each example. `coefficients` must have a weight for each of `subtype_names`."""
        strengths = coefficients.compute_strengths(self.subtypes, self.poi_features)
        return score_windows(self.features, strengths, coefficients.gate, coefficients.odds)

    def compute_probabilities(self, model: ZoneModel) -> Floats:
        """Return the probability of each example for each label of `model`."""
        ensemble = model.build_ensemble(self.subtype_names)
        return ensemble.compute_probabilities(self.compute_scores(ensemble.coefficients).log_odds)


def _make_window_features(by_window: Floats, pair_counts: Ints, by_pair: Floats) -> WindowFeatures:
    """Return features in which each pair refers to a separate POI row."""
    offsets = sizes_to_offsets(pair_counts)
    return WindowFeatures(by_window, offsets, np.arange(len(by_pair)), by_pair)


def _stack_columns(table: pa.Table, names: Iterable[str]) -> Floats:
    return np.column_stack([table[name].to_numpy() for name in names])


def extract_section_features(
    samples: pa.Table, sample_links: pa.Table, roads: RoadMap
) -> tuple[pa.Table, pa.Table]:
    """Return the SURROUNDINGS and ENCOUNTERS tables of each matched section's middle window."""
    samples = samples.filter(pc.field("status") == "matched")
    if not len(samples):
        return SURROUNDINGS.build_empty_table(), ENCOUNTERS.build_empty_table()
    index = build_poi_index(roads)
    windows = build_section_windows(samples, sample_links, roads).select_middle_windows()
    features = extract_features(roads.graph, index.arrays, windows)
    poi_rows = features.poi_indices
    pois = roads.pois.select(["osm_type", "osm_id", "category"]).take(poi_rows)
    pair_columns = {
        "sample_id": samples["sample_id"].take(offsets_to_groups(features.offsets)),
        "kind": pa.array(index.subtype_names, pa.string()).take(index.subtypes[poi_rows]),
        **get_columns(pois),
        **dict(zip(POI_FEATURES, index.features[poi_rows].T, strict=True)),
        **dict(zip(PAIR_FEATURES, features.by_pair.T, strict=True)),
    }
    window_columns = dict(zip(WINDOW_FEATURES, features.by_window.T, strict=True))
    return (
        SURROUNDINGS.build_table({"sample_id": samples["sample_id"]} | window_columns),
        ENCOUNTERS.build_table(pair_columns),
    )
