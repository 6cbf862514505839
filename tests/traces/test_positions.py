import pytest


@pytest.mark.parametrize(
    "lines",
    [
        ["lat;lon", "-33,5;-70,25"],
        ["lat;lon", "33.5S;070.25W"],
        ["lat;lon", "S 33,5°;-70.25°"],
        ["lat;lon", "33°30'00\"S;70°15′W"],
        ["lat;N/S;lon;E/W", "33.5;S;70.25;W"],
        ["geometry", "POINT (-70.25 -33.5)"],
    ],
)
def test_coordinate_notations_parse_to_same_position(trace_reader, lines):
    fixes = trace_reader(*lines)
    assert (fixes["lat"], fixes["lon"]) == ([-33.5], [-70.25])


def test_missing_or_out_of_range_position_becomes_null(trace_reader):
    fixes = trace_reader("time,lat,lon", "4,60,24", "1,,", "2,91,181", "3,60,NaN", "4,60,24")
    assert fixes["lat"] == [60, None, None, None, 60]
    assert fixes["lon"] == [24, None, None, None, 24]


def test_projected_origin_is_preserved_as_no_fix_value(trace_reader):
    table = trace_reader("x,y", "500000,5300000", "0,0", crs="EPSG:25832")
    assert (table["lat"][1], table["lon"][1]) == (0, 0)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("latitudeE7,longitudeE7", "-335000000,-702500000"),
        ("lat_e6,lng_e6", "-33500000,-70250000"),
        ("lat,lon", "-335000000,-702500000"),
        ("/gps/fix/latitude,/gps/fix/longitude", "-33.5,-70.25"),
        ("vehicle.position.latitude,vehicle.position.longitude", "-33.5,-70.25"),
        ("start_lat,start_lon,pos_lat,pos_lon", "1,2,-33.5,-70.25"),
    ],
)
def test_scaled_and_prefixed_coordinates_are_converted_to_degrees(trace_reader, header, row):
    fixes = trace_reader(header, row)
    assert (fixes["lat"], fixes["lon"]) == ([-33.5], [-70.25])
