"""Matching label files to the maps of several regions, and reporting the unmatched rows."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools
from drivescape.matching.settings import MatchSettings
from drivescape.roads.road_map import RoadMap
from drivescape.zones.labels import Labels
from drivescape.zones.training.conflicts import check_label_conflicts
from drivescape.zones.training.samples import match_samples

_MAX_LISTED_IDS = 3

_log = logging.getLogger(__name__)


class MatchedRows(NamedTuple):
    """A mask of one file's rows, and the SAMPLES and SAMPLE_LINKS tables of those rows."""

    mask: Bools
    samples: pa.Table
    links: pa.Table


class RegionMatch(NamedTuple):
    """The rows that a region's map is the first to match, for each file that was tried on it."""

    region: str
    roads: RoadMap
    files: dict[Path, MatchedRows]


class LabelMatches(NamedTuple):
    """The matches by region, and two row masks for each file."""

    regions: list[RegionMatch]
    is_matched: dict[Path, Bools]
    is_covered: dict[Path, Bools]  # some map has a road near the row, even if it does not match


def match_label_files(
    maps: Mapping[str, Path],
    files: Mapping[Path, Labels],
    file_regions: Mapping[Path, str],
    settings: MatchSettings,
) -> LabelMatches:
    """Match each file to the map of its entry in `file_regions`, or to all `maps` without one."""
    is_matched = {path: np.zeros(len(labels.lines), bool) for path, labels in files.items()}
    is_covered = {path: mask.copy() for path, mask in is_matched.items()}
    regions = []
    for region, map_path in maps.items():
        paths = [path for path in files if file_regions.get(path, region) == region]
        if not paths:
            continue
        roads = RoadMap.load(map_path)
        tables = {path: match_samples(files[path], roads, settings) for path in paths}
        check_label_conflicts([(files[path], links) for path, (_, links) in tables.items()])
        matched_rows = {}
        for path, (samples, links) in tables.items():
            mask = ~is_matched[path] & np.asarray(pc.equal(samples["status"], "matched"))
            is_matched[path] |= mask
            is_covered[path] |= np.asarray(pc.not_equal(samples["status"], "off_map"))
            new_samples = samples.filter(mask)
            new_links = links.filter(pc.is_in(links["sample_id"], new_samples["sample_id"]))
            matched_rows[path] = MatchedRows(mask, new_samples, new_links)
        regions.append(RegionMatch(region, roads, matched_rows))
    return LabelMatches(regions, is_matched, is_covered)


def format_rows(labels: Labels, mask: Bools) -> str:
    """Return the count, the label names and the first ids of the rows in `mask`."""
    ids: Sequence[str] = np.array(labels.sample_ids)[mask].tolist()
    return (
        f"{len(ids)} of {len(mask)} road sections with the labels {', '.join(labels.values)} "
        f"({', '.join(ids[:_MAX_LISTED_IDS])}{', ...' * (len(ids) > _MAX_LISTED_IDS)})"
    )


def log_unmatched_rows(files: Mapping[Path, Labels], matches: LabelMatches) -> None:
    """Log a warning with a count for each file and each reason for excluding rows."""
    for path, labels in files.items():
        is_covered = matches.is_covered[path]
        is_matched = matches.is_matched[path]
        for mask, reason in (
            (~is_covered, "no map in use has a road near them"),
            (is_covered & ~is_matched, "the roads near them do not follow their geometry"),
        ):
            if mask.any():
                _log.warning("%s: excluded %s, as %s.", path, format_rows(labels, mask), reason)
