import datetime as dt

import numpy as np
import pytest

from drivescape.core.errors import DrivescapeError
from drivescape.traces.read import read_traces
from drivescape.traces.sources import TraceFile

asammdf = pytest.importorskip("asammdf")

START_TIME = dt.datetime.fromisoformat("2025-05-13T10:00:00+02:00")
TIMES_S = np.arange(4) + 0.5
DBC = """VERSION ""
BU_:
BO_ 3 position: 8 Vector__XXX
 SG_ Latitude : 0|32@1- (1e-06,0) [-90|90] "deg" Vector__XXX
 SG_ Longitude : 32|32@1- (1e-06,0) [-180|180] "deg" Vector__XXX
"""


def write_recording(path, *groups, **options):
    with asammdf.MDF(version="4.10") as mdf:
        mdf.header.start_time = START_TIME
        for signals in groups:
            mdf.append(signals, **options)
        mdf.save(path)
    return path


def make_signal(name, samples, unit="", times_s=TIMES_S, **options):
    return asammdf.Signal(np.array(samples), np.array(times_s), unit, name, **options)


def test_channels_are_aligned_converted_and_validated(tmp_path):
    states = {"val_0": 0, "text_0": b"Off", "val_1": 2, "text_1": b"Run"}
    path = write_recording(
        tmp_path / "a.mf4",
        [
            make_signal("GPS_Latitude", np.radians([48.5] * 4), "rad"),
            make_signal("GPS_Longitude", [9.25] * 4, invalidation_bits=np.arange(4) == 1),
            make_signal("PositionValid", [0, 1, 1, 1]),
        ],
        [
            make_signal("VehicleSpeed", [36, 72, 18], "km/h", TIMES_S[:3] + 0.1),
            make_signal("SpeedValid", [1, 0, 1], "", TIMES_S[:3] + 0.1),
        ],
        [make_signal("Ignition", [2, 0], "", [1.0, 3.4], conversion=states)],
        [make_signal("Odometer", [1.5] * 4, "km")],
    )
    traces = read_traces(path).to_pydict()
    assert traces["time"] == [START_TIME + dt.timedelta(seconds=time_s) for time_s in TIMES_S]
    assert traces["lat"] == pytest.approx([48.5, None, 48.5, 48.5])
    assert traces["valid"] == [False, True, True, True]
    assert traces["speed"] == pytest.approx([10, None, 5, None])
    assert traces["ignition"] == [None, True, True, False]
    assert traces["odometer_m"] == [1500] * 4


@pytest.fixture
def can_recording(tmp_path):
    fields = {"BusChannel": "u1", "ID": "<u4", "IDE": "u1", "DLC": "u1", "DataLength": "u1"}
    dtype = [(f"CAN_DataFrame.{name}", dtype) for name, dtype in fields.items()]
    payload = np.array([48_500_000, -9_250_000], "<i4").view("u1")
    frames = np.array(
        [(1, 3, 0, 8, 8, payload)] * 4, [*dtype, ("CAN_DataFrame.DataBytes", "u1", 8)]
    )
    source_type = asammdf.Source
    source = source_type("CAN", "CAN", "", source_type.SOURCE_BUS, source_type.BUS_TYPE_CAN)
    signal = make_signal("CAN_DataFrame", frames, source=source)
    return write_recording(tmp_path / "a.mf4", [signal], acq_source=source)


def test_frames_are_decoded_with_named_or_adjacent_dbc(tmp_path, can_recording):
    with pytest.raises(DrivescapeError, match=r"0 DBC files.*--dbc"):
        read_traces(can_recording)
    (directory := tmp_path / "databases").mkdir()
    (dbc_file := directory / "gps.dbc").write_text(DBC)
    traces = read_traces(can_recording, dbc=dbc_file)
    assert traces["lon"].to_pylist() == pytest.approx([-9.25] * 4)
    old_cache_key = TraceFile(can_recording, can_recording).cache_key
    dbc_file.move_into(tmp_path)
    assert read_traces(tmp_path) == traces
    assert TraceFile(can_recording, can_recording).cache_key != old_cache_key


def test_missing_dbc_file_raises(can_recording):
    with pytest.raises(DrivescapeError, match="must be a DBC file"):
        read_traces(can_recording, dbc="missing.dbc")
