"""Splitting ways into links at their junctions."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.geodesy import compute_step_lengths_m
from drivescape.core.groups import (
    concatenate_ranges,
    find_sorted_indices,
    join_sorted,
    label_components,
    offsets_to_groups,
)
from drivescape.roads.tag_rules import BARRIERS
from drivescape.storage.contracts.roads import NODES
from drivescape.storage.spatial.wkb import lines_to_wkb, points_to_wkb
from drivescape.storage.tables import get_columns

# About 1 m. Editors cannot always position a node at exactly 180 degrees.
_ANTIMERIDIAN_TOLERANCE_DEG = 1e-5
# OSM's limit for a way. Projecting a point onto a link is linear in its segment count.
_MAX_LINK_SEGMENTS = 2000


@dataclass(frozen=True)
class RoadWays:
    """The ways that are roads, before they are split into links."""

    attributes: pa.Table  # by way: the link columns, with `barrier` as an index into BARRIERS
    node_offsets: Ints  # by way: offsets into `node_ids` and `lonlat`
    node_ids: Ints
    lonlat: Floats  # NaN for a node that is missing from the extract
    barrier_ids: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    barrier_levels: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    features_by_node_id: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RoadNetwork:
    """The nodes and links, with the polyline points that locate OSM nodes on links."""

    nodes: pa.Table
    links: dict[str, Any]  # the link columns, except the speed limits
    way_rows: Ints  # by link: its row in `RoadWays.attributes`
    midpoints: Floats  # by link: lon/lat
    aliases: dict[int, int]  # id of a merged node -> id of the node that replaces it
    quality: dict[str, Any]
    point_ids: Ints  # by point: its OSM node id
    cumulative_m: Floats  # by point: the cumulative distance over all roads
    first_points: Ints  # by link
    last_points: Ints  # by link

    def locate_nodes(self, node_ids: Ints) -> tuple[Ints, Ints, Floats]:
        """Return the index into `node_ids`, link and offset of each occurrence on a link."""
        node_ids = _resolve_aliases(node_ids.tolist(), self.aliases)
        points = np.flatnonzero(pc.is_in(self.point_ids, pa.array(node_ids)))
        points = points[np.argsort(self.point_ids[points], kind="stable")]
        rows, matches = join_sorted(self.point_ids[points], node_ids)
        points = points[matches]
        # An interior point of a way may end one link and start the next.
        first_links = np.searchsorted(self.last_points, points)
        link_counts = np.searchsorted(self.first_points, points, "right") - first_links
        points = np.repeat(points, link_counts)
        links = concatenate_ranges(first_links, link_counts)
        offset_m = self.cumulative_m[points] - self.cumulative_m[self.first_points[links]]
        is_link_end = points == self.last_points[links]
        offset_m = np.where(is_link_end, self.links["length_m"][links], offset_m)
        return np.repeat(rows, link_counts), links, offset_m


class _WayPoints(NamedTuple):
    """The valid points of all ways. A run is an unbroken polyline of two or more points."""

    node_ids: Ints  # after merging coincident nodes
    lonlat: Floats
    way_rows: Ints
    barrier_levels: Ints
    is_run_end: Bools
    aliases: dict[int, int]
    boundary_node_ids: Ints  # the nodes next to a node that is missing from the extract
    duplicate_count: int


class _LinkRanges(NamedTuple):
    """The division of `_WayPoints` into links."""

    first_points: Ints  # by link
    last_points: Ints  # by link
    is_junction: Bools  # by point
    step_lengths_m: Floats  # from each point to the next; 0 between runs
    length_m: Floats  # by link


def build_network(ways: RoadWays) -> RoadNetwork:
    """Split `ways` into links and nodes.

    Ways connect only at common nodes. A way is split at a missing node, and the gap is not bridged.
    """
    points = _select_points(ways)
    ranges = _split_into_links(points)
    nodes = _build_node_table(ways, points, ranges)
    is_missing = np.isnan(ways.lonlat[:, 0])
    missing_counts = np.bincount(
        offsets_to_groups(ways.node_offsets)[is_missing], minlength=len(ways.attributes)
    )
    links = _build_link_columns(ways, points, ranges, nodes, is_clipped=missing_counts > 0)
    cumulative_m = np.r_[0, np.cumsum(ranges.step_lengths_m)]
    return RoadNetwork(
        nodes=nodes,
        links=links,
        way_rows=points.way_rows[ranges.first_points],
        midpoints=_compute_midpoints(points.lonlat, ranges, cumulative_m),
        aliases=points.aliases,
        quality=_compute_quality(points, nodes, links, missing_counts),
        point_ids=points.node_ids,
        cumulative_m=cumulative_m,
        first_points=ranges.first_points,
        last_points=ranges.last_points,
    )


def _select_points(ways: RoadWays) -> _WayPoints:
    """Merge coincident nodes, and drop missing, duplicate and isolated points."""
    way_rows = offsets_to_groups(ways.node_offsets)
    has_position = ~np.isnan(ways.lonlat[:, 0])
    is_same_way = way_rows[1:] == way_rows[:-1]
    is_segment = is_same_way & has_position[1:] & has_position[:-1]
    is_boundary = _mark_pair_members(is_same_way & ~is_segment) & has_position
    is_zero_length = is_segment & (ways.lonlat[1:] == ways.lonlat[:-1]).all(axis=1)
    node_ids, aliases = _merge_nodes(ways.node_ids, _find_coincident_pairs(ways, is_zero_length))
    is_duplicate = is_segment & (node_ids[1:] == node_ids[:-1])

    runs = np.cumsum(np.r_[True, ~is_segment]) - 1
    is_valid = has_position & ~np.r_[False, is_duplicate]
    is_valid &= np.bincount(runs, is_valid)[runs] > 1
    if not is_valid.any():
        raise DrivescapeError(
            "No road in the extract has two nodes with a position. "
            "Export it again with the nodes of its ways."
        )
    return _WayPoints(
        node_ids=node_ids[is_valid],
        lonlat=ways.lonlat[is_valid],
        way_rows=way_rows[is_valid],
        barrier_levels=_look_up_barrier_levels(ways, node_ids, aliases)[is_valid],
        is_run_end=np.diff(runs[is_valid], append=-1) != 0,
        aliases=aliases,
        boundary_node_ids=node_ids[is_boundary],
        duplicate_count=int(is_duplicate.sum()),
    )


def _split_into_links(points: _WayPoints) -> _LinkRanges:
    """Split the runs at repeated nodes, and after every `_MAX_LINK_SEGMENTS` segments."""
    is_run_end = points.is_run_end
    is_junction = is_run_end | np.roll(is_run_end, 1) | _mark_repeated_ids(points.node_ids)
    junctions = np.flatnonzero(is_junction)
    for index in np.flatnonzero(np.diff(junctions) > _MAX_LINK_SEGMENTS):
        is_junction[junctions[index] : junctions[index + 1] : _MAX_LINK_SEGMENTS] = True

    junctions = np.flatnonzero(is_junction)
    is_link_start = ~is_run_end[junctions[:-1]]
    first_points = junctions[:-1][is_link_start]
    step_lengths_m = np.where(is_run_end[:-1], 0, compute_step_lengths_m(points.lonlat))
    return _LinkRanges(
        first_points=first_points,
        last_points=junctions[1:][is_link_start],
        is_junction=is_junction,
        step_lengths_m=step_lengths_m,
        length_m=np.add.reduceat(step_lengths_m, first_points),
    )


def _build_node_table(ways: RoadWays, points: _WayPoints, ranges: _LinkRanges) -> pa.Table:
    end_points = np.r_[ranges.first_points, ranges.last_points]
    node_ids, first_indices, degrees = np.unique(
        points.node_ids[end_points], return_index=True, return_counts=True
    )
    rows = end_points[first_indices]
    return NODES.build_table(
        {
            "node_id": node_ids,
            "lon": points.lonlat[rows, 0],
            "lat": points.lonlat[rows, 1],
            "degree": degrees,
            "boundary": np.isin(node_ids, points.boundary_node_ids),
            "barrier": pa.array(BARRIERS).take(points.barrier_levels[rows]),
            "geometry": points_to_wkb(points.lonlat[rows]),
            "feature": _find_node_features(ways, node_ids, points.aliases),
        }
    )


def _build_link_columns(
    ways: RoadWays, points: _WayPoints, ranges: _LinkRanges, nodes: pa.Table, is_clipped: Bools
) -> dict[str, Any]:
    """Return the link columns. `is_clipped` marks the ways that have a missing node."""
    first_points = ranges.first_points
    length_m = ranges.length_m
    way_rows = points.way_rows[first_points]
    attributes = ways.attributes.take(way_rows)
    from_nodes = points.node_ids[first_points]
    to_nodes = points.node_ids[ranges.last_points]
    interior_barriers = np.maximum.reduceat(
        np.where(ranges.is_junction, 0, points.barrier_levels), first_points
    )
    way_fractions = length_m / np.bincount(way_rows, length_m)[way_rows]
    point_counts = ranges.last_points - first_points + 1
    return get_columns(attributes) | {
        "link_id": np.arange(len(first_points)),
        "from_node": from_nodes,
        "to_node": to_nodes,
        "length_m": length_m,
        "crossing_s": pc.multiply(
            attributes["crossing_s"], pa.array(way_fractions, mask=is_clipped[way_rows])
        ),
        "barrier": pa.array(BARRIERS).take(np.maximum(interior_barriers, attributes["barrier"])),
        "component": _rank_components(nodes["node_id"].to_numpy(), from_nodes, to_nodes, length_m),
        "geometry": lines_to_wkb(points.lonlat, point_counts, first_points),
    }


def _compute_quality(
    points: _WayPoints, nodes: pa.Table, links: dict[str, Any], missing_counts: Ints
) -> dict[str, Any]:
    """Return the `roads` section of `quality.json`. `missing_counts` is missing nodes by way."""
    is_clipped = missing_counts > 0
    has_link = np.bincount(points.way_rows, minlength=len(missing_counts)) > 0
    return {
        "ways": int(has_link.sum()),
        "links": len(links["link_id"]),
        "nodes": len(nodes),
        "length_km": round(float(links["length_m"].sum()) / 1000, 3),
        "components": int(links["component"].max()) + 1,
        "ways_cut_at_missing_nodes": int((has_link & is_clipped).sum()),
        "dropped": {
            "ways_outside_extract": int((~has_link & is_clipped).sum()),
            "ways_without_length": int((~has_link & ~is_clipped).sum()),
            "missing_node_references": int(missing_counts.sum()),
            "repeated_points": points.duplicate_count,
        },
    }


def _compute_midpoints(lonlat: Floats, ranges: _LinkRanges, cumulative_m: Floats) -> Floats:
    """Return the lon/lat at half of each link's length."""
    start_m = cumulative_m[ranges.first_points]
    next_points = np.clip(
        np.searchsorted(cumulative_m, start_m + ranges.length_m / 2),
        ranges.first_points + 1,
        ranges.last_points,
    )
    overshoot_m = cumulative_m[next_points] - start_m - ranges.length_m / 2
    fractions = overshoot_m / np.maximum(ranges.step_lengths_m[next_points - 1], 1e-9)
    backward_steps_deg = (lonlat[next_points - 1] - lonlat[next_points] + 180) % 360 - 180
    return lonlat[next_points] + fractions[:, None] * backward_steps_deg


