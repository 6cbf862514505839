"""Geofences far from the centre of the map's projection."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from pyproj import Geod

from drivescape.roads.empty_map import get_empty_map
from drivescape.spans.geofence_readers import GeofenceShapes
from drivescape.spans.geofences import Geofences


def mark_inside(shape, lonlat, radius_m=0.0, margin_m=0.0):
    shapes = GeofenceShapes(["a"], np.array([shape]), np.array([radius_m]), Path("a"))
    geofences = Geofences(get_empty_map(), [shapes], [])
    rows, _ = geofences.intersect_points(np.array(lonlat, float), margin_m)
    return np.isin(np.arange(len(lonlat)), rows).tolist()


@pytest.mark.parametrize("radius_m", [50.0, 50_000.0])
@pytest.mark.parametrize(
    "centre", [(0, 0), (151, -34), (-70, -53), (180, 65), (0, 90), (10, -89.9), (-123.4, -48.8)]
)
def test_radius_and_margin_are_geodesic(centre, radius_m):
    azimuths_deg = np.arange(0, 360, 25)
    for margin_m in (0, 20):
        for factor in (0.998, 1.002):
            distances_m = np.full(len(azimuths_deg), factor * (radius_m + margin_m))
            start = np.broadcast_to(centre, (len(azimuths_deg), 2)).T
            lonlat = np.column_stack(Geod(ellps="WGS84").fwd(*start, azimuths_deg, distances_m)[:2])
            is_inside = mark_inside(shapely.Point(centre), lonlat, radius_m, margin_m)
            assert set(is_inside) == {factor < 1}


@pytest.mark.parametrize(
    ("wkt", "inside", "outside"),
    [
        ("POLYGON ((179 0, -179 0, -179 1, 179 1, 179 0))", (-179.9, 0.5), (0, 0.5)),
        ("POLYGON ((0 89, 120 89, -120 89, 0 89))", (77, 89.9), (77, 88)),
        ("POLYGON ((-180 -90, 180 -90, 180 -60, -180 -60, -180 -90))", (10, -80), (10, -59.99)),
        ("POLYGON ((-180 -60, 180 -60, 180 70, -180 70, -180 -60))", (179, 0), (10, 70.01)),
        ("POLYGON ((-130 -55, -70 -55, -70 -40, -130 -40, -130 -55))", (-72, -45), (9, 48)),
    ],
    ids=["antimeridian", "around_pole", "polar_cap", "band", "around_projection_antipode"],
)
def test_polygon_has_the_expected_interior(wkt, inside, outside):
    assert mark_inside(shapely.from_wkt(wkt), [inside, outside]) == [True, False]
