"""The entry point: help, progress display and lazy imports."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pytest

from drivescape.cli import COMMAND_PANELS
from map_builder import sample_line

LIGHTS_COMMANDS = [f"lights {name}" for name in ("train", "detect", "evaluate")]
BASE_COMMAND = [sys.executable, "-m", "drivescape"]


@pytest.mark.parametrize("command", ["", *COMMAND_PANELS, *LIGHTS_COMMANDS])
def test_help_of_every_command_has_example(cli, command):
    outcome = cli(*command.split(), "--help")
    assert outcome.code == 0
    assert f"Example: drivescape {command}" in outcome.out


@pytest.mark.parametrize(
    "usage",
    [
        "match [OPTIONS] {traces}...",
        "annotate [OPTIONS] {traces}...",
        "drivers [OPTIONS] {traces}...",
        "summarise [OPTIONS] {annotated}...",
        "lights train [OPTIONS] {data}...",
        "lights detect [OPTIONS] {images}...",
        "lights evaluate [OPTIONS] {data}...",
    ],
)
def test_usage_keeps_name_of_variadic_argument(cli, usage):
    """These names come from Python parameters, so a rename would change the command line."""
    command = usage.partition(" [")[0]
    assert usage in cli(*command.split(), "--help").out


def test_help_imports_no_large_library():
    command = [sys.executable, "-X", "importtime", *BASE_COMMAND[1:], "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "drivescape.cli" in imports
    assert not [name for name in ("numpy", "pyarrow", "numba", "torch") if name in imports]


def test_progress_is_shown_on_terminal_but_not_in_pipe(map_builder, tmp_path):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.make_trace([(10, 0), (90, 0)]).to_csv(tmp_path / "drive.csv")
    command = [
        *BASE_COMMAND,
        "match",
        "drive.csv",
        "--map",
        map_builder.write_extract(),
        "--out",
        "out",
    ]
    parent_fd, child_fd = pty.openpty()
    terminal_output = b""
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, stderr=child_fd, env=environment):
        os.close(child_fd)
        with open(parent_fd, "rb", buffering=0) as terminal, suppress(OSError):  # noqa: PTH123
            while text := terminal.read(4096):
                terminal_output += text
    assert b"Matching" in terminal_output
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_annotate_preserves_nanosecond_timestamps(cli, high_street, tmp_path, suffix):
    frame = high_street.make_trace(sample_line((0, 0), (900, 0)), range(91))
    frame["received"] = pd.Timestamp("2024-05-01 10:00:00.123456789")
    getattr(frame, f"to_{suffix}")(drive := tmp_path / f"drive.{suffix}", index=False)
    options = ["--map", high_street.write_extract(), "--out", tmp_path / "out", "--format", "csv"]
    assert "Fixes: 91 matched" in cli("annotate", drive, *options).out
    assert "10:00:00.123456789" in (tmp_path / "out/fixes.csv").read_text()