def _mark_pair_members(is_pair: Bools) -> Bools:
    """Return a mask that is true at `i` and `i + 1` wherever `is_pair[i]` is true."""
    return np.r_[is_pair, False] | np.r_[False, is_pair]


def _mark_repeated_ids(ids: Ints) -> Bools:
    order = np.argsort(ids)
    is_repeated = np.empty(len(ids), bool)
    is_repeated[order] = _mark_pair_members(np.diff(ids[order]) == 0)
    return is_repeated


def _find_coincident_pairs(ways: RoadWays, is_zero_length: Bools) -> Ints:
    """Return the pairs of point indices to merge, with shape (2, pair count).

    Consecutive nodes at the same position are merged, so that no link has zero length. So are
    nodes on opposite sides of the antimeridian, which an OSM way cannot cross.
    """
    tails = np.flatnonzero(is_zero_length)
    edge_points = np.flatnonzero(np.abs(ways.lonlat[:, 0]) >= 180 - _ANTIMERIDIAN_TOLERANCE_DEG)
    edge_points = edge_points[np.argsort(ways.lonlat[edge_points, 1], kind="stable")]
    lon, lat = ways.lonlat[edge_points].T
    is_pair = (np.diff(lat) <= _ANTIMERIDIAN_TOLERANCE_DEG) & (lon[1:] * lon[:-1] < 0)
    return np.c_[[tails, tails + 1], [edge_points[:-1][is_pair], edge_points[1:][is_pair]]]


