"""Application of a zone model to a map's link segments, to positions and to road sections."""

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import ArrayLike

from drivescape.core.arrays import Bools, Floats, Geometries, Ints, make_batch_slices, select_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import (
    argmin_by_group,
    concatenate_ranges,
    offsets_to_groups,
    sizes_to_offsets,
)
from drivescape.core.progress import track_progress
from drivescape.core.runtime import map_in_threads, pause_gc
from drivescape.roads.link_geometry import build_link_substrings
from drivescape.roads.road_map import MapLike, RoadMap, resolve_map
from drivescape.storage.contracts.zones import SAMPLE_ZONES, ZONES
from drivescape.zones.features.extraction import extract_features
from drivescape.zones.features.poi_index import load_poi_index
from drivescape.zones.features.scoring import NO_POI, find_top_pois, score_windows
from drivescape.zones.features.windows import (
    Windows,
    build_off_road_windows,
    build_road_windows,
    build_section_windows,
    split_links,
)
from drivescape.zones.model import ZoneModel, ZoneModelLike, resolve_zone_model
lazy from drivescape.roads.extract_edge import ExtractEdge, OptionalBools

_MAX_LISTED_POIS = 3
# A window in a city centre has hundreds of nearby POIs, so batches bound the memory use.
_WINDOWS_PER_BATCH = 1024
_LINKS_PER_TABLE = 10_000
# Beyond this distance from a cut, labels rarely differ from those of the uncut map.
_EDGE_RADIUS_M = 250.0
_SECTION_STEP_DEG = 0.001  # about 100 m, so that no part of a long section is missed
_CACHE_LOCK = threading.Lock()


class _SegmentArrays(NamedTuple):
    link_id: Ints
    start_m: Floats
    end_m: Floats
    probabilities: Floats
    is_positive: Bools


class LinkSegments(_SegmentArrays):
    """The zones of link segments, as arrays sorted by `link_id` and `start_m`.

    Parameters
    ----------
    link_id, start_m, end_m, probabilities, is_positive : numpy.ndarray
        The values of the attributes below.

    Attributes
    ----------
    link_id : numpy.ndarray
        Row of each segment's link in the map's links table.
    start_m : numpy.ndarray
        Offset along the link at which each segment starts, in metres.
    end_m : numpy.ndarray
        Offset along the link at which each segment ends, in metres.
    probabilities : numpy.ndarray
        A row for each segment and a column for each of the model's labels.
    is_positive : numpy.ndarray
        Whether each of `probabilities` is at least its label's threshold.
    near_edge : numpy.ma.MaskedArray
        Whether the extract is cut off near each segment, so that POIs may be missing. It is masked
        where that is unknown, as in an instance that `RoadZones.pieces` did not return. It is not
        an element of the tuple.
    """

    _roads: RoadMap | None = None

    @cached_property
    def near_edge(self) -> OptionalBools:
        """Whether the extract is cut off near each segment. Masked where that is unknown."""
        if self._roads is None:
            return np.ma.MaskedArray(np.zeros(len(self.link_id), bool), mask=True)
        lines = build_link_substrings(self._roads.graph, self.link_id, self.start_m, self.end_m)
        return _mark_near_edge(self._roads, lines)

    def __getstate__(self) -> dict[str, Any]:
        return {"near_edge": self.near_edge}

    def __repr__(self) -> str:
        segment_count, label_count = self.probabilities.shape
        return f"<LinkSegments segments: {segment_count:,}, labels: {label_count}>"


def _mark_near_edge(roads: RoadMap, lines: Geometries) -> OptionalBools:
    """Return whether each of the lon/lat `lines` has a vertex near the edge of the extract."""
    lonlat, line_indices = shapely.get_coordinates(lines, return_index=True)
    is_near = ExtractEdge.get_shared(roads).is_near(roads.projection.to_xy(lonlat), _EDGE_RADIUS_M)
    is_any_near, is_any_unknown = (
        np.bincount(line_indices[mask], minlength=len(lines)) > 0
        for mask in (is_near.data, np.ma.getmaskarray(is_near))
    )
    return np.ma.MaskedArray(is_any_near, is_any_unknown & ~is_any_near)


