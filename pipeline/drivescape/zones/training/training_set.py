"""The zone model's training set: augmented labelled sections, and randomly sampled roads."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from drivescape.core.arrays import Bools, Floats, Geometries, Ints
from drivescape.core.fingerprint import hash_repr
from drivescape.core.groups import sizes_to_offsets
from drivescape.roads.link_geometry import build_link_lines
from drivescape.roads.road_map import RoadMap
from drivescape.zones.features.poi_index import PoiIndex, build_poi_index
from drivescape.zones.features.windows import (
    Windows,
    build_road_windows,
    build_section_windows,
    split_links,
)
from drivescape.zones.labels import Labels
from drivescape.zones.training.examples import Examples
from drivescape.zones.training.label_matching import MatchedRows, RegionMatch
from drivescape.zones.training.poi_dropout import apply_poi_dropout

DROPOUT_KEEP_FRACTIONS = (0.5, 0.25, 0.1)
_RANDOM_SECTIONS_PER_REGION = 300


class Augmentation(IntEnum):
    """How an example is derived from its road section."""

    NONE = 0
    SEGMENT_WINDOW = 1  # a full-length window near the midpoint, as for a map's link segment
    POI_DROPOUT = 2


class _ExampleSource(NamedTuple):
    """The inputs that give one example for each section."""

    augmentation: Augmentation
    poi_index: PoiIndex
    windows: Windows


@dataclass(frozen=True)
class ZoneTrainingSet:
    """Road sections with their labels, and one or more examples of each section."""

    examples: Examples
    augmentations: Ints  # by example
    section_indices: Ints  # by example
    ids: NDArray[np.str_]  # by section; empty for a randomly sampled section
    lines: Geometries  # by section
    labels: dict[str, Floats]  # by section; NaN where a section has no value for the label

    @classmethod
    def from_examples(
        cls, examples: Examples, labels: Mapping[str, Bools], lines: Geometries | None = None
    ) -> Self:
        """Build a training set without augmentation, in which each example is one section."""
        rows = np.arange(len(examples))
        return cls(
            examples=examples,
            augmentations=np.full(len(rows), Augmentation.NONE),
            section_indices=rows,
            ids=rows.astype(str),
            lines=np.full(len(rows), None) if lines is None else lines,
            labels={name: np.asarray(values, float) for name, values in labels.items()},
        )

    @classmethod
    def from_subsets(cls, subsets: Sequence[Self]) -> Self:
        """Concatenate `subsets`, with the union of their labels."""
        offsets = sizes_to_offsets(np.array([len(subset.ids) for subset in subsets]))
        section_indices = [
            subset.section_indices + offset
            for subset, offset in zip(subsets, offsets[:-1], strict=True)
        ]
        labels = {
            name: np.concatenate(
                [subset.labels.get(name, np.full(len(subset.ids), np.nan)) for subset in subsets]
            )
            for name in dict.fromkeys(name for subset in subsets for name in subset.labels)
        }
        return cls(
            examples=Examples.from_batches([subset.examples for subset in subsets]),
            augmentations=np.concatenate([subset.augmentations for subset in subsets]),
            section_indices=np.concatenate(section_indices),
            ids=np.concatenate([subset.ids for subset in subsets]),
            lines=np.concatenate([subset.lines for subset in subsets]),
            labels=labels,
        )

    @cached_property
    def section_examples(self) -> Examples:
        """The example without augmentation of each section."""
        return self.examples[self.augmentations == Augmentation.NONE]

    @property
    def is_random(self) -> Bools:
        """For each section, whether it was sampled at random and is not from a label file."""
        return self.ids == ""


def hash_label_column(labels: Labels, name: str, rows: Bools | slice = slice(None)) -> str:
    """Hash the label `name` with its values and the geometry in `rows`."""
    wkt = shapely.to_wkt(labels.lines[rows]).tolist()
    return hash_repr([name, wkt, labels.values[name][rows].tolist()])


def build_augmented_set(
    matches: Sequence[RegionMatch], files: Mapping[Path, Labels], dropout_labels: Collection[str]
) -> ZoneTrainingSet | None:
    """Build the training set from the matched rows of `files`, or return None if there are none.

    A region with any of `dropout_labels` also gets POI dropout and randomly sampled sections.
    """
    subsets = []
    has_labelled_rows = False
    for match in matches:
        paths = [path for path in match.files if path in files]
        if not paths:
            continue
        index = build_poi_index(match.roads)
        seed = zlib.crc32(match.region.encode())
        uses_dropout = any(name in dropout_labels for path in paths for name in files[path].values)
        dropout_indexes = [
            build_poi_index(apply_poi_dropout(match.roads, fraction, seed + number))
            for number, fraction in enumerate(DROPOUT_KEEP_FRACTIONS if uses_dropout else ())
        ]
        for path in paths:
            if match.files[path].mask.any():
                has_labelled_rows = True
                subsets.append(
                    _build_labelled_subset(
                        match, files[path], match.files[path], index, dropout_indexes
                    )
                )
        if uses_dropout:
            subsets.append(_build_random_subset(match, index, dropout_indexes, seed))
    return ZoneTrainingSet.from_subsets(subsets) if has_labelled_rows else None


def _build_labelled_subset(
    match: RegionMatch,
    labels: Labels,
    rows: MatchedRows,
    index: PoiIndex,
    dropout_indexes: Sequence[PoiIndex],
) -> ZoneTrainingSet:
    """Build the examples of the matched `rows` of one label file, with every augmentation."""
    windows = build_section_windows(rows.samples, rows.links, match.roads).select_middle_windows()
    segment_windows = _build_segment_windows(match.roads, index, windows)
    sources = [
        _ExampleSource(Augmentation.NONE, index, windows),
        _ExampleSource(Augmentation.SEGMENT_WINDOW, index, segment_windows),
        *(_ExampleSource(Augmentation.POI_DROPOUT, other, windows) for other in dropout_indexes),
    ]
    return _build_subset(
        match,
        sources,
        ids=np.array(labels.sample_ids)[rows.mask],
        lines=labels.lines[rows.mask],
        labels={name: values[rows.mask].astype(float) for name, values in labels.values.items()},
    )


def _build_random_subset(
    match: RegionMatch, index: PoiIndex, dropout_indexes: Sequence[PoiIndex], seed: int
) -> ZoneTrainingSet:
    """Build unlabelled examples of random streets.

    Labelled sections are sampled near relevant POIs. A model fitted on those alone would
    overestimate the probability for a street without such POIs.
    """
    windows = _sample_random_windows(match.roads, index, _RANDOM_SECTIONS_PER_REGION, seed)
    sources = [
        _ExampleSource(Augmentation.NONE, index, windows),
        *(_ExampleSource(Augmentation.POI_DROPOUT, other, windows) for other in dropout_indexes),
    ]
    first_points = windows.points[windows.offsets[:-1]]
    lonlat = match.roads.projection.to_lonlat(np.c_[first_points["x"], first_points["y"]])
    ids = np.full(_RANDOM_SECTIONS_PER_REGION, "")
    return _build_subset(match, sources, ids=ids, lines=shapely.points(lonlat), labels={})


def _build_subset(
    match: RegionMatch,
    sources: Sequence[_ExampleSource],
    ids: NDArray[np.str_],
    lines: Geometries,
    labels: dict[str, Floats],
) -> ZoneTrainingSet:
    """Build a training set with an example of each section from each of `sources`."""
    examples = [
        Examples.from_windows(match.region, match.roads.graph, source.poi_index, source.windows)
        for source in sources
    ]
    augmentations = np.repeat([source.augmentation for source in sources], len(ids))
    return ZoneTrainingSet(
        examples=Examples.from_batches(examples),
        augmentations=augmentations,
        section_indices=np.arange(len(augmentations)) % len(ids),
        ids=ids,
        lines=lines,
        labels=labels,
    )


def _build_segment_windows(roads: RoadMap, index: PoiIndex, windows: Windows) -> Windows:
    """Return a full-length window centred at a random point near the middle of each of `windows`.

    Users tend to centre a section on its POI, so the exact midpoint would be a biased example.
    """
    point_counts = np.diff(windows.offsets)
    fractions = np.random.default_rng(0).uniform(0.3, 0.7, len(point_counts))
    centres = windows.points[windows.offsets[:-1] + (fractions * point_counts).astype(int)]
    link_ids = centres["link"].copy()
    offset_m = shapely.line_locate_point(
        build_link_lines(roads.graph, link_ids), shapely.points(centres["x"], centres["y"])
    )
    return build_road_windows(roads.graph, index.arrays.links, link_ids, offset_m)


def _sample_random_windows(roads: RoadMap, index: PoiIndex, count: int, seed: int) -> Windows:
    """Return windows around `count` street segments, sampled in proportion to their length."""
    links = index.arrays.links
    is_street = ~(links["is_service_road"] | links["is_ferry_or_train"])
    # A map without streets is sampled on all its links.
    link_id, start_m, end_m = split_links(roads.graph, np.flatnonzero(is_street | ~is_street.any()))
    length_m = end_m - start_m
    rows = np.random.default_rng(seed).choice(len(link_id), count, p=length_m / length_m.sum())
    return build_road_windows(roads.graph, links, link_id[rows], (start_m + end_m)[rows] / 2)
