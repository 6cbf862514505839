"""Simulating a fleet: drivers with known styles, and one junction that causes emergency stops."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.local_time import DAY_S
from drivescape.core.settings import Settings
from drivescape.roads.graph import Graph, interleave_by_arc
from drivescape.roads.road_map import RoadMap
from drivescape.simulation.drives import (
    DrivingStyle,
    RouteSampler,
    simulate_drive,
    simulate_gnss_errors,
)
from drivescape.simulation.stored_fleet import SCORES_FILE, TRUTH_FILE, check_output_directory
from drivescape.storage.contracts.traces import TRACES
from drivescape.storage.exports import export_table
from drivescape.storage.files import begin_transaction, delete_on_commit, write_json
from drivescape.storage.tables import get_columns

_MEAN_AGGRESSION_BY_STYLE = {"calm": 0.1, "average": 0.5, "aggressive": 0.9}
_FIRST_DAY_START_S = int(np.datetime64("2024-05-06T06:00", "s").astype(int))
_RISKY_PASS_QUANTILES = (0.6, 0.85)  # the range of the risky junction's pass count
_MAX_APPROACH_M = 80
_STOP_DURATION_RANGE_S = (600, 3600)
_PARKED_INTERVAL_S = 60


class FleetSettings(Settings):
    """The `simulate` section of `params.yaml`.

    Each driver has one vehicle, drives `trip_m` a day, and parks `stops` times on the way.
    """

    section = "simulate"

    drivers: int = Field(24, ge=1, le=100_000)
    days: int = Field(6, ge=1, le=366)
    trip_m: float = Field(3000.0, ge=200, le=100_000)
    stops: int = Field(1, ge=0, le=50)
    interval_s: int = Field(1, ge=1, le=600)
    drift_m: NonNegativeFloat = 2.0
    emergency_chance: float = Field(0.7, ge=0, le=1)
    scored_share: float = Field(0.75, ge=0, le=1)
    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class SimulatedFleet:
    """Simulated traces and driver scores, with the ground truth.

    `truth` has each driver's style, the position of the risky junction and the daytime stops.
    """

    traces: pa.Table
    scores: pa.Table
    truth: dict[str, Any]

    @begin_transaction()
    def save(self, directory: Path) -> None:
        """Write the fleet to `directory`, which may contain only an earlier simulated fleet."""
        check_output_directory(directory)
        TRACES.write_table(self.traces, directory)
        write_json(directory / TRUTH_FILE, self.truth)
        if len(self.scores):
            export_table(self.scores, directory / SCORES_FILE)
        elif (directory / SCORES_FILE).exists():  # it would be read with the new traces
            delete_on_commit(directory / SCORES_FILE)


class _RoadNetwork(NamedTuple):
    """The attributes of a map that determine how its arcs are driven."""

    graph: Graph
    end_node: Ints  # by arc: a row of the nodes table
    limit_m_s: Floats  # by arc
    is_junction: Bools  # by node

    @classmethod
    def from_map(cls, roads: RoadMap) -> Self:
        """Read the attributes of `roads`. An arc without a speed limit uses its typical speed."""
        links = roads.links
        arcs = roads.graph.arcs
        end_node_ids = interleave_by_arc(links["to_node"], links["from_node"])
        limit_kmh = interleave_by_arc(
            links["speed_limit_forward_kmh"], links["speed_limit_backward_kmh"]
        )
        typical_m_s = arcs["length_m"] / np.maximum(arcs["duration_s"], 1e-6)
        return cls(
            graph=roads.graph,
            end_node=np.searchsorted(roads.nodes["node_id"], end_node_ids),
            limit_m_s=np.maximum(np.where(np.isnan(limit_kmh), typical_m_s, limit_kmh / 3.6), 3),
            is_junction=roads.nodes["degree"].to_numpy() >= 3,
        )


class _DayLog(NamedTuple):
    """One driver's fixes on one day, and the start and end time of each stop."""

    time_s: Ints
    xy: Floats
    stops_s: list[tuple[int, int]]


def simulate_fleet(roads: RoadMap, settings: FleetSettings) -> SimulatedFleet:
    """Simulate a fleet on `roads`. Scores fall with aggression, and each fix has `simulated`."""
    rng = np.random.default_rng(settings.seed)
    network = _RoadNetwork.from_map(roads)
    routes = _sample_daily_routes(roads.graph, settings, rng)
    risky_node = _select_risky_node(network, routes)

    drivers = []
    day_tables = []
    stops = []
    for driver_index in range(settings.drivers):
        driver = _sample_driver(driver_index, settings.drivers, rng)
        drivers.append(driver)
        driver_id = driver["driver_id"]
        for day in range(settings.days):
            log = _simulate_day(
                network,
                routes[driver_index * settings.days + day],
                day=day,
                aggression=driver["aggression"],
                risky_node=risky_node,
                logs_while_parked=driver_index % 2 == 1,
                settings=settings,
                rng=rng,
            )
            day_tables.append(_build_day_table(roads, log, driver_id, day))
            stops += [
                {"driver_id": driver_id, "start_s": start_s, "end_s": end_s}
                for start_s, end_s in log.stops_s
            ]

    fixes = pa.concat_tables(day_tables).combine_chunks()
    columns = get_columns(fixes)
    scores = pa.Table.from_pylist(drivers).select(["driver_id", "score"])
    junction = roads.nodes.select(["node_id", "lon", "lat"]).slice(risky_node, 1).to_pylist()[0]
    return SimulatedFleet(
        traces=TRACES.build_table(columns | {"row": np.arange(len(fixes))}),
        scores=scores[: round(settings.scored_share * settings.drivers)],
        truth={"risky_junction": junction, "drivers": drivers, "daytime_stops": stops},
    )


