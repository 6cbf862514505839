import pytest

from drivescape import DrivescapeError, read_traces
from trace_files import HEADER, LONG_ROWS, LONG_TIMES, encode_workbook


@pytest.fixture
def workbook_reader(tmp_path):
    """A function that writes `sheets` as a workbook and returns its traces as a dict."""

    def read_workbook(sheets, hidden=(), **options):
        (tmp_path / "fleet.xlsx").write_bytes(encode_workbook(sheets, hidden))
        return read_traces(tmp_path / "fleet.xlsx", **options).to_pydict()

    return read_workbook


def test_roles_and_units_are_detected_per_worksheet(workbook_reader):
    first = [[*HEADER, "Speed (km/h)", "trip"], [*LONG_ROWS[0], 36, 1]]
    second = [["Longitude", "Latitude", "epoch", "speed_mph", "trip"], [12, 49, 1741089605, 10, 1]]
    fixes = workbook_reader({"van 1": first, "van 2": second})
    assert (fixes["lat"], fixes["lon"], fixes["row"]) == ([48.5, 49], [11, 12], [0, 1])
    assert [time.second for time in fixes["time"]] == [0, 5]
    assert fixes["speed"] == pytest.approx([10, 4.4704])
    assert fixes["trace_id"] == ["van 1/1", "van 2/1"]


def test_vehicle_forms_one_trace_when_worksheet_headers_differ(workbook_reader):
    sheets = {
        "Monday": [[*HEADER, "vehicle"], [*LONG_ROWS[0], "a"]],
        "Tuesday": [["logged", "lat", "lon", "vehicle"], [*LONG_ROWS[1], "a"]],
    }
    with pytest.raises(DrivescapeError, match="sheet 'Tuesday': 'logged' contains times"):
        workbook_reader(sheets)
    fixes = workbook_reader(sheets, columns={"time": "logged"})
    assert (fixes["trace_id"], [time.second for time in fixes["time"]]) == (["a", "a"], [0, 1])


def test_headerless_worksheet_continues_previous_table(workbook_reader, caplog):
    sheets = {
        "Sheet1": [[*HEADER, "note"], [*LONG_ROWS[0], "x"]],
        "Sheet2": LONG_ROWS[1:3],
        "S3": LONG_ROWS[3:5],
    }
    fixes = workbook_reader(sheets)
    assert (fixes["trace_id"], fixes["note"]) == (["fleet"] * 5, ["x", *[None] * 4])
    assert [time.second for time in fixes["time"]] == [0, 1, 2, 3, 4]
    assert "'Sheet2' has no header row, and is read as a continuation of 'Sheet1'" in caplog.text
    with pytest.raises(DrivescapeError, match="sheet 'S3', line 2, column 'lat'"):
        workbook_reader(sheets | {"S3": [LONG_ROWS[3], [LONG_TIMES[4], "north", 11]]})


@pytest.mark.parametrize("rows", [[["Distance", 12.5, 13]], [["day", "km", "h"], LONG_ROWS[5]]])
def test_hidden_and_unrelated_worksheets_are_logged_by_name(workbook_reader, caplog, rows):
    sheets = {
        "van 1": [HEADER, *LONG_ROWS[:3]],
        "Summary": rows,
        "van 2": [HEADER, *LONG_ROWS[3:9]],
    }
    assert len(workbook_reader(sheets, hidden=["van 2"])["lat"]) == 3
    hidden_warning, headerless_warning = caplog.messages
    assert hidden_warning.startswith("Excluded 7 rows in hidden sheets")
    assert "'van 2'" in hidden_warning
    assert "'Summary'" in headerless_warning


def test_each_worksheet_with_positions_becomes_vehicle(tmp_path):
    rows = [["Title"], [], ["lat", "lon", "time"], [60.5, 24.95, 45365.5], [60.6, 24.9, "x1"]]
    sheets = {"About": [["Exported today"]], "Van 1": rows[:4], "Van 2": rows[:4]}
    (path := tmp_path / "fleet.xlsx").write_bytes(encode_workbook(sheets))
    fixes = read_traces(path, columns={"time": None}).to_pydict()
    assert fixes["trace_id"] == fixes["vehicle_id"] == ["Van 1", "Van 2"]
    path.write_bytes(encode_workbook(sheets | {"Van 2": rows}))
    with pytest.raises(DrivescapeError, match="sheet 'Van 2', line 5"):
        read_traces(path)