class RoadZones:
    """A zone model applied to a map.

    Each link is split into equal segments of up to 50 m, which are classified on demand. The result
    for a segment does not depend on which other segments are requested.

    Parameters
    ----------
    roads : RoadMap, str or os.PathLike
        A map with POIs, or the path of a built map or an OSM file.
    model : ZoneModel, str or os.PathLike, optional
        A zone model, or the directory of a stored one. Defaults to the pretrained model.

    Attributes
    ----------
    roads : RoadMap
        The map.
    model : ZoneModel
        The zone model.

    Raises
    ------
    DrivescapeError
        If `roads` or `model` is invalid or cannot be loaded, or the map was built without POIs.
    """

    def __init__(self, roads: MapLike, model: ZoneModelLike | None = None) -> None:
        self.model = resolve_zone_model(model)
        self.roads = resolve_map(roads)
        index = load_poi_index(self.roads)
        self._ensemble = self.model.build_ensemble(index.subtype_names)
        coefficients = self._ensemble.coefficients
        self._strengths = coefficients.compute_strengths(index.subtypes, index.features)
        self._arrays = index.select_pois(self._strengths.sum(axis=1) > 0)
        # The segments that `pieces` has classified. Rows from `_cache_size` on are unused.
        label_count = len(self.model.labels)
        self._cache = LinkSegments(
            link_id=np.empty(0, np.int64),
            start_m=np.empty(0),
            end_m=np.empty(0),
            probabilities=np.empty((0, label_count)),
            is_positive=np.empty((0, label_count), bool),
        )
        self._cache_size = 0
        self._first_cache_rows = np.zeros(len(self.roads.links), np.int32)  # by link
        self._cache_row_counts = np.zeros(len(self.roads.links), np.int32)  # by link

    def __repr__(self) -> str:
        labels = ", ".join(self.model.labels)
        return f"<RoadZones links: {len(self.roads.links):,}, labels: {labels}>"

    @classmethod
    def get_shared(cls, roads: RoadMap, model: ZoneModel) -> RoadZones:
        """Return the instance that `roads` caches for `model`, with its classified links."""
        return roads.get_derived((cls, model.digest), lambda: cls(roads, model))

    def pieces(self, link_ids: ArrayLike | None = None) -> LinkSegments:
        """Return the zones of link segments as arrays. Each link is classified once and cached.

        Parameters
        ----------
        link_ids : array_like of int, optional
            Rows of the map's links table. Duplicates are ignored. Defaults to all links.

        Returns
        -------
        LinkSegments
            The segments of those links, sorted by link and start.

        Raises
        ------
        DrivescapeError
            If `link_ids` has a value that is not a link id of the map.
        """
        links = self._resolve_link_ids(link_ids)
        with _CACHE_LOCK:
            if len(uncached_links := links[self._cache_row_counts[links] == 0]):
                self._append_to_cache(self._classify_links(uncached_links))
            rows = concatenate_ranges(self._first_cache_rows[links], self._cache_row_counts[links])
            segments = select_rows(self._cache, rows)
        segments._roads = self.roads
        return segments

    def table(self, link_ids: ArrayLike | None = None) -> pa.Table:
        """Return the zones of link segments as a table, with geometry and supporting POIs.

        Parameters
        ----------
        link_ids : array_like of int, optional
            Rows of the map's links table. Duplicates are ignored. Defaults to all links.

        Returns
        -------
        pyarrow.Table
            The table `zones`, with a row for each segment, sorted by link and start.

        Raises
        ------
        DrivescapeError
            If `link_ids` has a value that is not a link id of the map.
        """
        return pa.concat_tables(self.tables(link_ids))

    def tables(self, link_ids: ArrayLike | None = None) -> Iterator[pa.Table]:
        """Yield the result of `table` in chunks, to bound the memory use on a large map.

        Parameters
        ----------
        link_ids : array_like of int, optional
            Rows of the map's links table. Duplicates are ignored. Defaults to all links.

        Yields
        ------
        pyarrow.Table
            The rows of the table `zones` for up to 10,000 links.

        Raises
        ------
        DrivescapeError
            If `link_ids` has a value that is not a link id of the map.
        """
        links = self._resolve_link_ids(link_ids)
        batches = make_batch_slices(len(links), _LINKS_PER_TABLE)
        tables = map_in_threads(lambda rows: self._build_table(links[rows]), batches)
        yield from track_progress(tables, "Labelling roads", len(batches))

    def around(self, lon: ArrayLike, lat: ArrayLike) -> Floats:
        """Return the zone probabilities of positions from their nearby POIs, without using a road.

        Parameters
        ----------
        lon : array_like of float
            WGS84 longitudes, in degrees.
        lat : array_like of float
            WGS84 latitudes, in degrees.

        Returns
        -------
        numpy.ndarray
            A row for each position and a column for each label. A position with a NaN
            coordinate has the probability 0.
        """
        lonlat = np.column_stack([np.asarray(lon, float), np.asarray(lat, float)])
        is_finite = np.isfinite(lonlat).all(axis=1)
        xy = self.roads.projection.to_xy(lonlat[is_finite])
        batches = make_batch_slices(len(xy), _WINDOWS_PER_BATCH)
        probabilities = np.zeros((len(lonlat), len(self.model.labels)))
        probabilities[is_finite], _ = self._classify_windows(
            build_off_road_windows(xy[rows]) for rows in batches
        )
        return probabilities

    def _append_to_cache(self, segments: LinkSegments) -> None:
        first = self._cache_size
        end = first + len(segments.link_id)
        if end > len(self._cache.link_id):
            self._cache = LinkSegments._make(
                np.resize(column, (max(end, 2 * first), *column.shape[1:]))
                for column in self._cache
            )
        for cached_column, column in zip(self._cache, segments, strict=True):
            cached_column[first:end] = column
        links, offsets, counts = np.unique(segments.link_id, return_index=True, return_counts=True)
        self._cache_size = end
        self._first_cache_rows[links] = first + offsets
        self._cache_row_counts[links] = counts

    def _classify_links(self, links: Ints) -> LinkSegments:
        link_id, start_m, end_m = split_links(self.roads.graph, links)
        probabilities, _ = self._classify_windows(self._iterate_windows(link_id, start_m, end_m))
        is_positive = probabilities >= self.model.thresholds
        return LinkSegments(link_id, start_m, end_m, probabilities, is_positive)

    def _build_table(self, links: Ints) -> pa.Table:
        link_id, start_m, end_m = split_links(self.roads.graph, links)
        with pause_gc():
            lines = build_link_substrings(self.roads.graph, link_id, start_m, end_m)
            geometry = shapely.to_wkb(lines)
            near_edge = _mark_near_edge(self.roads, lines)
            del lines
        probabilities, top_pois = self._classify_windows(
            self._iterate_windows(link_id, start_m, end_m), _MAX_LISTED_POIS
        )
        columns = {"link_id": link_id, "start_m": start_m, "end_m": end_m, "geometry": geometry}
        columns["near_edge"] = near_edge
        return ZONES.build_table(columns | self._build_label_columns(probabilities, top_pois))

    def _classify_windows(
        self, batches: Iterable[Windows], poi_count: int = 0
    ) -> tuple[Floats, Ints]:
        """Return, by window and label, the probability and the rows of the top `poi_count` POIs."""
        probabilities = []
        top_pois = []
        ensemble = self._ensemble
        coefficients = ensemble.coefficients
        for windows in batches:
            features = extract_features(self.roads.graph, self._arrays, windows)
            scores = score_windows(features, self._strengths, coefficients.gate, coefficients.odds)
            probabilities.append(ensemble.compute_probabilities(scores.log_odds))
            evidence = ensemble.sum_by_label(scores.evidence)
            top_pois.append(
                find_top_pois(features.offsets, features.poi_indices, evidence, poi_count)
            )
        return np.concatenate(probabilities), np.concatenate(top_pois)

    def _build_label_columns(self, probabilities: Floats, top_pois: Ints) -> dict[str, Any]:
        """Return the boolean, `_probability` and `_pois` columns of every label."""
        is_positive = probabilities >= self.model.thresholds
        labels = list(enumerate(self.model.labels))
        return (
            {label: is_positive[:, index] for index, label in labels}
            | {f"{label}_probability": probabilities[:, index] for index, label in labels}
            | {
                f"{label}_pois": self._format_poi_names(top_pois[:, index], is_positive[:, index])
                for index, label in labels
            }
        )

    def _iterate_windows(self, link_id: Ints, start_m: Floats, end_m: Floats) -> Iterator[Windows]:
        """Yield batches of windows, one centred on each link segment."""
        centre_m = (start_m + end_m) / 2
        for rows in make_batch_slices(len(link_id), _WINDOWS_PER_BATCH):
            yield build_road_windows(
                self.roads.graph, self._arrays.links, link_id[rows], centre_m[rows]
            )

    def _format_poi_names(self, top_pois: Ints, is_positive: Bools) -> pa.Array:
        """Join each row of `top_pois` as 'name (category); ...'. A negative row is null."""
        is_listed = (top_pois != NO_POI) & is_positive[:, None]
        pois = self.roads.pois.select(["name", "category"]).take(top_pois[is_listed])
        names = pc.binary_join_element_wise(pois["name"], " (", pois["category"], ")", "")
        texts = pc.coalesce(names, pois["category"]).combine_chunks()
        offsets = sizes_to_offsets(is_listed.sum(axis=1))
        is_empty = pa.array(~is_listed.any(axis=1))
        return pc.binary_join(pa.ListArray.from_arrays(offsets, texts, mask=is_empty), "; ")

    def _resolve_link_ids(self, link_ids: ArrayLike | None) -> Ints:
        """Return `link_ids` validated, sorted and deduplicated, or all link ids for None."""
        count = len(self._arrays.links)
        links = np.arange(count) if link_ids is None else np.unique(link_ids)
        if len(links) and not (links.dtype.kind in "iu" and links[0] >= 0 and links[-1] < count):
            raise DrivescapeError(
                f"link_ids must be this map's link ids, which are integers from 0 to {count - 1}, "
                f"got {links.dtype} values from {links[0]} to {links[-1]}."
            )
        return links.astype(np.int64)


