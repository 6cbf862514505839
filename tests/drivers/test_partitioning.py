"""Tests that partitioning, batching and spilling to disk do not change an assessment."""

import errno
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from drivescape import DrivescapeError, RoadMap, assess_drivers, read_traces
from drivescape.drivers.api import assess_partitions
from drivescape.drivers.measure import fleet_index, fleet_measurements
from drivescape.storage.contracts.registry import CONTRACTS_BY_DIRECTORY
from drivescape.storage.spill import SpillFile
from drivescape.trips.annotator import Annotator
from simulated_fleets import (
    NO_PTARL_SETTINGS,
    SMALL_PTARL_SETTINGS,
    make_fleet_trace,
    make_phase_trace,
)


@dataclass
class RandomPartitions:
    """A random partitioning by driver, which pickles functions and results like a process pool."""

    traces: pa.Table
    partition_count: int

    def map(self, function):
        driver_ids = self.traces["driver_id"].unique()
        order = np.random.default_rng(0).permutation(len(driver_ids))
        for indices in np.array_split(order, self.partition_count):
            is_selected = pc.is_in(self.traces["driver_id"], driver_ids.take(indices))
            result = pickle.loads(pickle.dumps(function))(self.traces.filter(is_selected))
            yield pickle.loads(pickle.dumps(result))


@pytest.fixture(scope="module")
def stored_map(helsinki, tmp_path_factory):
    directory = tmp_path_factory.mktemp("map")
    helsinki.save(directory)
    return RoadMap.load(directory)


@pytest.fixture(scope="module")
def interleaved_traces(small_fleet):
    """Interleaved traces with jittered times, and an off-map, a sparse and a stationary driver."""
    fixes = small_fleet.traces.to_pandas()[["driver_id", "time", "lat", "lon"]]
    jitter_ms = np.random.default_rng(0).integers(400, size=len(fixes))
    fixes["time"] += pd.to_timedelta(jitter_ms, unit="ms")
    edge_cases = [
        make_phase_trace("off-map", [(60, 0, 0), (4, -4, 0), (60, 0.3, 1)], speed_m_s=20),
        make_phase_trace("sparse", [(3000, 0, 0)], interval_s=120, speed_m_s=10),
        make_fleet_trace(np.zeros(50, complex), driver_id="stationary"),
    ]
    fixes = pd.concat([fixes, *edge_cases]).sort_values("time")
    return read_traces(fixes.assign(trace_id=fixes["driver_id"] + fixes["time"].dt.day_name()))


@pytest.mark.parametrize(("slot_type", "partition_count"), [("calendar", 4), ("trip", 16)])
def test_result_is_independent_of_partitioning(
    small_fleet, stored_map, interleaved_traces, monkeypatch, slot_type, partition_count
):
    monkeypatch.setattr(fleet_measurements, "_FIXES_PER_SPILL_PARTITION", 5000)
    monkeypatch.setattr(fleet_measurements, "_MAX_PLOTTED_FIXES", 5000)
    settings = SMALL_PTARL_SETTINGS.model_copy(update={"slots": slot_type})
    options = {"scores": small_fleet.scores, "settings": settings}
    expected = assess_drivers(interleaved_traces, roads=stored_map, **options)
    monkeypatch.setattr(fleet_index, "_ROWS_PER_BATCH", 3000)
    partitions = RandomPartitions(interleaved_traces, partition_count)
    actual = assess_partitions(partitions, annotator=Annotator(stored_map), **options)
    for name in (contract.name for contract in CONTRACTS_BY_DIRECTORY["drivers"]):
        assert len(getattr(expected, name))
        assert getattr(actual, name).equals(getattr(expected, name)), name
    assert (actual.metrics, actual.notices) == (expected.metrics, expected.notices)
    event_trace_ids = interleaved_traces["trace_id"].take(actual.events["row"])
    assert event_trace_ids.equals(actual.events["trace_id"])


def test_downsampled_speeds_preserve_driving_time(interleaved_traces, monkeypatch):
    full_speeds = assess_drivers(interleaved_traces, settings=NO_PTARL_SETTINGS).speeds.to_pandas()
    monkeypatch.setattr(fleet_measurements, "_MAX_PLOTTED_FIXES", 1000)
    speeds = assess_drivers(interleaved_traces, settings=NO_PTARL_SETTINGS).speeds.to_pandas()
    assert 500 < len(speeds) < 1500 < len(full_speeds)
    assert speeds["driving_s"].sum() == pytest.approx(full_speeds["driving_s"].sum(), rel=1e-3)


def test_result_is_unchanged_when_passes_spill_to_disk(small_fleet, assessment, monkeypatch):
    monkeypatch.setattr(fleet_measurements, "_FIXES_PER_SPILL_PARTITION", 1000)
    monkeypatch.setattr("drivescape.storage.spill._BYTES_IN_MEMORY", 1000)
    actual = assess_drivers(
        small_fleet.traces, scores=small_fleet.scores, settings=SMALL_PTARL_SETTINGS
    )
    for name in ("scores", "risky_areas"):
        frames = (getattr(result, name).to_pandas() for result in (actual, assessment))
        pd.testing.assert_frame_equal(*frames)


def test_spill_error_names_tmpdir_when_disk_is_full(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.SpooledTemporaryFile.write", raise_disk_full)
    with pytest.raises(DrivescapeError, match=r"No space left.*TMPDIR"):
        SpillFile().append_records(0, np.arange(3))


def test_fixes_in_overlapping_exports_of_trace_count_once():
    trace = make_phase_trace("ann", [(60, 0, 0), (4, -4, 0), (60, 0.3, 1)], speed_m_s=20)
    traces = pd.concat([trace.assign(trace_id="day/7"), trace[30:].assign(trace_id="week/7")])
    actual, expected = (
        assess_drivers(fixes, settings=NO_PTARL_SETTINGS) for fixes in (traces, trace)
    )
    assert len(actual.events) == len(expected.events) > 0
    assert actual.drivers["distance_km"] == expected.drivers["distance_km"]
