"""Simulating one drive: a legal route, the vehicle's motion along it, and the GNSS error."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import concatenate_ranges
from drivescape.roads.graph import NO_BARRIER, PUBLIC, Graph, arc_to_link, is_backward

# Routing
_AREA_RADIUS_M = 1500.0  # keeps a small fleet on shared roads, however large the map
_RIGHT_ANGLE_TURN_S = 5.0
_U_TURN_COSINE = -0.85
_MIN_NETWORK_LENGTH_M = 500.0
_MAX_WAYPOINTS = 1000

# Motion
_POINT_SPACING_M = 1.0
_CORNER_SMOOTHING_M = 6.0
_SPEED_NOISE_LENGTH_M = 80.0  # its correlation length
_MIN_SPEED_M_S = 0.3
_STOP_PROBABILITY = 0.1  # at each junction
_MAX_STOP_S = 25.0
_EMERGENCY_BRAKING_M_S2 = 7.0
_EMERGENCY_BRAKING_M = 25

# GNSS error
_DRIFT_TIME_CONSTANT_S = 300.0
_WHITE_NOISE_M = 0.15


@dataclass(frozen=True)
class RouteSampler:
    """A generator of random routes on `arcs`, which form a strongly connected component."""

    arcs: Ints
    length_m: Floats  # by element of `arcs`
    turn_costs_s: csr_array  # between elements of `arcs`

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        """Select the largest strongly connected set of public arcs in the densest area."""
        arcs = graph.arcs
        is_open = ~arcs["wrong_way"] & (arcs["access"] == PUBLIC) & _mark_densest_area(graph)
        turn_counts = arcs["turn_count"].astype(np.int64)
        turns = graph.turns[concatenate_ranges(arcs["first_turn"], turn_counts)]
        from_arc = np.repeat(np.arange(len(arcs)), turn_counts)
        to_arc = turns["to_arc"]
        is_legal = is_open[from_arc] & is_open[to_arc] & ~turns["banned"]
        is_legal &= (turns["barrier"] == NO_BARRIER) & (turns["cosine"] > _U_TURN_COSINE)
        cost_s = arcs["duration_s"][to_arc] + _RIGHT_ANGLE_TURN_S * (1.001 - turns["cosine"])
        cost_matrix = coo_array(
            (cost_s[is_legal], (from_arc[is_legal], to_arc[is_legal])), (len(arcs), len(arcs))
        ).tocsr()
        _, components = connected_components(cost_matrix, connection="strong")
        selected = np.flatnonzero(components == np.bincount(components).argmax())
        if len(selected) < 2 or arcs["length_m"][selected].sum() < _MIN_NETWORK_LENGTH_M:
            raise DrivescapeError(
                "The densest area of the map has no circuit of public roads of at least "
                f"{_MIN_NETWORK_LENGTH_M:g} m to simulate drives on. Use a map of a town."
            )
        return cls(
            arcs=selected,
            length_m=arcs["length_m"][selected].astype(float),
            turn_costs_s=cost_matrix[selected][:, selected],
        )

    def sample_route(
        self, length_m: float, rng: np.random.Generator, previous_arc: int | None = None
    ) -> Ints:
        """Return the arcs of the fastest route through random waypoints, cut after `length_m`.

        The route starts at the end of `previous_arc`, or at a random arc if that is None.
        """
        path = [int(rng.integers(len(self.arcs)))]
        if previous_arc is not None:
            successors = self.turn_costs_s[[np.searchsorted(self.arcs, previous_arc)]].indices
            path = [int(successors[0])]
        for waypoint in rng.integers(len(self.arcs), size=_MAX_WAYPOINTS):
            _, predecessors = dijkstra(
                self.turn_costs_s, indices=path[-1], return_predecessors=True
            )
            reversed_leg = []
            arc = waypoint
            while arc != path[-1]:
                reversed_leg.append(arc)
                arc = predecessors[arc]
            path += reversed(reversed_leg)
            if self.length_m[path].sum() >= length_m:
                break
        return self.arcs[path[: np.searchsorted(np.cumsum(self.length_m[path]), length_m) + 1]]


def _mark_densest_area(graph: Graph) -> Bools:
    """Return whether each arc ends within `_AREA_RADIUS_M` of the densest grid cell's centroid.

    That cell is in a town, whereas the centre of the map's bounds may be in a field or the sea.
    """
    ends = graph.arcs["end_x"] + 1j * graph.arcs["end_y"]
    cell_of_arc = np.floor(ends.real / _AREA_RADIUS_M) + 1j * np.floor(ends.imag / _AREA_RADIUS_M)
    cells, arc_counts = np.unique(cell_of_arc, return_counts=True)
    centroid = ends[cell_of_arc == cells[arc_counts.argmax()]].mean()
    return np.abs(ends - centroid) <= _AREA_RADIUS_M


class DrivingStyle(NamedTuple):
    """A simulated driver's target speed and acceleration limits."""

    speed_factor: float  # times the speed limit
    acceleration_m_s2: float
    braking_m_s2: float
    cornering_m_s2: float

    @classmethod
    def from_aggression(cls, aggression: float, rng: np.random.Generator) -> DrivingStyle:
        """Interpolate from calm (`aggression` 0) to aggressive (1), with noise in each field."""
        calm = np.array([0.9, 0.7, 0.9, 1.3])
        aggressive = np.array([1.35, 1.9, 2.4, 3.0])
        return cls(*(calm + (aggressive - calm) * (aggression + rng.normal(0, 0.06, len(calm)))))


