"""The second pass over one partition: from fixes to slots, passes, events and risk exposure."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import mark_run_starts
from drivescape.drivers.measure.events import HarshManoeuvres, detect_harsh_manoeuvres
from drivescape.drivers.measure.fleet_index import FleetIndex, split_into_batches
from drivescape.drivers.measure.fleet_scan import SlotLayout
from drivescape.drivers.measure.passes import PassArray, build_passes, get_cells
from drivescape.drivers.measure.risk import RiskExposure
from drivescape.drivers.measure.road_context import LocatedMotion, RoadContext
from drivescape.drivers.measure.samples import Samples, sample_motion
from drivescape.drivers.measure.slots import EXPOSURES, Slots, assign_slots
from drivescape.drivers.measure.speed_profile import SpeedProfile
from drivescape.drivers.measure.speeding import (
    SpeedingEpisodes,
    SpeedingTotals,
    compute_speed_ratios,
    label_episodes,
)
from drivescape.drivers.measure.states import classify_states
from drivescape.drivers.measure.style_features import compute_harshness, compute_measures
from drivescape.drivers.settings import DriverSettings
from drivescape.motion.estimate import Motion
lazy from drivescape.trips.annotator import Annotator


@dataclass(frozen=True)
class MeasurementOptions:
    """The options that are the same for all partitions."""

    settings: DriverSettings
    layout: SlotLayout
    min_speed_stride: int  # downsamples the speed profile
    uses_chords: bool  # for a model that was trained on unsmoothed motion


class HarshEvents(NamedTuple):
    """One row per harsh event, at its peak. `slot`, `cell` and `period` are those of its pass."""

    slot: Ints
    cell: Ints
    period: Ints
    event_type: Ints
    trace: Ints
    row: Ints  # of the input
    time_s: Floats
    lon: Floats
    lat: Floats
    speed_m_s: Floats
    acceleration_m_s2: Floats
    lower_bound_m_s2: Floats
    window_s: Floats
    road_type: Ints
    link_id: Ints  # -1 if unmatched
    limit_kmh: Floats
    zones: Bools  # a column per zone


class BatchMeasurements(NamedTuple):
    """Results of one batch. Driver and trace indices are per partition, slot indices per batch."""

    measured_traces: Ints
    slots: Slots
    passes: PassArray
    events: HarshEvents
    episodes: SpeedingEpisodes
    speeding: SpeedingTotals
    risk_exposure: RiskExposure
    speeds: SpeedProfile


class PartitionMeasurements(NamedTuple):
    """Results of one partition. Driver and trace indices refer to its `fleet`."""

    fleet: FleetIndex
    travelled_m: Floats  # by trace, including sampling gaps
    batches: list[BatchMeasurements]


def measure_partition(
    traces: pa.Table, options: MeasurementOptions, annotator: Annotator | None
) -> PartitionMeasurements:
    """Measure `traces`. A driver's results do not depend on the other drivers in the partition."""
    fleet, batches = split_into_batches(traces)
    travelled_m = np.zeros(len(fleet.trace_ids))
    results = []
    stop_m_s = options.settings.thresholds.stop_m_s
    for batch, trace in batches:
        is_first = mark_run_starts(trace)
        drive = LocatedMotion.from_traces(batch, np.cumsum(is_first) - 1, annotator)
        motion = drive.motion
        motion.trace[:] = trace[is_first][motion.trace]
        is_moving = motion.is_measured & (motion.mean_m_s >= stop_m_s)
        distance_m = np.where(is_moving, motion.mean_m_s * motion.duration_s, 0)
        travelled_m += np.bincount(motion.trace, distance_m, len(travelled_m))
        samples = sample_motion(motion, options.settings.step_s, stop_m_s)
        if len(samples.trace):
            result = _measure_batch(drive, samples, fleet, options)
            result.events.row[:] = batch["row"].to_numpy()[result.events.row]
            results.append(result)
    return PartitionMeasurements(fleet, travelled_m, results)


