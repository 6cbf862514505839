import pytest

from trace_files import format_feature_collection, make_feature


def test_feature_id_becomes_trace_id_unless_sequential(trace_reader):
    def read_trace_ids(*feature_ids):
        lines = [
            make_feature("LineString", [[1, 2], [3, 4]]) | {"id": feature_id}
            for feature_id in feature_ids
        ]
        return trace_reader(format_feature_collection(*lines), name="a.geojson")["trace_id"][::2]

    assert (read_trace_ids("x", "y"), read_trace_ids("0", "1")) == (["x", "y"], ["a/1", "a/2"])


def test_crs_option_applies_only_when_coordinates_are_not_degrees(trace_reader):
    for position in ([9, 48], [500_000, 5_316_300]):
        fixes = trace_reader(
            format_feature_collection(make_feature("Point", position)), name="a.geojson", crs=25832
        )
        assert (fixes["lon"][0], fixes["lat"][0]) == pytest.approx((9, 48), abs=1e-3)
