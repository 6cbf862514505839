"""Converting OSM turn restriction relations between ways to restricted turns between links."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.roads.osm.opl import OsmRelations
from drivescape.roads.profiles import Profile
from drivescape.roads.tag_rules import GENERAL_MODES
from drivescape.roads.tag_values import MODES, TagValues, list_tag_keys, resolve_tag
from drivescape.storage.contracts.roads import RESTRICTIONS

RELATION_TYPES = tuple(list_tag_keys("restriction", (*MODES, *GENERAL_MODES)))
_TIME_KEYS = ("hour_on", "day_on", "time")
_KEY_PATTERN = f"^restriction(:|$)|^(except|type|{'|'.join(_TIME_KEYS)})$"
_SKIP_REASONS = ("conditional", "other_vehicles", "malformed", "not_on_the_map", "ambiguous")


class _DirectedLink(NamedTuple):
    """An allowed direction of a link."""

    way_id: int
    link_id: int
    tail: int
    head: int


class _LinkIndex(NamedTuple):
    """The allowed directions of the links of the member ways."""

    incoming: Mapping[tuple[int, int], list[int]]  # (way id, node id) -> link ids
    outgoing: Mapping[tuple[int, int], list[int]]
    by_way: Mapping[int, list[_DirectedLink]]


class _ViaPath(NamedTuple):
    """The path between a restriction's `from` and `to` ways. A via node has no links."""

    start_node: int
    link_ids: list[int]
    end_node: int


def build_restrictions(
    relations: OsmRelations, links: pa.Table, aliases: dict[int, int], profile: Profile
) -> tuple[pa.Table, dict[str, int]]:
    """Return the unconditional restrictions for `profile`, and the skipped count by reason."""
    rows = np.flatnonzero(relations.tags.has_value("type", RELATION_TYPES))
    classes = relations.tags.select_rows(rows).map_tag_sets(
        partial(_classify_restriction, profile=profile), _KEY_PATTERN, pa.string()
    )
    members = relations.members.filter(pc.is_in(relations.members["relation_row"], pa.array(rows)))
    # Relation row -> "<role>:<OSM type>" -> member ids.
    member_ids: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, osm_type, osm_id, role in zip(*members.to_pydict().values(), strict=True):
        member_ids[row][f"{role}:{osm_type}"].append(osm_id)
    index = _index_links(links, members["id"])

    records: list[dict[str, Any]] = []
    skipped_counts = Counter(dict.fromkeys(_SKIP_REASONS, 0))
    for row, label in zip(rows.tolist(), classes.to_pylist(), strict=True):
        result = label if label in _SKIP_REASONS else _find_turns(member_ids[row], aliases, index)
        if isinstance(result, str):
            skipped_counts[result] += 1
        else:
            relation = {"relation_id": relations.ids[row], "kind": label}
            records += [relation | turn for turn in result]
    return pa.Table.from_pylist(records, RESTRICTIONS.schema), dict(skipped_counts)


def _classify_restriction(tags: TagValues, profile: Profile) -> str:
    """Return `no`, `only`, or one of `_SKIP_REASONS`."""
    modes = (*profile.modes, *GENERAL_MODES)
    keys = list_tag_keys("restriction", modes)
    exempt_modes = {value.strip() for value in tags.get("except", "").split(";")}
    value, _, exceptions = resolve_tag(tags, keys, profile)
    has_exception = any(conditional_value != value for conditional_value, _ in exceptions)
    if has_exception or any(key in tags for key in _TIME_KEYS):
        return "conditional"
    if value in {None, "none"} or tags["type"] not in keys or exempt_modes & set(modes):
        return "other_vehicles"
    if str(value).endswith("_on_red"):
        return "conditional"
    prefix = str(value).partition("_")[0]
    return prefix if prefix in {"no", "only"} else "malformed"


