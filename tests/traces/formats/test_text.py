import datetime as dt

import pandas as pd
import pytest

from drivescape import DrivescapeError, read_traces
from trace_files import TIMES


def test_columbus_header_sets_speed_unit_and_time_format(trace_reader):
    header = "INDEX,TAG,DATE,TIME,LATITUDE N/S,LONGITUDE E/W,SPEED"
    fixes = trace_reader(header, "1,T,240314,235959,60.5N,024.95E,36")
    assert (fixes["speed"], fixes["time"]) == ([10], [dt.datetime.fromisoformat(TIMES[0])])


def test_t_drive_files_are_read_without_options(tmp_path):
    (tmp_path / "7.txt").write_bytes(b"7,2008-02-03 09:00:00,116.4,39.9\r\n")
    (tmp_path / "8.txt").write_bytes(b"8,2008-02-03 09:00:00,0,0\n8,2008-02-03 09:00:05,116.5,40\n")
    (tmp_path / "9.txt").touch()
    fixes = read_traces(tmp_path).to_pandas()
    assert fixes["driver_id"].tolist() == ["7", "8", "8"]
    assert (fixes["lon"][0], fixes["lat"][0]) == (116.4, 39.9)
    assert fixes["time"][0] == pd.Timestamp("2008-02-03T01:00Z")


def test_headerless_file_raises_when_not_from_t_drive(tmp_path):
    (tmp_path / "7.txt").write_text("7,2024-02-03 09:00:00,48.1,9.2\n")
    with pytest.raises(DrivescapeError, match="--header"):
        read_traces(tmp_path)
