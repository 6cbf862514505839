import pytest

from drivescape.traces.read import read_traces


def make_gpx(point_content="", name="", segment_count=1):
    points = f'<trkpt lat="48.5" lon="11">{point_content}</trkpt>' * 2
    return (
        f"<gpx><trk><name>{name}</name>{f'<trkseg>{points}</trkseg>' * segment_count}</trk></gpx>"
    )


@pytest.mark.parametrize(
    ("point_content", "expected_ids"),
    [("", ["a/1", "a/1", "a/2", "a/2"]), ("<time>2025-03-04T12:00:00Z</time>", ["a"] * 4)],
)
def test_only_untimed_segments_are_separate_traces(trace_reader, point_content, expected_ids):
    traces = trace_reader(make_gpx(point_content, segment_count=2), name="a.gpx")
    assert traces["trace_id"] == expected_ids


def test_course_is_preferred_to_bearing(trace_reader):
    traces = trace_reader(make_gpx("<bearing>10</bearing><course>90</course>"), name="a.gpx")
    assert (traces["heading"], traces["bearing"]) == ([90, 90], [10, 10])


@pytest.mark.parametrize("encoding", ["Shift_JIS", "GBK", "UTF-16"])
def test_declared_encoding_is_decoded(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>{make_gpx(name="東京")}'
    (path := tmp_path / "a.gpx").write_bytes(text.encode(encoding))
    assert read_traces(path)["track_name"][0].as_py() == "東京"
