from collections import deque

import pyarrow as pa
import pytest

from drivescape import DrivescapeError, read_traces
from drivescape.storage.contracts.traces import TRACES
from trace_files import LATITUDES, LONGITUDES


def test_read_traces_applies_columns_header_and_crs_options(trace_reader):
    fixes = trace_reader("P;I", "6672000;385000", columns={"lat": "p", "lon": "i"}, crs="EPSG:3067")
    assert (fixes["lat"][0], fixes["lon"][0]) == pytest.approx((60.17, 24.93), abs=0.01)
    fixes = trace_reader(
        "9,2008-02-02 15:36:08,116.5,39.9", header=["trace_id", "time", "lon", "lat"]
    )
    assert (fixes["trace_id"], fixes["lat"]) == (["9"], [39.9])


def test_read_traces_passes_through_extra_columns(trace_reader):
    fixes = trace_reader(
        "lat,lon,row,speed,gps_speed,zip,load,note",
        "60,24,A,1,2,00100,1.5,=1+1",
        columns={"speed": "gps_speed"},
    )
    assert {name: cells[0] for name, cells in list(fixes.items())[5:]} == {
        "speed": 2,
        "input_row": "A",
        "input_speed": 1,
        "zip": "00100",
        "load": 1.5,
        "note": "=1+1",
    }


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["a,b", "60,24"], {}, "no header row with the columns lat and lon"),
        (["lat,lon"], {}, "no fixes"),
        (["lat,lon", "60,24", "6O,24"], {}, "line 3, column 'lat': '6O' is not a number"),
        (["lat,lon", "116.5,39.9"], {}, "appear to be swapped"),
        (["lat,lon", "24E,60N"], {}, "swapped"),
        (["x,y", "385000,6672000"], {}, r"crs='EPSG:25832' \(--crs"),
        (["x,y", "385000,6672000"], {"crs": "Finland"}, "reference system 'Finland'"),
        (["Lat,Latitude,lon", "1,2,3"], {}, "both 'Lat' and 'Latitude'"),
        (["lat,lat,lon", "1,2,3"], {}, "match the role lat"),
        (["trip,lat,lon", "a,1,2", ",1,2"], {}, "line 3.*is not a valid id"),
        (["trip,lat,lon", "1.37264E+18,1,2"], {}, "lost digits"),
        (["track,lat,lon", "271.5,1,2"], {}, "a heading or an id"),
        (["lat,lon,heading", "1,2,NW"], {}, r"columns={'heading': None} \(--column heading=\)"),
        (["lat,lon", "1,2"], {"columns": {"time": "when"}}, "no column 'when'"),
        (["lat,lon", "1,2"], {"columns": {"latitude": "lat"}}, "role in columns.*got 'latitude'"),
        (["lat,lon", "1,2"], {"speed_unit": "fast"}, "speed_unit.*--speed-unit.*got 'fast'"),
    ],
)
def test_read_traces_raises_when_csv_or_option_is_invalid(trace_reader, lines, options, message):
    with pytest.raises(DrivescapeError, match=message):
        trace_reader(*lines, **options)


def test_trace_ids_are_distinct_across_files(tmp_path):
    files = {
        "a/drive.csv": "lat,lon,load\n60,24,1",
        "b/drive.csv": "lat,lon,load,speed\n60,24,full,3",
        "b/empty.csv": "",
        "b/.hidden.csv": "junk",
        "b/README.txt": "junk",
        "monday.csv": "trip,lat,lon\n1,60,24\n2,60,24",
        "tuesday.csv": "trip,lat,lon\n1,60,24",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    table = read_traces([tmp_path, tmp_path / "monday.csv"])
    assert table.schema.names == [*TRACES.schema.names, "speed", "load"]
    fixes = table.to_pydict()
    assert fixes["trace_id"] == ["a/drive", "b/drive", "monday/1", "2", "tuesday/1"]
    assert fixes["row"] == [0, 1, 2, 3, 4]
    assert fixes["load"] == ["1", "full", None, None, None]


def test_read_traces_raises_when_source_is_unreadable(tmp_path):
    for source, message in [(tmp_path, "no trace file"), (tmp_path / "x", "not exist"), (1, "int")]:
        with pytest.raises(DrivescapeError, match=message):
            read_traces(source)
    (tmp_path / "drive.7z").touch()
    with pytest.raises(DrivescapeError, match="Extract it"):
        read_traces(tmp_path)


def test_read_traces_accepts_any_sequence_of_paths(tmp_path):
    (path := tmp_path / "drive.csv").write_text("lat,lon\n60,24\n")
    assert read_traces(deque([path])).equals(read_traces(path))


def test_read_traces_returns_normalised_table_unchanged():
    table = read_traces(pa.table({"latitude": LATITUDES, "longitude": LONGITUDES, "speed": [1, 2]}))
    assert table["speed"].type == pa.float64()
    assert read_traces(table) is table
    assert read_traces(table.to_pandas()).equals(table)
    assert read_traces(table, speed_unit="km/h")["speed"][1].as_py() == pytest.approx(2 / 3.6)


def test_unit_row_sets_column_units(trace_reader):
    fixes = trace_reader(
        "lat, lon, v, load", "[°], [°], [km/h], -", "60, 24, 36, 7", columns={"speed": "v"}
    )
    assert (fixes["lat"], fixes["speed"], fixes["load"]) == ([60], [10], [7])