def _find_turns(
    member_ids: Mapping[str, list[int]], aliases: dict[int, int], index: _LinkIndex
) -> list[dict[str, Any]] | str:
    """Return the turns that a relation's `member_ids` define, or one of `_SKIP_REASONS`."""
    via_ways = member_ids["via:w"]
    via_nodes = member_ids["via:n"]
    if not (via_ways or len(via_nodes) == 1) or not (member_ids["from:w"] and member_ids["to:w"]):
        return "malformed"
    turns = []
    for from_way, to_way in product(member_ids["from:w"], member_ids["to:w"]):
        if via_ways:
            paths = _find_via_paths(from_way, via_ways, to_way, index)
        else:
            via_node = aliases.get(via_nodes[0], via_nodes[0])
            paths = [_ViaPath(via_node, [], via_node)]
        candidates = [
            {
                "from_link": from_link,
                "via_node": path.start_node,
                "via_links": path.link_ids or None,
                "to_link": to_link,
            }
            for path in paths
            for from_link in index.incoming.get((from_way, path.start_node), [])
            for to_link in index.outgoing.get((to_way, path.end_node), [])
        ]
        # A two-way member that continues through the junction has two candidate links.
        if len(candidates) > 1:
            return "ambiguous"
        turns += candidates
    return turns or "not_on_the_map"


def _find_via_paths(
    from_way: int, via_ways: list[int], to_way: int, index: _LinkIndex
) -> list[_ViaPath]:
    """Return the paths from `from_way` to `to_way` that use all `via_ways`, in any order.

    If there are several, only those with the maximum link count are returned.
    """
    adjacency = defaultdict(list)
    for way_id in via_ways:
        for link in index.by_way.get(way_id, []):
            adjacency[link.tail].append(link)
    paths = []
    for start_node in [node for node in adjacency if (from_way, node) in index.incoming]:
        predecessors = _search_breadth_first(adjacency, start_node)
        for end_node in [node for node in predecessors if (to_way, node) in index.outgoing]:
            links = [predecessors[end_node]]
            while links[-1].tail != start_node:
                links.append(predecessors[links[-1].tail])
            if {link.way_id for link in links} == set(via_ways):
                link_ids = [link.link_id for link in reversed(links)]
                paths.append(_ViaPath(start_node, link_ids, end_node))
    max_link_count = max((len(path.link_ids) for path in paths), default=0)
    return [path for path in paths if len(path.link_ids) == max_link_count]


def _search_breadth_first(
    adjacency: Mapping[int, list[_DirectedLink]], start_node: int
) -> dict[int, _DirectedLink]:
    """Return the predecessor link of each other node that is reachable from `start_node`."""
    predecessors: dict[int, _DirectedLink] = {}
    queue = deque([start_node])
    while queue:
        for link in adjacency.get(queue.popleft(), []):
            if link.head != start_node and link.head not in predecessors:
                predecessors[link.head] = link
                queue.append(link.head)
    return predecessors


def _index_links(links: pa.Table, way_ids: pa.ChunkedArray) -> _LinkIndex:
    columns = ["link_id", "way_id", "from_node", "to_node", "forward_allowed", "backward_allowed"]
    member_links = links.select(columns).filter(pc.is_in(links["way_id"], way_ids.combine_chunks()))
    incoming = defaultdict(list)
    outgoing = defaultdict(list)
    by_way = defaultdict(list)
    rows = zip(*member_links.to_pydict().values(), strict=True)
    for link_id, way_id, from_node, to_node, forward_allowed, backward_allowed in rows:
        directions = (forward_allowed, from_node, to_node), (backward_allowed, to_node, from_node)
        for is_allowed, tail, head in directions:
            if is_allowed:
                outgoing[way_id, tail].append(link_id)
                incoming[way_id, head].append(link_id)
                by_way[way_id].append(_DirectedLink(way_id, link_id, tail, head))
    return _LinkIndex(incoming, outgoing, by_way)
