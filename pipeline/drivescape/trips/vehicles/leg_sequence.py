"""The legs of each vehicle in time order, joined across its logs and grouped into stops."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints, divide_or_fill
from drivescape.core.geodesy import compute_distances_m
from drivescape.core.groups import encode_values, find_run_bounds, mark_run_starts
from drivescape.matching.costs import MAX_SPEED_M_S
from drivescape.storage.tables import nan_to_null
from drivescape.trips.legs import LEG_TOTALS, mark_repositioning, pool_standing_s
from drivescape.trips.passes import compute_max_mean_speeds_kmh
from drivescape.trips.vehicles.gaps import Gaps, GapStates, classify_gaps

# The totals that include a distance that is on no leg.
UNKNOWN_ROAD_TOTALS = ("distance_m", "inferred_m", "off_road_m", "unmapped_m")


class LegSequence(NamedTuple):
    """Legs sorted by vehicle and time. Times and positions are those of a leg's stop candidate."""

    legs: pa.Table
    vehicle: Ints
    log_order: Ints  # the logs, as indices into their unsorted order
    is_log_start: Bools
    chain: Ints  # the same for consecutive logs of a vehicle that are joined
    start_s: Floats
    end_s: Floats  # includes the standing time in a gap that follows
    gap_distance_m: Floats  # to the next leg, across a joined gap
    totals: dict[str, Floats]  # `LEG_TOTALS`, including `gap_distance_m`
    reaches_next: Bools  # whether the vehicle is known to move on to the next leg
    is_driving: Bools  # whether that movement is part of a trip
    is_untimed: Bools  # whether only the odometer shows it
    is_split: Bools  # whether a trip cannot continue from the previous leg
    stop: Ints  # the index of the leg's stop, or -1

    @property
    def is_parked(self) -> Bools:
        return self.stop >= 0

    def find_stop_bounds(self) -> tuple[Ints, Ints]:
        """Return the first and the last leg of each stop."""
        parked_legs = np.flatnonzero(self.is_parked)
        first, last = find_run_bounds(mark_run_starts(self.stop[parked_legs]))
        return parked_legs[first], parked_legs[last]


def get_lonlat(legs: pa.Table, prefix: str = "") -> Floats:
    """Return the columns `lon` and `lat` of `legs`, with `prefix` in their names."""
    return np.column_stack([legs[f"{prefix}lon"], legs[f"{prefix}lat"]])


