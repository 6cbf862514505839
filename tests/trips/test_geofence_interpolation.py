"""Entries and exits of geofences between fixes that are on no road."""

import numpy as np
import pytest
import shapely

from drivescape import annotate
from geofence_helpers import list_geofence_visits, write_shapes
from map_builder import START_TIME

SITE = shapely.box(1100, -200, 1400, 200)
LONG_SITE = shapely.box(-100, -200, 9000, 200)


def drive_east(map_builder, step_m, length_m=3000):
    """Return exact fixes along the x axis, at 10 m/s."""
    x = np.arange(0, length_m + 1, step_m)
    return map_builder.make_trace(np.column_stack([x, 0 * x]), x / 10)


@pytest.mark.parametrize("step_m", [10, 250, 1000])
def test_visit_starts_and_ends_at_border(map_builder, tmp_path, step_m):
    path = write_shapes(map_builder, tmp_path / "a.parquet", [SITE], name=["Site"])
    trace = drive_east(map_builder, step_m)
    result = annotate(trace, geofences=path)
    [(_, entry_x, distance_m)] = list_geofence_visits(result, map_builder)
    assert (entry_x, distance_m) == pytest.approx((1100, 300), abs=2)
    [visit] = result.visits.to_pylist()
    times_s = [(visit[name] - START_TIME).total_seconds() for name in ("entered_at", "left_at")]
    assert times_s == pytest.approx([110, 140], abs=0.1)
    for name in ("distance_m", "off_road_m", "unmapped_m"):
        expected = annotate(trace).trips[name].to_pylist()
        assert result.trips[name].to_pylist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shape", "step_m", "expected"),
    [
        pytest.param(SITE, 6000, [], id="small_site_in_long_step"),
        pytest.param(shapely.box(1000, -900, 4000, 900), 6000, [(1000, 3000)], id="large_site"),
        pytest.param(shapely.box(1100, -3, 1400, 200), 1000, [], id="grazed_border"),
        pytest.param(shapely.box(1100, -90, 1110, 90), 1000, [(1100, 10)], id="narrow_gate"),
        pytest.param(
            LONG_SITE - shapely.box(1100, -50, 1400, 50), 1000, [(0, 1100), (1400, 4600)], id="hole"
        ),
        pytest.param(
            LONG_SITE - shapely.box(1100, -50, 1400, 50), 6000, [(0, 6000)], id="hole_in_long_step"
        ),
        pytest.param(
            LONG_SITE - shapely.box(1100, -50, 1400, 900), 1000, [(0, 6000)], id="concave_border"
        ),
        pytest.param(
            shapely.box(-100, -90, 100, 90) | shapely.box(900, -90, 1100, 90),
            1000,
            [(0, 100), (900, 200)],
            id="separate_parts",
        ),
    ],
)
def test_straight_line_between_sparse_fixes(map_builder, tmp_path, shape, step_m, expected):
    path = write_shapes(map_builder, tmp_path / "a.parquet", [shape], name=["Site"])
    result = annotate(drive_east(map_builder, step_m, 6000), geofences=path)
    visits = [visit[1:] for visit in list_geofence_visits(result, map_builder)]
    assert np.ravel(visits) == pytest.approx(np.ravel(expected), abs=2)


def test_visit_beyond_edge_of_map(map_builder, tmp_path):
    map_builder.add_road((0, 0), (700, 0))
    path = write_shapes(map_builder, tmp_path / "a.parquet", [SITE], name=["Site"])
    result = annotate(drive_east(map_builder, 250), map_builder.build_map(), geofences=path)
    [(_, entry_x, distance_m)] = list_geofence_visits(result, map_builder)
    assert (entry_x, distance_m) == pytest.approx((1100, 300), abs=2)
