import pytest

from drivescape import DrivescapeError
from drivescape.storage.contracts.traces import TRACES
from trace_files import LATITUDES, LONGITUDES


@pytest.mark.parametrize(
    "header",
    [
        "lat,lon,time",
        "Latitude, Longitude, Timestamp",
        "LAT,LNG,DateTime",
        "gps_lat,gps_long,GPS Time (UTC)",
        "Latitude (deg),Longitude (deg),time_s",
        "location.latitude,location.longitude,ts",
        "Y,X,t",
    ],
)
def test_common_column_names_are_detected(trace_reader, header):
    fixes = trace_reader(header, "60.17,24.95,1", "60.18,24.96,2")
    assert list(fixes) == TRACES.schema.names
    assert (fixes["lat"], fixes["lon"], fixes["row"]) == (LATITUDES, LONGITUDES, [0, 1])
    assert [time.timestamp() for time in fixes["time"]] == [1, 2]
    assert fixes["trace_id"] == ["drive", "drive"]


def test_dotted_column_names_match_only_fields_of_the_fix(trace_reader):
    assert "speed" not in trace_reader("gps.lat,gps.lon,wind.speed", "1,2,3")
    assert trace_reader("gps.lat,gps.lon,can.speed,gps.speed", "1,2,3,4")["speed"] == [4]
    with pytest.raises(DrivescapeError, match="no header row"):
        trace_reader("accel.x,accel.y", "1,2")


def test_first_speed_column_is_used_when_all_have_units(trace_reader, caplog):
    assert trace_reader("lat,lon,Speed (GPS)(km/h),Speed (OBD)(mph)", "1,2,36,9")["speed"] == [10]
    assert "not from 'Speed (OBD)(mph)'" in caplog.text
