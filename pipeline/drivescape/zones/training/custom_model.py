"""Training sets from label files, and diagnostics for the labels that a user adds."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from scipy.stats import hypergeom

from drivescape.core.arrays import Bools, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.matching.settings import MatchSettings
from drivescape.storage.files import register_inputs
from drivescape.storage.provenance import MapRecord
from drivescape.tabular.delimited import NoHeaderError
from drivescape.zones.features.columns import PAIR_COLUMNS
from drivescape.zones.labels import Labels, find_label_file, list_label_files, read_labels
from drivescape.zones.model import ZoneModel
from drivescape.zones.training.cross_validation import cross_validate_zone_model
from drivescape.zones.training.label_matching import (
    LabelMatches,
    format_rows,
    log_unmatched_rows,
    match_label_files,
)
from drivescape.zones.training.metrics import Scores, compute_label_scores
from drivescape.zones.training.priors import load_priors
from drivescape.zones.training.training_set import (
    ZoneTrainingSet,
    build_augmented_set,
    hash_label_column,
)

_ASSOCIATION_RADII_M = (30.0, 70.0)
_MIN_SUPPORT = 0.15  # the fraction of positives that a subtype must be near, to be tested
_SIGNIFICANCE_LEVEL = 0.05
_MIN_EXPLAINED_FRACTION = 0.5

_log = logging.getLogger(__name__)


class LabelFiles(NamedTuple):
    """Label files by path, the region of those that are named after one, and the maps to use.

    With `requires_coverage`, a user's row that none of `maps` covers is an error, not a warning.
    `unlisted_maps` are never fitted on: they only identify the region that such a row needs.
    """

    labels: dict[Path, Labels]
    file_regions: dict[Path, str]
    maps: Mapping[str, Path]
    requires_coverage: bool = False
    unlisted_maps: Mapping[str, Path] = {}

    @classmethod
    def from_directory(
        cls,
        directory: Path,
        maps: Mapping[str, Path],
        other_regions: Sequence[str],
        columns: Sequence[str] | None,
    ) -> LabelFiles:
        """Read the label files of `directory`, without the built-in labels of `other_regions`."""
        file_regions = {
            path: region
            for region in (*other_regions, *maps)
            if (path := find_label_file(directory, region))
        }
        listed_paths = [path for region in maps if (path := find_label_file(directory, region))]
        labels = {path: read_labels(path, columns) for path in listed_paths}
        for path in list_label_files(directory):
            if path not in labels:
                try:
                    labels[path] = read_labels(path, columns, allow_missing=True)
                except NoHeaderError as error:
                    _log.warning("Excluded 1 file that is not a label file. %s", error)
        register_inputs(*labels)
        user_labels = _drop_columns(labels, lambda path, name: _is_built_in(labels[path], name))
        labels = {
            path: labels[path] if is_listed else user_labels[path]
            for path in labels
            if (is_listed := path in listed_paths or path not in file_regions)
            or path in user_labels
        }
        return cls(labels, file_regions, maps)

    def build_training_set(
        self, base: ZoneModel | None, settings: MatchSettings
    ) -> tuple[ZoneTrainingSet | None, tuple[str, ...], list[MapRecord]]:
        """Build the training set of the label columns that `base` was not fitted on.

        Also returns the label digests for the new model, and the records of the maps used.
        """
        base_digests = base.label_digests if base else ()
        files = _drop_columns(
            self.labels,
            lambda path, name: hash_label_column(self.labels[path], name) in base_digests,
        )
        listed_regions = {
            path: name for path, name in self.file_regions.items() if name in self.maps
        }
        matches = match_label_files(self.maps, files, listed_regions, settings)
        user_files = _drop_columns(files, lambda path, name: _is_built_in(files[path], name))
        if self.requires_coverage:
            self._check_coverage(user_files, matches, settings)
        _check_labels_matched(user_files, matches)
        log_unmatched_rows(files, matches)

        def hash_covered_rows(path: Path, name: str) -> str:
            # Uncovered rows are not hashed, so that a later fit on their map uses them.
            return hash_label_column(self.labels[path], name, matches.is_covered[path])

        new_files = _drop_columns(
            files,
            lambda path, name: (
                not matches.is_matched[path].any() or hash_covered_rows(path, name) in base_digests
            ),
        )
        dropout_labels = load_priors().labels.keys() - (base.labels if base else [])
        digests = [
            hash_covered_rows(path, name) for path in new_files for name in new_files[path].values
        ]
        maps = [region.roads.record for region in matches.regions]
        training_set = build_augmented_set(matches.regions, new_files, dropout_labels)
        return training_set, (*base_digests, *digests), maps

    def _check_coverage(
        self, files: Mapping[Path, Labels], matches: LabelMatches, settings: MatchSettings
    ) -> None:
        """Raise DrivescapeError if `files` have rows outside all maps, and name their region."""
        problems = []
        for path, labels in files.items():
            if (is_uncovered := ~matches.is_covered[path]).any():
                rows = format_rows(labels, is_uncovered)
                suggestion = self._suggest_regions(path, is_uncovered, settings)
                problems.append(f"{path}: {rows} are outside {', '.join(self.maps)}. {suggestion}")
        if problems:
            remedy = "To fit without those rows, move them out of the label files given to `fit`."
            raise DrivescapeError("\n".join([*problems, remedy]))

    def _suggest_regions(self, path: Path, is_uncovered: Bools, settings: MatchSettings) -> str:
        """Return the remedy for the `is_uncovered` rows of `path`, with their region if known."""
        region = self.file_regions.get(path)
        if region in self.maps:
            return f"The file is named after {region}, so only that map is used for it. Rename it."
        regions = [region] if region else []
        for name, map_path in () if regions else self.unlisted_maps.items():
            try:
                matches = match_label_files(
                    {name: map_path}, {path: self.labels[path]}, {}, settings
                )
            except DrivescapeError:  # an unlisted map may be damaged or lack POIs
                continue
            if (matches.is_covered[path] & is_uncovered).any():
                regions.append(name)
        if regions:
            return f"Add {', '.join(regions)} to `regions` in the parameter file."
        lon, lat = shapely.get_coordinates(self.labels[path].lines[is_uncovered])[0]
        return (
            f"The first is at latitude {lat:.4f}, longitude {lon:.4f}. "
            "Add its region to `regions` in the parameter file."
        )


def _is_built_in(labels: Labels, name: str) -> bool:
    """Return whether the column `name` is an unedited column of a built-in label file."""
    return hash_label_column(labels, name) in ZoneModel.pretrained().label_digests


def _drop_columns(
    files: Mapping[Path, Labels], should_drop: Callable[[Path, str], bool]
) -> dict[Path, Labels]:
    """Return `files` without the selected label columns, and without files that then have none."""
    remaining_files = {}
    for path, labels in files.items():
        values = {
            name: labels.values[name] for name in labels.values if not should_drop(path, name)
        }
        if values:
            remaining_files[path] = replace(labels, values=values)
    return remaining_files


def _check_labels_matched(files: Mapping[Path, Labels], matches: LabelMatches) -> None:
    """Raise DrivescapeError if no row of a label is matched, or none of its positive rows."""
    for name in dict.fromkeys(name for labels in files.values() for name in labels.values):
        paths = [path for path in files if name in files[path].values]
        values = np.concatenate([files[path].values[name] for path in paths])
        is_matched = np.concatenate([matches.is_matched[path] for path in paths])
        if not is_matched[values if values.any() else slice(None)].any():
            raise DrivescapeError(
                f"{', '.join(map(str, paths))}: no {'positive ' * bool(values.any())}road section "
                f"of {name} lies on this map's roads. Use a map that covers them, or redraw them."
            )


def compute_held_out_scores(
    training_set: ZoneTrainingSet, folds: Ints, base: ZoneModel | None
) -> dict[str, Scores]:
    """Return the out-of-fold scores of each label of `training_set` that has positives."""
    predictions = cross_validate_zone_model(training_set, folds, base).predicted
    scores = {}
    for (label, truth), predicted in zip(training_set.labels.items(), predictions.T, strict=True):
        if (truth == 1).any():
            rows = ~np.isnan(truth)
            scores[label] = compute_label_scores(truth[rows, None] == 1, predicted[rows, None])[0]
    return scores


def find_associated_subtypes(training_set: ZoneTrainingSet, label: str) -> list[str]:
    """Return the POI subtypes that are over-represented near the positives of `label`.

    They are selected by a Bonferroni-corrected hypergeometric test and sorted by p-value. The list
    is empty if, together, they are near fewer than half of the positives.
    """
    rows = ~np.isnan(training_set.labels[label])
    examples = training_set.section_examples[rows]
    truth = training_set.labels[label][rows] == 1
    names = examples.subtype_names
    nearest_m = np.full((len(examples), len(names)), np.inf)
    distance_m = examples.features.by_pair[:, PAIR_COLUMNS.distance_m]
    np.minimum.at(nearest_m, (examples.pair_examples, examples.subtypes), distance_m)
    # A column for each combination of radius and subtype.
    is_near = np.hstack([nearest_m <= radius_m for radius_m in _ASSOCIATION_RADII_M])
    positive_counts = is_near[truth].sum(axis=0)
    tested = np.flatnonzero(positive_counts >= max(2, _MIN_SUPPORT * truth.sum()))
    p_values = hypergeom.sf(
        positive_counts[tested] - 1, len(truth), is_near[:, tested].sum(axis=0), truth.sum()
    )
    significant = tested[np.argsort(p_values)][
        np.sort(p_values) * len(tested) < _SIGNIFICANCE_LEVEL
    ]
    if not len(significant):
        return []
    if is_near[truth][:, significant].any(axis=1).mean() < _MIN_EXPLAINED_FRACTION:
        return []
    return list(dict.fromkeys(names[column % len(names)] for column in significant))
