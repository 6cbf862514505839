import pytest

from drivescape.traces.read import read_traces


@pytest.fixture
def trace_reader(tmp_path):
    """A function that writes lines to a file and returns its traces as a dict of columns."""

    def read_lines(*lines, name="drive.csv", **options):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return read_traces(tmp_path / name, **options).to_pydict()

    return read_lines
