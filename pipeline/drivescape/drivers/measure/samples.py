"""Resampling a vehicle's motion at a step that is adapted to each trace's logger."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints, Numbers, divide_or_fill, select_rows
from drivescape.core.groups import (
    concatenate_ranges,
    find_runs,
    mark_run_starts,
    round_to_fixed_point,
)
from drivescape.motion.estimate import Motion
from drivescape.motion.smoother import CONFIDENCE_SIGMAS

SAMPLES_PER_STEP = 2
DEFAULT_MIN_STEP_S = 2
MAX_AUTOMATIC_STEP_S = 20
MAX_FIX_INTERVAL_S = 300.0  # motion during a longer sampling gap is unknown
MIN_SAMPLE_COUNT = 10  # per trace, and per slot
_MAX_STOP_S = 120.0  # a longer stop ends a continuous run
_MAX_TURN_RAD = 2.6  # a larger heading change within one step means reversing


class Samples(NamedTuple):
    """Motion samples half a step apart. Each compares the step before it with the step after it.

    Where two fixes are further apart than the trace's step, the step is their interval. A sample
    covers the time that is closer to it than to any other sample.
    """

    trace: Ints
    grid_index: Ints  # row of `Motion` whose interval contains `time_s`
    first_grid_index: Ints  # the same for the start of the covered time
    last_grid_index: Ints  # the same for its end
    time_s: Floats
    start_s: Floats
    duration_s: Floats
    distance_m: Floats
    lon: Floats
    lat: Floats
    route_m: Floats
    step_s: Floats
    trace_step_s: Floats
    speed_m_s: Floats
    heading_rad: Floats  # anticlockwise from east
    forward_m_s2: Floats
    leftward_m_s2: Floats
    is_continuation: Bools  # no sampling gap or long stop separates it from the previous sample


class _GridPositions(NamedTuple):
    """Times on the grid of a `Motion`: a row index and the elapsed fraction of its interval."""

    grid_index: Ints
    fraction: Floats


class SampleTimes(NamedTuple):
    """The times that define each sample, and the time-grid arrays from which they derive."""

    run_index: Ints  # run of consecutive driven intervals
    previous_step: _GridPositions  # one step before `centre`
    centre: _GridPositions
    next_step: _GridPositions  # one step after `centre`
    start: _GridPositions  # of the time that the sample covers
    end: _GridPositions
    is_driven: Bools  # by grid interval
    driven_s: Floats  # by grid interval
    trace_step_s: Floats  # by grid interval


class _Integrals(NamedTuple):
    """Integrals over the step before each sample, the step after it, and the time it covers."""

    before: Numbers
    after: Numbers
    covered: Numbers


def sample_motion(
    motion: Motion, min_step_s: float | None, stop_m_s: float, *, uses_chords: bool = False
) -> Samples:
    """Return samples of `motion`, without stationary periods and traces that are too short.

    `uses_chords` returns the same samples with unsmoothed speeds and heading changes, on which
    models of format 1 were trained.
    """
    times = select_sample_times(motion, min_step_s)
    samples, is_moving = integrate_motion(motion, times, stop_m_s, uses_chords=uses_chords)
    return drop_short_traces(samples, is_moving, times.run_index)


def select_sample_times(motion: Motion, min_step_s: float | None) -> SampleTimes:
    """Return `SAMPLES_PER_STEP` sample times per step within each run of driven intervals."""
    is_driven = _mark_driven_intervals(motion)
    trace_step_s = np.maximum(
        np.minimum(np.rint(np.nan_to_num(motion.resolution_s)), MAX_AUTOMATIC_STEP_S),
        min_step_s or DEFAULT_MIN_STEP_S,
    )
    driven_s = motion.duration_s * is_driven
    # Below, time is measured in steps, so a step has length 1 regardless of its duration.
    interval_steps = np.where(
        is_driven, round_to_fixed_point(driven_s / np.maximum(trace_step_s, motion.unobserved_s)), 1
    )
    interval_starts = np.cumsum(interval_steps) - interval_steps
    transitions = np.diff(is_driven.astype(np.int8), prepend=0)
    run_starts = interval_starts[transitions == 1]
    run_ends = interval_starts[transitions == -1]
    sample_counts = np.maximum(
        (run_ends - run_starts - 2 + 1e-3) * SAMPLES_PER_STEP // 1 + 1, 0
    ).astype(np.int64)
    run_index = np.repeat(np.arange(len(sample_counts)), sample_counts)
    rank = concatenate_ranges(np.zeros_like(sample_counts), sample_counts)
    centre = run_starts[run_index] + 1 + rank / SAMPLES_PER_STEP
    max_position = run_ends[run_index] - 2.0**-20

    def locate_on_grid(position: Floats) -> _GridPositions:
        position = np.minimum(position, max_position)
        index = np.searchsorted(interval_starts, position, "right") - 1
        return _GridPositions(index, (position - interval_starts[index]) / interval_steps[index])

    half_spacing = 0.5 / SAMPLES_PER_STEP
    is_last = rank == sample_counts[run_index] - 1
    return SampleTimes(
        run_index=run_index,
        previous_step=locate_on_grid(centre - 1),
        centre=locate_on_grid(centre),
        next_step=locate_on_grid(centre + 1),
        start=locate_on_grid(np.where(rank == 0, run_starts[run_index], centre - half_spacing)),
        end=locate_on_grid(np.where(is_last, max_position, centre + half_spacing)),
        is_driven=is_driven,
        driven_s=driven_s,
        trace_step_s=trace_step_s,
    )


def integrate_motion(
    motion: Motion, times: SampleTimes, stop_m_s: float, *, uses_chords: bool
) -> tuple[Samples, Bools]:
    """Return a sample for each of `times`, and a mask of those at which the vehicle moves."""
    durations_s = _integrate_rate(1.0, times)
    distances_m = _integrate_rate(motion.mean_m_s, times)
    before_m_s, after_m_s = _divide_by_durations(distances_m, durations_s)
    before_rad, after_rad = _divide_by_durations(
        _integrate_rate(motion.heading_rad, times), durations_s
    )
    step_s = (durations_s.before + durations_s.after) / 2
    turn_rad = after_rad - before_rad
    grid_index = times.centre.grid_index
    min_moving_m_s = np.maximum(stop_m_s, CONFIDENCE_SIGMAS * motion.mean_sigma_m_s[grid_index])
    is_moving = np.maximum(before_m_s, after_m_s) >= min_moving_m_s
    if uses_chords:
        before_m_s, after_m_s, turn_rad = _integrate_chords(motion, times, durations_s)
    # A stationary vehicle has no heading, and reversing is not a turn.
    is_stationary = np.minimum(before_m_s, after_m_s) < min_moving_m_s
    turn_rad[is_stationary | (abs(turn_rad) > _MAX_TURN_RAD)] = 0

    route_m = _interpolate_on_grid(motion.route_m, times.centre)
    samples = Samples(
        trace=motion.trace[grid_index],
        grid_index=grid_index,
        first_grid_index=times.start.grid_index,
        last_grid_index=times.end.grid_index,
        time_s=_interpolate_on_grid(motion.time_s, times.centre),
        start_s=_interpolate_on_grid(motion.time_s, times.start),
        duration_s=durations_s.covered,
        distance_m=distances_m.covered,
        lon=_interpolate_longitude(motion.lon, times.centre),
        lat=_interpolate_on_grid(motion.lat, times.centre),
        route_m=np.where(np.isnan(route_m), motion.route_m[grid_index], route_m),
        step_s=step_s,
        trace_step_s=times.trace_step_s[grid_index],
        speed_m_s=(before_m_s + after_m_s) / 2,
        heading_rad=(before_rad + after_rad) / 2,
        forward_m_s2=divide_or_fill(after_m_s - before_m_s, step_s, 0),
        leftward_m_s2=divide_or_fill(turn_rad * np.sqrt(before_m_s * after_m_s), step_s, 0),
        is_continuation=~mark_run_starts(times.run_index),
    )
    return samples, is_moving


def drop_short_traces(samples: Samples, is_moving: Bools, run_index: Ints) -> Samples:
    """Return the moving `samples` of the traces that have at least `MIN_SAMPLE_COUNT` of them."""
    rows = np.flatnonzero(is_moving)
    rows = rows[find_runs(mark_run_starts(samples.trace[rows])).size >= MIN_SAMPLE_COUNT]
    samples = select_rows(samples, rows)
    stopped_s = samples.start_s - np.roll(samples.start_s + samples.duration_s, 1)
    return samples._replace(
        is_continuation=~mark_run_starts(run_index[rows]) & (stopped_s <= _MAX_STOP_S)
    )


def _mark_driven_intervals(motion: Motion) -> Bools:
    """Return a mask of the grid intervals whose motion is known, including stationary ones."""
    is_known = np.isfinite(motion.resolution_s + motion.lon)
    return motion.is_measured & is_known & (motion.unobserved_s <= MAX_FIX_INTERVAL_S)


def _integrate_rate(rate: Numbers | float, times: SampleTimes) -> _Integrals:
    """Integrate `rate`, which is constant within each grid interval, over time."""
    increments = round_to_fixed_point(np.where(times.is_driven, rate * times.driven_s, 0))
    cumulative = np.cumsum(increments) - increments

    def integrate_between(start: _GridPositions, end: _GridPositions) -> Numbers:
        partial_intervals = (
            end.fraction * increments[end.grid_index]
            - start.fraction * increments[start.grid_index]
        )
        return cumulative[end.grid_index] - cumulative[start.grid_index] + partial_intervals

    return _Integrals(
        before=integrate_between(times.previous_step, times.centre),
        after=integrate_between(times.centre, times.next_step),
        covered=integrate_between(times.start, times.end),
    )


def _divide_by_durations(integrals: _Integrals, durations_s: _Integrals) -> tuple[Floats, Floats]:
    """Return the mean rates over the step before and the step after each sample."""
    return (
        divide_or_fill(integrals.before, durations_s.before, 0),
        divide_or_fill(integrals.after, durations_s.after, 0),
    )


def _integrate_chords(
    motion: Motion, times: SampleTimes, durations_s: _Integrals
) -> tuple[Floats, Floats, Floats]:
    """Return the unsmoothed speeds before and after each sample, and its heading change."""
    smoothed_m_s = motion.mean_m_s * np.exp(1j * motion.heading_rad)
    velocity_m_s = np.where(np.isnan(motion.chord_m_s), smoothed_m_s, motion.chord_m_s)
    before_m, after_m, _ = _integrate_rate(velocity_m_s, times)
    return (
        divide_or_fill(abs(before_m), durations_s.before, 0),
        divide_or_fill(abs(after_m), durations_s.after, 0),
        np.angle(after_m * before_m.conj()),
    )


def _interpolate_on_grid(values: Floats, positions: _GridPositions) -> Floats:
    index, fraction = positions
    return values[index] + fraction * (values[index + 1] - values[index])


def _interpolate_longitude(lon: Floats, positions: _GridPositions) -> Floats:
    """Interpolate `lon` linearly, with wrap-around at the antimeridian."""
    index, fraction = positions
    east_deg = (lon[index + 1] - lon[index] + 180) % 360 - 180
    return (lon[index] + fraction * east_deg + 180) % 360 - 180