def simulate_drive(
    graph: Graph,
    route: Ints,
    *,
    limit_m_s: Floats,
    is_junction: Bools,
    is_emergency: Bools,
    style: DrivingStyle,
    rng: np.random.Generator,
) -> Floats:
    """Return the true position at each second of a drive along `route`, in the map's plane.

    The three arrays have an element for each arc of `route`. `is_junction` and `is_emergency`, an
    emergency stop, refer to the arc's end.
    """
    xy, arc_ends = _resample_route(graph, route)
    xy = gaussian_filter1d(xy, _CORNER_SMOOTHING_M / _POINT_SPACING_M, axis=0, mode="nearest")
    tangent = np.gradient(xy, axis=0) @ [1, 1j]
    spacing_m = np.maximum(np.abs(tangent), 1e-3)
    curvature = np.abs(np.gradient(np.unwrap(np.angle(tangent)))) / spacing_m

    noise = gaussian_filter1d(rng.normal(size=len(xy)), _SPEED_NOISE_LENGTH_M / _POINT_SPACING_M)
    arc_of_point = np.searchsorted(arc_ends, np.arange(len(xy)))
    target_m_s = limit_m_s[arc_of_point] * style.speed_factor * (1 + 0.06 * noise / noise.std())
    target_m_s = np.minimum(target_m_s, np.sqrt(style.cornering_m_s2 / np.maximum(curvature, 1e-6)))
    emergencies = arc_ends[is_emergency]
    stops = arc_ends[is_junction & (rng.random(len(route)) < _STOP_PROBABILITY)]
    # An ordinary stop near an emergency stop would slow the vehicle in advance, so it is dropped.
    nearby_offsets = np.arange(-2 * _EMERGENCY_BRAKING_M, _EMERGENCY_BRAKING_M)
    stops = np.r_[stops[~np.isin(stops, emergencies[:, None] + nearby_offsets)], emergencies]
    target_m_s[[0, -1, *stops]] = _MIN_SPEED_M_S

    speed_m_s = _limit_acceleration(target_m_s, spacing_m, emergencies, style)
    stop_s = np.zeros(len(xy))
    stop_s[stops] = rng.uniform(2, _MAX_STOP_S, len(stops))
    return _sample_each_second(xy, spacing_m, speed_m_s, stop_s)


def _limit_acceleration(
    target_m_s: Floats, spacing_m: Floats, emergencies: Ints, style: DrivingStyle
) -> Floats:
    """Return the highest speed at each point that respects `target_m_s` and `style`.

    Braking is harder just before the point indices `emergencies`.
    """
    braking_m_s2 = np.full(len(target_m_s), style.braking_m_s2)
    emergency_points = np.maximum(emergencies[:, None] - np.arange(_EMERGENCY_BRAKING_M), 0)
    braking_m_s2[emergency_points] = _EMERGENCY_BRAKING_M_S2
    # The squared speed changes by at most twice the acceleration per metre.
    max_gain = 2 * style.acceleration_m_s2 * np.cumsum(spacing_m)
    max_loss = 2 * np.cumsum(braking_m_s2 * spacing_m)
    squared_speed = np.minimum.accumulate(target_m_s**2 - max_gain) + max_gain
    squared_speed = np.minimum.accumulate((squared_speed + max_loss)[::-1])[::-1] - max_loss
    return np.sqrt(np.maximum(squared_speed, _MIN_SPEED_M_S**2))


def _sample_each_second(xy: Floats, spacing_m: Floats, speed_m_s: Floats, stop_s: Floats) -> Floats:
    """Return the position at each second, from the speed and the stop duration at each of `xy`."""
    duration_s = np.diff(np.cumsum(spacing_m)) / ((speed_m_s[1:] + speed_m_s[:-1]) / 2)
    departure_s = np.r_[0, np.cumsum(duration_s)] + np.cumsum(stop_s)
    time_s = np.column_stack([departure_s - stop_s, departure_s]).ravel()
    seconds = np.arange(time_s[-1])
    return np.column_stack([np.interp(seconds, time_s, np.repeat(axis, 2)) for axis in xy.T])


def simulate_gnss_errors(duration_s: int, drift_m: float, rng: np.random.Generator) -> Floats:
    """Return the x and y error at each second, for a receiver that filters its positions.

    The error is an AR(1) drift with standard deviation `drift_m`, plus a little white noise.
    """
    decay = np.exp(-1 / _DRIFT_TIME_CONSTANT_S)
    innovations = rng.normal(0, drift_m, (duration_s, 2))
    innovations[1:] *= np.sqrt(1 - decay**2)
    drift = lfilter([1], [1, -decay], innovations, axis=0)
    return drift + rng.normal(0, _WHITE_NOISE_M, (duration_s, 2))


def _resample_route(graph: Graph, route: Ints) -> tuple[Floats, Ints]:
    """Return evenly spaced points along `route`, and the index of the point where each arc ends."""
    first_vertices = graph.vertex_starts[arc_to_link(route)]
    sizes = graph.vertex_starts[arc_to_link(route) + 1] - first_vertices
    ranks = concatenate_ranges(np.zeros_like(sizes), sizes)
    is_reversed = np.repeat(is_backward(route), sizes)
    ranks = np.where(is_reversed, np.repeat(sizes, sizes) - 1 - ranks, ranks)
    vertices = graph.vertices[np.repeat(first_vertices, sizes) + ranks]
    vertex_m = np.r_[0, np.cumsum(np.hypot(np.diff(vertices["x"]), np.diff(vertices["y"])))]
    point_m = np.arange(0, vertex_m[-1], _POINT_SPACING_M)
    xy = np.column_stack([np.interp(point_m, vertex_m, vertices[axis]) for axis in "xy"])
    arc_ends = np.rint(vertex_m[np.cumsum(sizes) - 1] / _POINT_SPACING_M).astype(np.int64)
    return xy, np.minimum(arc_ends, len(point_m) - 1)