def label_sections(zones: RoadZones, samples: pa.Table, sample_links: pa.Table) -> pa.Table:
    """Return the SAMPLE_ZONES table. A long section gets the mean probability of its windows."""
    offsets, windows = build_section_windows(samples, sample_links, zones.roads)
    probabilities, top_pois = zones._classify_windows([windows], _MAX_LISTED_POIS)
    # For each label, the listed POIs are those of the window with the highest probability.
    best_windows = np.column_stack(
        [argmin_by_group(offsets_to_groups(offsets), -column) for column in probabilities.T]
    )
    section_pois = top_pois[best_windows, np.arange(best_windows.shape[1])]
    means = np.add.reduceat(probabilities, offsets[:-1]) / np.diff(offsets)[:, None]
    lines = shapely.segmentize(shapely.from_wkb(samples["geometry"].to_numpy()), _SECTION_STEP_DEG)
    return SAMPLE_ZONES.build_table(
        {name: samples[name] for name in ("sample_id", "status", "geometry")}
        | {"near_edge": _mark_near_edge(zones.roads, lines)}
        | zones._build_label_columns(means, section_pois)
    )


class ZoneTotals:
    """Totals, overall and by label: kilometres for ZONES tables, rows for SAMPLE_ZONES tables."""

    def __init__(self, labels: Iterable[str]) -> None:
        self.overall = 0.0
        self.near_edge = 0.0
        self.unknown_edge = 0.0
        self.by_label = dict.fromkeys(labels, 0.0)

    def add_table(self, table: pa.Table) -> pa.Table:
        """Add `table` to the totals, and return it unchanged."""
        amounts = np.ones(len(table))
        if "start_m" in table.column_names:
            amounts = (table["end_m"].to_numpy() - table["start_m"].to_numpy()) / 1000
        self.overall += amounts.sum()
        self.near_edge += amounts[np.asarray(table["near_edge"].fill_null(False))].sum()
        self.unknown_edge += amounts[np.asarray(table["near_edge"].is_null())].sum()
        for label in self.by_label:
            self.by_label[label] += amounts[np.asarray(table[label])].sum()
        return table
