"""Simulated drives with known routes, and the route mismatch of a match against them."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats, Ints
from drivescape.roads.graph import Graph, link_to_arc
from drivescape.roads.road_map import RoadMap
from drivescape.simulation.drives import (
    DrivingStyle,
    RouteSampler,
    simulate_drive,
    simulate_gnss_errors,
)
from drivescape.storage.contracts.traces import TRACES

_DRIFT_FRACTION = 0.5  # of the error variance
_START_TIME_S = 1.7e9


class KnownDrives(NamedTuple):
    """Simulated traces and their true routes. A trace's id is the index of its route."""

    traces: pa.Table
    routes: list[Ints]  # the arcs of each drive
    arc_length_m: Floats  # by arc of the map

    @classmethod
    def simulate_drives(
        cls,
        roads: RoadMap,
        drive_count: int,
        interval_s: int,
        noise_m: float,
        seed: int,
        length_m: float = 3000.0,
    ) -> Self:
        """Simulate drives of `length_m`, with a fix every `interval_s` and `noise_m` per axis."""
        rng = np.random.default_rng(seed)
        sampler = RouteSampler.from_graph(roads.graph)
        routes = []
        times_s = []
        positions = []
        for _ in range(drive_count):
            routes.append(sampler.sample_route(length_m, rng))
            xy = _simulate_noisy_positions(roads.graph, routes[-1], noise_m, rng)
            # The last fix is always kept, or no matcher could recover the end of the route.
            times_s.append(np.union1d(np.arange(0, len(xy), interval_s), len(xy) - 1))
            positions.append(xy[times_s[-1]])
        lon, lat = roads.projection.to_lonlat(np.concatenate(positions)).T
        columns = {
            "trace_id": pa.array(np.repeat(np.arange(drive_count), list(map(len, times_s)))),
            "row": np.arange(len(lon)),
            "time": ((_START_TIME_S + np.concatenate(times_s)) * 1e6).astype(np.int64),
            "lat": lat,
            "lon": lon,
        }
        return cls(TRACES.build_table(columns), routes, roads.graph.arcs["length_m"].astype(float))

    def compute_mismatch(self, traversals: pa.Table) -> float:
        """Return the missing plus added length over the true length (Newson and Krumm, 2009)."""
        arc_count = len(self.arc_length_m)
        true_arcs = np.concatenate(self.routes)
        true_traces = np.repeat(np.arange(len(self.routes)), [len(route) for route in self.routes])
        matched_traces = pc.cast(traversals["trace_id"], pa.int64()).to_numpy()
        matched_arcs = link_to_arc(
            traversals["link_id"].to_numpy(), ~np.asarray(traversals["forward"], bool)
        )
        keys = np.r_[true_traces * arc_count + true_arcs, matched_traces * arc_count + matched_arcs]
        true_m = self.arc_length_m[true_arcs]
        signed_m = np.r_[true_m, -traversals["length_m"].to_numpy()]
        differences_m = np.bincount(np.unique(keys, return_inverse=True)[1], signed_m)
        return np.abs(differences_m).sum() / true_m.sum()


def _simulate_noisy_positions(
    graph: Graph, route: Ints, noise_m: float, rng: np.random.Generator
) -> Floats:
    """Return a measured position for each second of a drive along `route` in a random style."""
    arcs = graph.arcs[route]
    xy = simulate_drive(
        graph,
        route,
        limit_m_s=arcs["length_m"] / arcs["duration_s"],
        is_junction=arcs["turn_count"] > 2,
        is_emergency=np.zeros(len(route), bool),
        style=DrivingStyle.from_aggression(rng.random(), rng),
        rng=rng,
    )
    xy += simulate_gnss_errors(len(xy), noise_m * _DRIFT_FRACTION**0.5, rng)
    xy += rng.normal(0, noise_m * (1 - _DRIFT_FRACTION) ** 0.5, xy.shape)
    return xy
