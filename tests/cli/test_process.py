"""Handling of SIGINT, closed pipes and repeated options."""

import os
import subprocess
import sys

import pytest

# Replaces `RoadMap.save` with code that discards or converts the interrupt, as some libraries do.
INTERRUPTED_BUILD_SCRIPT = """
import signal, sys, time
from drivescape import RoadMap
from drivescape.cli import main

class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def save_with_interrupt(roads, directory):
    original_save(roads, directory)
    if behaviour == "finaliser":
        Finaliser()
        time.sleep(30)
        print("not interrupted", file=sys.stderr)
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        if behaviour == "converted":
            raise ImportError from None
        if behaviour == "propagated":
            raise

behaviour = sys.argv.pop(1)
original_save = RoadMap.save
RoadMap.save = save_with_interrupt
main()
"""


@pytest.mark.parametrize("behaviour", ["propagated", "converted", "discarded", "finaliser"])
def test_interrupt_exits_with_status_130_and_no_output(street_builder, tmp_path, behaviour):
    arguments = [
        behaviour,
        "build",
        street_builder.write_extract(),
        "--no-pois",
        "--out",
        tmp_path / "map",
    ]
    process = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_BUILD_SCRIPT, *arguments],
        capture_output=True,
        check=False,
    )
    assert (process.returncode, process.stderr) == (130, b"")
    assert not (tmp_path / "map").exists()


def test_closed_pipe_does_not_discard_the_result(street_builder, tmp_path):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [
        sys.executable,
        "-m",
        "drivescape",
        "build",
        street_builder.write_extract(),
        "--out",
        tmp_path / "m",
    ]
    process = subprocess.run(command, stdout=write_end, stderr=write_end, check=False)
    os.close(write_end)
    assert process.returncode == 0
    assert (tmp_path / "m/links.parquet").is_file()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--map a --map b", "--map takes one value, but was passed 2 times"),
        ("--map a --noise-m=5 --noise-m 6", "--noise-m takes one value, but was passed 2 times"),
        (
            "--map a --day-first --month-first",
            "--day-first/--month-first takes one value, but was passed 2",
        ),
        ("--map a --column lat=x --column lat=y", "the role 'lat' twice"),
    ],
)
def test_repeated_option_is_rejected(cli, tmp_path, options, expected):
    outcome = cli("annotate", "drive.csv", *options.split(), "--out", tmp_path / "out")
    assert outcome.code == 2
    assert expected in outcome.err
