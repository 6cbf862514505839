import json

from trace_files import HEADER, LONG_ROWS, RECORDS


def test_vehicle_id_is_assigned_when_fix_list_contains_null(trace_reader):
    fixes = [dict(zip(HEADER, row, strict=True)) for row in LONG_ROWS[:2]]
    content = json.dumps({"a": fixes, "b": [None, *fixes]})
    assert trace_reader(content, name="a.json")["vehicle_id"] == list("aabb")


def test_unsearched_nested_lists_are_logged(trace_reader, caplog):
    fix = {"lat": 1, "lon": 2}
    deep = {"a": {"b": {"c": {"d": {"e": [fix]}}}}}
    content = json.dumps({"points": [fix, fix], "rings": [[fix] * 3], "deep": deep})
    assert len(trace_reader(content, name="a.json")["lat"]) == 2
    assert "Excluded 4 position records nested" in caplog.text


def test_nested_fix_lists_get_distinct_trace_ids(trace_reader):
    fleet = [{"id": name, "speed": 9, "trips": [{"points": RECORDS}] * 2} for name in "ab"]
    fixes = trace_reader(json.dumps(fleet), name="a.json")
    assert fixes["trace_id"][::2] == ["a/1", "a/2", "b/1", "b/2"]
    assert "speed" not in fixes
    fixes = trace_reader(json.dumps({"id": 5, "points": RECORDS}), name="a.json")
    assert fixes["trace_id"] == ["a", "a"]