def unnest_columns(ids: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """Return the fields of the struct column `ids`, such as `trace_id` and `vehicle`, by name."""
    return dict(zip(ids.type.names, ids.flatten(), strict=True))


def build_leg_sequence(legs: pa.Table, min_stop_s: float) -> LegSequence:
    """Sort `legs`, join them across plausible gaps, and find the stops of at least `min_stop_s`."""
    legs, log_order = _sort_logs(legs)
    is_final, is_manoeuvre, is_off = (
        np.asarray(legs[name], bool) for name in ("is_final", "is_manoeuvre", "is_ignition_off")
    )
    vehicle = encode_values(legs["vehicle"])
    is_split = mark_run_starts(encode_values(legs["split_value"]))
    straight_line_m = compute_distances_m(
        get_lonlat(legs, "departure_"), np.roll(get_lonlat(legs, "arrival_"), -1, axis=0)
    )
    is_last = np.roll(mark_run_starts(vehicle, encode_values(legs["separate_id"])), -1)
    gaps = _join_logs(legs, is_final & ~is_last, straight_line_m)
    is_repositioning = mark_repositioning(get_lonlat(legs), gaps.distance_m, is_off)
    is_repositioning = is_manoeuvre | (is_repositioning & gaps.is_driven)
    # The drive between two values of the split column belongs to neither, unless it is measured.
    is_joined = gaps.is_driven & (is_repositioning | gaps.is_untimed | ~np.roll(is_split, -1))

    start_s = legs["start_s"].to_numpy()
    end_s = legs["end_s"].to_numpy() + gaps.standing_s
    stop = _assign_stops(is_repositioning, np.nan_to_num(end_s - start_s), is_off, min_stop_s)
    reaches_next = ~is_final | is_joined
    is_driving = reaches_next & ~(is_repositioning & (stop >= 0))
    gap_distance_m = (gaps.distance_m * is_joined + straight_line_m * is_manoeuvre) * is_driving
    totals = {name: legs[name].to_numpy() for name in LEG_TOTALS}
    totals |= {name: totals[name] + gap_distance_m for name in UNKNOWN_ROAD_TOTALS}
    is_log_start = np.roll(is_final, 1)
    return LegSequence(
        legs=legs,
        vehicle=vehicle,
        log_order=log_order,
        is_log_start=is_log_start,
        chain=np.cumsum(is_log_start & ~np.roll(reaches_next, 1)),
        start_s=start_s,
        end_s=end_s,
        gap_distance_m=gap_distance_m,
        totals=totals,
        reaches_next=reaches_next,
        is_driving=is_driving,
        is_untimed=gaps.is_untimed,
        is_split=is_split | gaps.is_untimed | np.roll(gaps.is_untimed, 1),
        stop=stop,
    )


def build_speed_columns(
    distance_m: Floats, duration_s: Floats, top_kmh: Floats
) -> dict[str, pa.Array]:
    """Return the mean and the top speed of trips or visits whose fixes reach `top_kmh`.

    The mean is null if the fixes deny it, as they do where a jump gives most of `distance_m`.
    """
    mean_kmh = 3.6 * divide_or_fill(distance_m, duration_s)
    max_kmh = np.minimum(compute_max_mean_speeds_kmh(np.nan_to_num(top_kmh)), 3.6 * MAX_SPEED_M_S)
    mean_kmh = np.where(mean_kmh <= max_kmh, mean_kmh, np.nan)
    return {
        "mean_speed_kmh": nan_to_null(mean_kmh),
        "top_speed_kmh": nan_to_null(np.fmax(top_kmh, mean_kmh)),
    }


def _sort_logs(legs: pa.Table) -> tuple[pa.Table, Ints]:
    """Sort the logs in `legs` by vehicle and time, and return the legs and the order of the logs.

    The logs of a trace with a `separate_id` follow the vehicle's others.
    """
    first_leg, last_leg = find_run_bounds(np.roll(np.asarray(legs["is_final"], bool), 1))
    logs = legs.select(["start_s", "separate_id", "vehicle"]).take(first_leg)
    separate_key = (encode_values(logs["separate_id"]) + 1) * np.asarray(
        logs["separate_id"].is_valid()
    )
    log_order = np.lexsort(
        (logs["start_s"].to_numpy(), separate_key, encode_values(logs["vehicle"]))
    )
    rank = np.repeat(np.argsort(log_order), last_leg - first_leg + 1)
    return legs.take(np.argsort(rank, kind="stable")).combine_chunks(), log_order


def _join_logs(legs: pa.Table, has_next_log: Bools, straight_line_m: Floats) -> GapStates:
    """Classify the gap after each of `legs`. Only those where `has_next_log` is True have one."""

    def get_next(name: str) -> Floats:
        return np.roll(legs[name].to_numpy(), -1)

    duration_s = get_next("start_s") - legs["end_s"].to_numpy()
    advance_m = get_next("odometer_m") - legs["odometer_m"].to_numpy()
    resolution_m = np.fmin(legs["resolution_m"].to_numpy(), get_next("resolution_m"))
    # A coarse odometer may advance by a whole unit in a few metres.
    is_rounding = abs(advance_m - straight_line_m) <= resolution_m
    return classify_gaps(
        Gaps(
            duration_s=np.where(has_next_log, duration_s, np.nan),
            straight_line_m=straight_line_m,
            odometer_m=np.where(is_rounding, straight_line_m, advance_m),
            resumes_at_rest=get_next("is_at_rest").astype(bool),
            needs_evidence=legs["borders_absence"].to_numpy() | get_next("borders_absence"),
        )
    )


def _assign_stops(
    is_repositioning: Bools, standing_s: Floats, is_ignition_off: Bools, min_stop_s: float
) -> Ints:
    """Return each leg's stop, or -1. With the ignition off, any standing time is a stop."""
    pooled_s = pool_standing_s(is_repositioning, standing_s)
    has_ignition_off = pool_standing_s(is_repositioning, is_ignition_off.astype(float)) > 0
    is_parked = (pooled_s >= min_stop_s) | (has_ignition_off & (pooled_s > 0))
    return np.where(is_parked, np.cumsum(~np.roll(is_repositioning, 1) & is_parked) - 1, -1)
