"""Estimating the position error per axis of a trace.

`rows` are indices into `fixes`. `samples` and `link_buffer` are temporary arrays.
"""

import math

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel
from drivescape.matching import costs
from drivescape.matching.costs import MAX_TRACE_SIGMA_M, PRIOR_SIGMA_WEIGHT, HmmParameters
from drivescape.matching.hmm.records import ZERO, Fix, FixArray
from drivescape.roads.graph import Graph
from drivescape.roads.nearby import compute_road_distance


@inline_kernel
def estimate_sigma_m(
    graph: Graph, params: HmmParameters, fixes: FixArray, rows: Ints, samples: Floats,
    link_buffer: Ints,
) -> float:  # fmt: skip
    """Return the error of `rows`, from their median distance to the nearest road.

    In a dense street network some road is always near, so the jitter is used as a lower bound.
    """
    if params.fixed_sigma_m:
        return params.fixed_sigma_m
    finite_count = ZERO
    sample_count = min(len(rows), len(samples))
    for sample in range(sample_count):
        fix = fixes[rows[sample * len(rows) // sample_count]]
        radius = costs.NOISE_RADIUS_M / fix.scale
        distance_m = fix.scale * compute_road_distance(graph, fix.x, fix.y, radius, link_buffer)
        finite_count = insert_sorted(samples, finite_count, distance_m)
    total_m = finite_count * params.sigma_per_road_distance * get_median(samples, finite_count)
    total_m += PRIOR_SIGMA_WEIGHT * params.prior_sigma_m
    sigma_m = min(total_m / (finite_count + PRIOR_SIGMA_WEIGHT), MAX_TRACE_SIGMA_M)
    return max(sigma_m, estimate_jitter_sigma_m(params, fixes, rows, samples))


@inline_kernel
def estimate_jitter_sigma_m(
    params: HmmParameters, fixes: FixArray, rows: Ints, samples: Floats
) -> float:
    """Return a lower bound on the error of `rows` from their jitter, which needs no map."""
    if params.fixed_sigma_m:
        return params.fixed_sigma_m
    finite_count = ZERO
    sample_count = min(len(rows) - 2, len(samples))
    for sample in range(sample_count):
        first = sample * (len(rows) - 2) // sample_count
        jitter_m = _compute_jitter_m(
            fixes[rows[first]], fixes[rows[first + 1]], fixes[rows[first + 2]]
        )
        jitter_m = jitter_m if jitter_m < costs.MAX_JITTER_M else math.inf
        finite_count = insert_sorted(samples, finite_count, jitter_m)
    sigma_m = 0.0
    if finite_count >= costs.MIN_JITTER_SAMPLE_COUNT:
        sigma_m = params.sigma_per_jitter * get_median(samples, finite_count)
    return max(min(sigma_m, MAX_TRACE_SIGMA_M), params.min_sigma_m)


@inline_kernel
def _compute_jitter_m(previous: Fix, fix: Fix, following: Fix) -> float:
    """Return the distance from `fix` to the linear interpolation of its neighbours.

    The result is infinite unless the neighbours are at most `MAX_JITTER_SPAN_S` apart.
    """
    span_s = following.time_s - previous.time_s
    if not 0 < span_s <= costs.MAX_JITTER_SPAN_S:
        return math.inf
    fraction = (fix.time_s - previous.time_s) / span_s
    residual_x = previous.x + fraction * (following.x - previous.x) - fix.x
    residual_y = previous.y + fraction * (following.y - previous.y) - fix.y
    return fix.scale * math.sqrt(residual_x * residual_x + residual_y * residual_y)


@inline_kernel
def insert_sorted(sorted_values: Floats, count: int, value: float) -> int:
    """Insert `value` among `count` sorted values unless it is infinite. Return the new count."""
    if value == math.inf:
        return count
    index = count
    while index > 0 and sorted_values[index - 1] > value:
        sorted_values[index] = sorted_values[index - 1]
        index -= 1
    sorted_values[index] = value
    return count + 1


@inline_kernel
def get_median(sorted_values: Floats, count: int) -> float:
    """Return the median of the first `count` of `sorted_values`, or 0 if `count` is 0."""
    return (sorted_values[(count - 1) // 2] + sorted_values[count // 2]) / 2 if count else 0.0
