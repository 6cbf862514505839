import datetime as dt

import pandas as pd
import pyarrow as pa

from drivescape import read_traces
from drivescape.storage.contracts.traces import TRACES
from trace_files import LATITUDES, LONGITUDES


def test_data_frame_index_and_column_types_are_converted():
    frame = pd.DataFrame(
        {
            "trip": pd.Categorical(["a", "b"]),
            "driver": [1e10, 2e10],
            "lat": LATITUDES,
            "lon": LONGITUDES,
        },
        index=pd.date_range("2024-03-14 12:00", periods=2, freq="s", tz="Europe/Helsinki"),
    ).assign(mixed=[1, "two"])
    fixes = read_traces(frame).to_pydict()
    assert fixes["time"][0] == dt.datetime(2024, 3, 14, 10, tzinfo=dt.UTC)
    assert (fixes["trace_id"], fixes["mixed"]) == (["a", "b"], ["1", "two"])
    assert fixes["driver_id"] == ["10000000000", "20000000000"]
    assert read_traces(frame[:0]).equals(TRACES.build_empty_table())


def test_struct_column_supplies_position():
    table = read_traces(pa.table({"position": [{"lat": 1.0, "lon": 2.0}]}))
    assert table["lon"].to_pylist() == [2]
