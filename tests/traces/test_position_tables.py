import pytest


@pytest.mark.parametrize(
    ("last_row", "is_data"),
    [
        ("Total,6.7,3.1", True),
        ("Total,6.7N,3.1E", True),
        ("Mean,6.7,3.1", True),
        ("Total,,", False),
        ("Total,0,0", False),
        ("Total,120,48", False),
        ("Total,13.1,6.6", False),
        ("Average,6.55,3.3", False),
    ],
)
def test_total_row_is_read_only_when_position_is_not_an_aggregate(
    trace_reader, caplog, last_row, is_data
):
    fixes = trace_reader("name,lat,lon", "a,6.5,3.2", "b,6.6,3.4", last_row)
    assert len(fixes["lat"]) == 2 + is_data
    assert ("Excluded 1 row of totals" in caplog.text) != is_data
