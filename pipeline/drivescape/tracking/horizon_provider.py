"""The provider of the electronic horizon, which all trackers on a map share."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drivescape.core.arrays import Floats, make_batch_slices
from drivescape.core.fingerprint import hash_repr
from drivescape.horizon.probable_path import Horizon, PathFinder
from drivescape.horizon.turn_model import TurnModel
from drivescape.roads.graph import link_to_arc, reverse_arc
from drivescape.roads.link_geometry import find_path_curves
from drivescape.roads.road_map import RoadMap
from drivescape.spans.borders import resolve_geofences
from drivescape.spans.geofences import Geofences, list_geofence_source_files
from drivescape.spans.index import SpanIndex
from drivescape.spans.off_road_zones import has_map_coverage
from drivescape.storage.files import compute_cache_key
from drivescape.tracking.arc_attributes import ArcAttributeLoader, ArcAttributes
from drivescape.tracking.arc_cache import ArcCache
from drivescape.tracking.state import Ahead
from drivescape.zones.model import ZoneModel
from drivescape.zones.road_zones import RoadZones

_MAX_CACHED_LINK_COUNT = 60_000
_LRU_CACHE_SIZE = 20_000
_LOAD_BATCH_SIZE = 100
_POSITION_TOLERANCE_M = 0.05

# The distance along the path, the kind and the value of an item, and a lookback in metres. The item
# has the probability of the link that is so far before it; an infinite lookback gives 0.
type _PathItem = tuple[float, str, Any, float]


class HorizonProfile(NamedTuple):
    """A path and the items on it, with distances from the start of its first arc."""

    first_arc: ArcAttributes
    horizon: Horizon
    ahead: list[Ahead]
    depends_on_time: bool  # whether a speed limit on the path is conditional


class HorizonProvider:
    """A thread-safe, bounded cache of the attributes along paths, computed on demand."""

    def __init__(
        self, roads: RoadMap, model: ZoneModel, turns: TurnModel | None, geofences: Geofences
    ) -> None:
        self.roads = roads
        self.model = model
        self.geofences = geofences
        self.path_finder = PathFinder(roads, turns)
        self._turns = turns  # `get_shared` needs this reference to stay alive
        self._zones = RoadZones.get_shared(roads, model)
        loader = ArcAttributeLoader(SpanIndex(self._zones, geofences))
        self._arc_cache = ArcCache(loader.load_attributes, 2 * _MAX_CACHED_LINK_COUNT)
        # An update looks up its arcs several times, and a hit is far cheaper than in `ArcCache`.
        self.get_arc = lru_cache(_LRU_CACHE_SIZE)(self._load_arc)
        self._get_curves = lru_cache(_LRU_CACHE_SIZE)(self._find_curves)
        self._load_lazy_data()

    @classmethod
    def get_shared(
        cls,
        roads: RoadMap,
        model: ZoneModel,
        turns: TurnModel | None,
        geofence_paths: Sequence[Path],
        geofence_radius_m: float | None,
    ) -> HorizonProvider:
        """Return the provider for these arguments from the cache of `roads`, or create it."""

        def create_provider() -> HorizonProvider:
            geofences = Geofences.from_files(roads, geofence_paths, geofence_radius_m)
            geofences.warn_if_off_map()
            return cls(roads, model, turns, geofences)

        file_keys = [compute_cache_key(file) for file in list_geofence_source_files(geofence_paths)]
        # A provider keeps a reference to its turn model, so no other table can reuse this `id`.
        turns_key = turns and (turns.weights, len(turns.counts) and id(turns.counts))
        key = cls, model.digest, hash_repr([turns_key, file_keys, geofence_radius_m])
        return roads.get_derived(key, create_provider)

    def preload_arcs(self) -> None:
        """Load the attributes of all links, if they fit into the cache."""
        if (link_count := len(self.roads.links)) <= _MAX_CACHED_LINK_COUNT:
            self.get_arc_attributes([link_to_arc(link_id) for link_id in range(link_count)])

    def get_arc_attributes(self, arcs: list[int]) -> list[ArcAttributes]:
        """Return the attributes of `arcs`. They load in batches, so no tracker is blocked long."""
        return [
            attributes
            for batch in make_batch_slices(len(arcs), _LOAD_BATCH_SIZE)
            for attributes in self._arc_cache.get_values(arcs[batch])
        ]

    def score_position(self, lon: float, lat: float) -> Floats:
        """Return the zone probabilities from the POIs near a position, ignoring the roads."""
        return self._zones.around([lon], [lat])[0]

    def is_mapped(self, lon: float, lat: float, probabilities: Floats) -> bool:
        """Return whether the map covers an off-road position that has these `probabilities`."""
        return bool(has_map_coverage(self._zones, np.array([[lon, lat]]), probabilities[None])[0])

    def build_profile(
        self,
        horizon: Horizon,
        prefetch_m: float,
        time_s: float,
        current_geofences: frozenset[str] = frozenset(),
    ) -> HorizonProfile:
        """Return the items on `horizon` at `time_s`, for a vehicle in `current_geofences`.

        A load has a high fixed cost, so a cache miss also loads `prefetch_m` beyond the horizon.
        """

        def find_prefetch_arcs() -> list[int]:
            last_link = horizon.path[-1]
            extension = self.path_finder.find_probable_path(
                last_link.link_id, last_link.forward, prefetch_m
            )
            return [link_to_arc(link.link_id) for link in extension.path]

        arcs = tuple(link_to_arc(link.link_id, not link.forward) for link in horizon.path)
        path = self._arc_cache.get_values(arcs, find_prefetch_arcs)
        starts_m = [link.distance_m for link in horizon.path]
        items = [*self._iterate_path_items(path, starts_m, time_s), *self._get_curves(arcs)]
        if self.geofences.names:
            items += _iterate_geofence_entries(path, starts_m, current_geofences)
        items.sort(key=itemgetter(0))
        probabilities = [0.0, *(link.probability for link in horizon.path)]
        ahead = [
            Ahead(kind, along_m, value, probabilities[bisect_right(starts_m, along_m - lookback_m)])
            for along_m, kind, value, lookback_m in items
        ]
        return HorizonProfile(path[0], horizon, ahead, any(arc.limit.conditional for arc in path))

    def _load_lazy_data(self) -> None:
        """Run each query once, so that no update has to load a kernel or build an index."""
        self.get_arc(0)
        lon, lat = self.roads.projection
        self.is_mapped(lon, lat, 0 * self.score_position(lon, lat))
        self.build_profile(self.path_finder.find_probable_path(0, True, 1.0), 1.0, 0.0)

    def _load_arc(self, arc: int) -> ArcAttributes:
        return self._arc_cache.get_values((arc,))[0]

    def _iterate_path_items(
        self, path: list[ArcAttributes], starts_m: list[float], time_s: float
    ) -> Iterator[_PathItem]:
        """Yield all items but curves and geofences on `path`, whose arcs start at `starts_m`."""
        previous_arc = path[0]
        current_zones = previous_arc.zones[0]
        limit = previous_arc.limit.get_limit_at(time_s)
        reported_points: set[tuple[str, int]] = set()
        for index, (arc, start_m) in enumerate(zip(path, starts_m, strict=True)):
            if arc.limit != previous_arc.limit:
                previous_limit = limit.kmh, limit.source is None
                limit = arc.limit.get_limit_at(time_s)
                if (limit.kmh, limit.source is None) != previous_limit:
                    is_unlimited = limit.kmh is None and limit.source
                    yield start_m, "speed_limit", "unlimited" if is_unlimited else limit.kmh, 0
            for kind in sorted(arc.feature_types - previous_arc.feature_types):
                yield start_m, kind, _measure_feature_m(path[index:], kind), 0
            for kind, size in arc.size_limits:
                if (kind, size) not in previous_arc.size_limits:
                    yield start_m, kind, size, 0
            for along_m, zones in zip(arc.interval_starts_m, arc.zones, strict=True):
                if zones is not current_zones:
                    for zone in sorted((zones - current_zones).intersection(self.model.labels)):
                        yield start_m + along_m, "zone", zone, 0
                    current_zones = zones
            for along_m, kind, detail in arc.road_points:
                # A point at a junction is on both adjacent arcs, and is reported only once.
                if along_m > _POSITION_TOLERANCE_M or (kind, index) not in reported_points:
                    yield start_m + along_m, kind, detail, min(along_m, _POSITION_TOLERANCE_M)
                reported_points.add(
                    (kind, index + (along_m > arc.length_m - _POSITION_TOLERANCE_M))
                )
            if arc.end_degree > 2:
                yield start_m + arc.length_m, "junction", arc.end_degree, _POSITION_TOLERANCE_M
            for kind, size in arc.blocking_size_limits:
                yield start_m + arc.length_m, kind, size, math.inf
            previous_arc = arc

    def _find_curves(self, arcs: tuple[int, ...]) -> tuple[_PathItem, ...]:
        graph = self.roads.graph
        path = np.array(arcs)
        starts_at_junction = graph.arcs["turn_count"][reverse_arc(path)] > 2
        curves = find_path_curves(graph, path, starts_at_junction)
        return tuple((along_m, "curve", radius_m, 0) for along_m, radius_m in curves)


def _iterate_geofence_entries(
    path: list[ArcAttributes], starts_m: list[float], current_geofences: frozenset[str]
) -> Iterator[_PathItem]:
    """Yield the entries into geofences on `path`, whose arcs start at `starts_m`."""
    distances_m = [
        start_m + along_m
        for arc, start_m in zip(path, starts_m, strict=True)
        for along_m in arc.interval_starts_m
    ]
    containments = [containment for arc in path for containment in arc.geofences]
    resolved = resolve_geofences(containments, current_geofences)
    for distance_m, (previous, current) in zip(distances_m[1:], pairwise(resolved), strict=True):
        for name in sorted(current - previous):
            yield distance_m, "geofence", name, 0


def _measure_feature_m(path: list[ArcAttributes], feature_type: str) -> float:
    """Return the total length of the leading arcs of `path` that have `feature_type`."""
    return sum(
        arc.length_m for arc in takewhile(lambda arc: feature_type in arc.feature_types, path)
    )
