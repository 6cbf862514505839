import pytest

from drivescape import DrivescapeError
from trace_files import make_csv_lines


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("valid", ["true", "FALSE", ""]),
        ("GPS Valid", ["1", "0", "NA"]),
        ("status", ["A", "V", ""]),
        ("VALID", ["SPS", "NO FIX", ""]),
        ("fix_quality", ["4", "0", ""]),
        ("fix", ["3d", "none", ""]),
        ("field.status.status", ["0", "-1", ""]),
    ],
)
def test_invalid_fix_is_flagged_and_retains_coordinates(trace_reader, column, cells):
    table = trace_reader(*make_csv_lines(column, cells))
    assert table["valid"] == [True, False, None]
    assert table["lat"] == [60.1, 60.2, 60.3]


@pytest.mark.parametrize(
    ("column", "cells"),
    [("status", ["0", "1"]), ("valid", ["2024", "2025"]), ("fix_type", ["0", "0"])],
)
def test_column_is_passed_through_when_values_are_not_flags(trace_reader, column, cells):
    table = trace_reader(*make_csv_lines(column, cells))
    assert "valid" not in table
    assert [*table.values()][-1] == [int(cell) for cell in cells]


def test_columns_option_selects_or_disables_validity_column(trace_reader):
    fixes = trace_reader(*make_csv_lines("ok", "10"), columns={"valid": "ok"})
    assert fixes["valid"] == [True, False]
    assert "valid" not in trace_reader(*make_csv_lines("valid", "10"), columns={"valid": None})
    with pytest.raises(DrivescapeError, match="line 3"):
        trace_reader(*make_csv_lines("ok", "1x"), columns={"valid": "ok"})
