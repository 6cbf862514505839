import struct

import pytest
from fitdecode.utils import compute_crc

from drivescape.core.errors import DrivescapeError
from drivescape.traces.read import read_traces

FIT_TIME = 1_741_089_600 - 631_065_600  # 2025-03-04 12:00 UTC
RECORD, GPS_METADATA, CORRELATION = 20, 160, 162
TIMESTAMP = 253
LAT = 2**29  # 45 degrees


def encode_messages(messages):
    """Return a FIT file of (message number, {field number: value}) pairs."""
    data = b""
    for number, fields in messages:
        data += struct.pack("<BBBHB", 0x40, 0, 0, number, len(fields))
        data += b"".join(bytes([field, 4, 0x86]) for field in fields)
        data += struct.pack(f"<B{len(fields)}I", 0, *fields.values())
    content = struct.pack("<BBHI4s", 12, 16, 2100, len(data), b".FIT") + data
    return content + struct.pack("<H", compute_crc(content))


def make_records(start_time):
    return [(RECORD, {TIMESTAMP: start_time + step, 0: LAT, 1: LAT}) for step in range(3)]


def read_times(tmp_path, content):
    (path := tmp_path / "a.fit").write_bytes(content)
    return [f"{time:%F %T}" for time in read_traces(path)["time"].to_pylist()]


COMPLETE_FILE = encode_messages(make_records(FIT_TIME))
EXPECTED_TIMES = [f"2025-03-04 12:00:0{second}" for second in range(3)]


@pytest.mark.parametrize(
    ("content", "fix_count"),
    [
        (COMPLETE_FILE[:-2], 3),
        (COMPLETE_FILE[:-7], 2),
        (COMPLETE_FILE[:4] + bytes(4) + COMPLETE_FILE[8:-7], 2),
    ],
    ids=["no_checksum", "partial_record", "no_data_size"],
)
def test_truncated_file_keeps_complete_records(tmp_path, caplog, content, fix_count):
    assert read_times(tmp_path, content) == EXPECTED_TIMES[:fix_count]
    assert "truncated" in caplog.text


def test_wrong_checksum_raises(tmp_path):
    with pytest.raises(DrivescapeError, match="not a valid FIT file"):
        read_times(tmp_path, COMPLETE_FILE[:-2] + b"\0\0")


@pytest.mark.parametrize(
    "messages",
    [
        [*make_records(55), (CORRELATION, {TIMESTAMP: FIT_TIME + 5, 1: 60})],
        [(GPS_METADATA, {TIMESTAMP: 55 + s, 1: LAT, 2: LAT, 6: FIT_TIME + s}) for s in range(3)],
    ],
    ids=["correlation", "gps_metadata"],
)
def test_system_time_is_converted_to_utc(tmp_path, messages):
    assert read_times(tmp_path, encode_messages(messages)) == EXPECTED_TIMES