def _measure_batch(
    drive: LocatedMotion, samples: Samples, fleet: FleetIndex, options: MeasurementOptions
) -> BatchMeasurements:
    motion = drive.motion
    thresholds = options.settings.thresholds
    context = drive.compute_road_context(samples)
    assignment = assign_slots(samples, fleet, options.layout)
    driver = fleet.driver_of_trace[samples.trace]
    period = (samples.time_s // options.layout.period_s).astype(np.int64)
    speed_ratio = compute_speed_ratios(motion, samples, context)
    episode = label_episodes(samples, context, speed_ratio, thresholds.speeding_tolerance)
    manoeuvres = detect_harsh_manoeuvres(motion, samples, thresholds)
    is_resolved = motion.is_resolved[samples.grid_index]
    is_resolved[manoeuvres.sample] = True

    state, measures = _compute_model_inputs(motion, samples, context, options)
    exposure_m = _compute_exposure_m(
        motion, samples, context, is_resolved=is_resolved, is_speeding=episode >= 0
    )
    passes, pass_index = build_passes(
        samples,
        slot=assignment.slot,
        period=period,
        road_type=np.where(is_resolved, context.road_type, -1),
        measures=measures,
        area_m=options.settings.area_m,
    )
    harsh_pass_index = pass_index[manoeuvres.sample]
    passes["is_harsh"][harsh_pass_index] = True
    roads = drive.annotator.roads if drive.annotator else None
    return BatchMeasurements(
        measured_traces=np.unique(samples.trace),
        slots=Slots.from_samples(
            samples, assignment, fleet, state=state, measures=measures, exposure_m=exposure_m
        ),
        passes=passes,
        events=_build_events(manoeuvres, passes[harsh_pass_index], motion, context),
        episodes=SpeedingEpisodes.from_samples(
            samples, context, episode=episode, slot=assignment.slot, period=period, roads=roads
        ),
        speeding=SpeedingTotals.from_samples(driver, samples, context, episode >= 0),
        risk_exposure=RiskExposure.from_samples(
            driver, samples, context, compute_harshness(samples, thresholds), speed_ratio
        ),
        speeds=SpeedProfile.from_samples(samples, context, options.min_speed_stride),
    )


def _compute_model_inputs(
    motion: Motion, samples: Samples, context: RoadContext, options: MeasurementOptions
) -> tuple[Ints, Floats]:
    """Return each sample's driving state and style measures."""
    thresholds = options.settings.thresholds
    if options.uses_chords:
        step_s = options.settings.step_s
        samples = sample_motion(motion, step_s, thresholds.stop_m_s, uses_chords=True)
    measures = compute_measures(motion, samples, thresholds, context)
    return classify_states(samples, thresholds), measures


def _compute_exposure_m(
    motion: Motion,
    samples: Samples,
    context: RoadContext,
    *,
    is_resolved: Bools,
    is_speeding: Bools,
) -> Floats:
    """Return each sample's distance under each of `EXPOSURES`, then in each zone."""
    has_posted_limit = context.has_posted_limit
    has_default_limit = context.has_default_limit
    conditions = {
        "resolved": is_resolved,
        "with_speed": motion.has_speed[samples.grid_index],
        "with_accelerometer": motion.has_accelerometer[samples.grid_index],
        "on_map": context.link_id >= 0,
        "posted": has_posted_limit,
        "posted_speeding": has_posted_limit & is_speeding,
        "default": has_default_limit,
        "default_speeding": has_default_limit & is_speeding,
    }
    masks = np.column_stack([*(conditions[name] for name in EXPOSURES), context.zones])
    return masks * samples.distance_m[:, None]


def _build_events(
    manoeuvres: HarshManoeuvres, passes: PassArray, motion: Motion, context: RoadContext
) -> HarshEvents:
    """Join `manoeuvres` with their positions, road attributes and `passes` (one each)."""
    sample = manoeuvres.sample
    grid_index = manoeuvres.grid_index
    return HarshEvents(
        slot=passes["slot"].astype(np.int64),
        cell=get_cells(passes),
        period=passes["period"].astype(np.int64),
        event_type=manoeuvres.event_type,
        trace=motion.trace[grid_index],
        row=motion.row[grid_index],
        time_s=manoeuvres.time_s,
        lon=motion.lon[grid_index],
        lat=motion.lat[grid_index],
        speed_m_s=motion.speed_m_s[grid_index],
        acceleration_m_s2=manoeuvres.acceleration_m_s2,
        lower_bound_m_s2=manoeuvres.lower_bound_m_s2,
        window_s=manoeuvres.window_s,
        road_type=context.road_type[sample],
        link_id=context.link_id[sample],
        limit_kmh=context.limit_kmh[sample],
        zones=context.zones[sample],
    )