def _sample_daily_routes(
    graph: Graph, settings: FleetSettings, rng: np.random.Generator
) -> list[Ints]:
    """Return a route for each driver and day. A driver starts where the previous day ended."""
    sampler = RouteSampler.from_graph(graph)
    routes: list[Ints] = []
    for _ in range(settings.drivers):
        for day in range(settings.days):
            previous_arc = routes[-1][-1] if day else None
            routes.append(sampler.sample_route(settings.trip_m, rng, previous_arc))
    return routes


def _select_risky_node(network: _RoadNetwork, routes: list[Ints]) -> int:
    """Return the moderately busy junction with the longest and fastest approaches.

    It is not the busiest junction, so that a plain count of events does not find it.
    """
    arcs = np.concatenate(routes)
    nodes = network.end_node[arcs]
    node_count = len(network.is_junction)
    pass_counts = np.bincount(nodes, minlength=node_count)
    approach_m = np.minimum(network.graph.arcs["length_m"][arcs], _MAX_APPROACH_M)
    approach_scores = approach_m * network.limit_m_s[arcs]
    mean_scores = np.bincount(nodes, approach_scores, node_count) / np.maximum(pass_counts, 1)
    is_candidate = pass_counts > 0
    if (is_candidate & network.is_junction).any():
        is_candidate &= network.is_junction
    min_count, max_count = np.quantile(
        pass_counts[is_candidate], _RISKY_PASS_QUANTILES, method="nearest"
    )
    is_candidate &= (pass_counts >= min_count) & (pass_counts <= max_count)
    return int(np.argmax(mean_scores * is_candidate))


def _sample_driver(index: int, driver_count: int, rng: np.random.Generator) -> dict[str, Any]:
    """Return the ground truth of driver `index`. The styles are assigned in rotation."""
    styles = list(_MEAN_AGGRESSION_BY_STYLE)
    style = styles[index % len(styles)]
    aggression = _MEAN_AGGRESSION_BY_STYLE[style] + rng.uniform(-0.1, 0.1)
    return {
        "driver_id": f"simulated-{index + 1:0{len(str(driver_count))}}",
        "style": style,
        "aggression": aggression,
        "score": round(95 - 55 * aggression + rng.normal(0, 3), 1),
    }


def _simulate_day(
    network: _RoadNetwork,
    route: Ints,
    *,
    day: int,
    aggression: float,
    risky_node: int,
    logs_while_parked: bool,
    settings: FleetSettings,
    rng: np.random.Generator,
) -> _DayLog:
    """Drive `route` in legs of equal arc counts, and park between them."""
    time_s = _FIRST_DAY_START_S + day * DAY_S + int(rng.integers(DAY_S // 2))
    style = DrivingStyle.from_aggression(aggression + rng.normal(0, 0.05), rng)
    times_s: list[Ints] = []
    positions: list[Floats] = []
    stops_s = []
    for leg in filter(len, np.array_split(route, settings.stops + 1)):
        end_nodes = network.end_node[leg]
        would_brake = rng.random(len(leg)) < settings.emergency_chance
        true_xy = simulate_drive(
            network.graph,
            leg,
            limit_m_s=network.limit_m_s[leg],
            is_junction=network.is_junction[end_nodes],
            is_emergency=(end_nodes == risky_node) & would_brake,
            style=style,
            rng=rng,
        )
        if positions:
            stop_s = int(rng.integers(*_STOP_DURATION_RANGE_S))
            stops_s.append((time_s, time_s + stop_s))
            interval_s = max(_PARKED_INTERVAL_S, settings.interval_s)
            offsets_s = np.arange(
                _PARKED_INTERVAL_S, stop_s if logs_while_parked else 0, interval_s
            )
            times_s.append(time_s + offsets_s)
            positions.append(true_xy[0] + rng.normal(0, settings.drift_m, (len(offsets_s), 2)))
            time_s += stop_s
        errors = simulate_gnss_errors(len(true_xy), settings.drift_m, rng)
        times_s.append(time_s + np.arange(0, len(true_xy), settings.interval_s))
        positions.append((true_xy + errors)[:: settings.interval_s])
        time_s += len(true_xy)
    return _DayLog(np.concatenate(times_s), np.concatenate(positions), stops_s)


def _build_day_table(roads: RoadMap, log: _DayLog, driver_id: str, day: int) -> pa.Table:
    fix_count = len(log.xy)
    lon, lat = roads.projection.to_lonlat(log.xy).round(7).T
    return pa.table(
        {
            "trace_id": pa.repeat(f"{driver_id}-day-{day + 1}", fix_count),
            "time": log.time_s * 1_000_000,
            "lat": lat,
            "lon": lon,
            "driver_id": pa.repeat(driver_id, fix_count),
            "simulated": np.ones(fix_count, bool),
        }
    )