def _merge_nodes(node_ids: Ints, pairs: Ints) -> tuple[Ints, dict[int, int]]:
    """Return `node_ids` with each connected set of `pairs` under one id, and the id mapping."""
    old_ids, codes = np.unique(node_ids[pairs], return_inverse=True)
    groups = label_components(len(old_ids), *codes.reshape(2, -1))
    new_ids = old_ids[np.unique(groups, return_index=True)[1]][groups]
    rows = find_sorted_indices(old_ids, node_ids)
    merged_ids = node_ids.copy()
    merged_ids[rows >= 0] = new_ids[rows[rows >= 0]]
    return merged_ids, dict(zip(old_ids.tolist(), new_ids.tolist(), strict=True))


def _resolve_aliases(node_ids: list[int], aliases: dict[int, int]) -> Ints:
    return np.array([aliases.get(node_id, node_id) for node_id in node_ids], np.int64)


def _look_up_barrier_levels(ways: RoadWays, node_ids: Ints, aliases: dict[int, int]) -> Ints:
    """Return the barrier level of each of `node_ids`. Merged nodes have their maximum level."""
    barrier_ids = _resolve_aliases(ways.barrier_ids.tolist(), aliases)
    order = np.lexsort((-ways.barrier_levels, barrier_ids))
    return np.r_[ways.barrier_levels[order], 0][find_sorted_indices(barrier_ids[order], node_ids)]


def _find_node_features(ways: RoadWays, node_ids: Ints, aliases: dict[int, int]) -> pa.Array:
    """Return the `feature` column for `node_ids`. A node inherits that of a node merged into it."""
    feature_ids = pa.array(_resolve_aliases(list(ways.features_by_node_id), aliases))
    features = pa.array(ways.features_by_node_id.values(), pa.string())
    return features.take(pc.index_in(node_ids, feature_ids))


def _rank_components(node_ids: Ints, from_nodes: Ints, to_nodes: Ints, length_m: Floats) -> Ints:
    """Return each link's connected component, numbered in descending order of total length."""
    tails = np.searchsorted(node_ids, from_nodes)
    heads = np.searchsorted(node_ids, to_nodes)
    components = label_components(len(node_ids), tails, heads)[tails]
    return np.argsort(np.argsort(-np.bincount(components, length_m), kind="stable"))[components]
