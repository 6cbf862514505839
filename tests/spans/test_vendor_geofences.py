"""Reading the geofence exports of fleet platforms."""

import json

import numpy as np
import pytest
import shapely

from drivescape import DrivescapeError
from drivescape.spans.geofence_readers import read_shape_file

RING = [[9, 48], [9.1, 48], [9.1, 48.1]]
POLYGON = shapely.Polygon(RING)
LINE = shapely.LineString(RING)
POINT = shapely.Point(9, 48)
XY = [{"x": x, "y": y} for x, y in RING]
DEGREES = [{"longitude": x, "latitude": y} for x, y in RING]
LAT_LON_TEXT = "48 9, 48 9.1, 48.1 9.1"


def make_samsara_page(geofence, **fields):
    return {"data": [{"name": "A", "geofence": geofence, **fields}], "pagination": {}}


def make_amazon_page(**geometry):
    return {"Entries": [{"GeofenceId": "A", "Geometry": geometry}]}


@pytest.mark.parametrize(
    ("document", "expected_geometry", "expected_radius_m"),
    [
        ([{"name": "A", "area": "CIRCLE (48 9, 70.5)", "attributes": {}}], POINT, 70.5),
        ([{"name": "A", "area": f"POLYGON(({LAT_LON_TEXT}))"}], POLYGON, 0),
        ({"name": "A", "area": f"LINESTRING ({LAT_LON_TEXT})"}, LINE, 25),
        (make_samsara_page({"polygon": {"vertices": DEGREES}}), POLYGON, 0),
        (
            make_samsara_page({"circle": {"radiusMeters": 60, **DEGREES[0]}}, **DEGREES[1]),
            POINT,
            60,
        ),
        (make_samsara_page({"circle": {"radiusMeters": 60}}, **DEGREES[0]), POINT, 60),
        ({"result": [{"name": "A", "points": XY}]}, POLYGON, 0),
        ([{"n": "A", "t": 1, "w": 50, "p": XY}], LINE, 25),
        ([{"n": "A", "t": 2, "w": 50, "p": XY}], POLYGON, 0),
        ([{"n": "A", "t": 3, "w": 50, "p": XY[:1]}], POINT, 50),
        (make_amazon_page(Polygon=[RING]), POLYGON, 0),
        (make_amazon_page(MultiPolygon=[[RING]]), POLYGON, 0),
        (make_amazon_page(Circle={"Center": RING[0], "Radius": 40}), POINT, 40),
    ],
)
def test_json_export_gives_shape(tmp_path, document, expected_geometry, expected_radius_m):
    path = tmp_path / "export.json"
    path.write_text(json.dumps(document))
    [shapes] = read_shape_file(path, None)
    assert (shapes.names, shapes.radius_m.tolist()) == (["A"], [expected_radius_m])
    assert shapes.geometries[0].equals(expected_geometry)


def test_traccar_table_gives_shapes_with_latitude_first(tmp_path):
    path = tmp_path / "tc_geofences.csv"
    path.write_text(
        "ID;NAME;AREA;ATTRIBUTES\n1;Yard;CIRCLE (48 9, 80);{}\n"
        f'2;Route;LINESTRING ({LAT_LON_TEXT});"{{""polylineDistance"": 40}}"\n'
    )
    [shapes] = read_shape_file(path, None)
    assert (shapes.names, shapes.radius_m.tolist()) == (["Yard", "Route"], [80, 40])
    assert np.all(shapely.equals(shapes.geometries, [POINT, LINE]))


def test_position_columns_take_precedence_over_area_column(tmp_path):
    path = tmp_path / "sites.csv"
    path.write_text("name,area,lat,lon\nYard,North,48,9\n")
    [shapes] = read_shape_file(path, 50)
    assert shapes.geometries.tolist() == [POINT]


@pytest.mark.parametrize(
    ("area", "expected_message"),
    [
        ("", "line 3: the geofence has no shape"),
        ("North", "line 3: 'area' is not a valid shape in the format of Traccar"),
        ("CIRCLE (48 9, wide)", "line 3: 'area' is not a valid shape"),
        ("CIRCLE (-122 45, 50)", "axes may be swapped"),
        ("CIRCLE (48 9, -5)", "0 to 100 km"),
    ],
)
def test_invalid_area_raises_error_with_cause(tmp_path, area, expected_message):
    path = tmp_path / "geofences.csv"
    path.write_text(f'name,area\nA,"CIRCLE (48 9, 5)"\nB,"{area}"\n')
    with pytest.raises(DrivescapeError, match=expected_message):
        list(read_shape_file(path, None))
