"""Running the manual's code blocks, and the example files that they refer to."""

import re
import shlex
import shutil
import socket
import subprocess
from contextlib import chdir

import pandas as pd
import pytest

from drivescape import RoadMap
from drivescape.cli import main
from project import ROOT
from simulated_signals import draw_street, write_clip, write_video

PAGES = sorted(
    str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
)
# These commands create environments, so .ci/run and .ci/installs run them.
_INSTALL_COMMANDS = re.compile(r"^(make|pip install)\b.*$", re.MULTILINE)
# Lines of `drivescape` commands and comments without shell syntax, which need no new process.
_PLAIN_COMMANDS = re.compile(r"(drivescape [-\w ./=:,]+(#.*)?\n)+")
_STOP_BACKGROUND_JOBS = "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"


def find_code_blocks(page, language):
    text = (ROOT / page).read_text("utf-8")
    return re.findall(rf"^```({language})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def write_example_files(directory):
    """Write the manual's example inputs to `directory`, which has the outputs of `dvc repro`."""
    shutil.copy(directory / "data/extract/helsinki/helsinki.osm.pbf", directory / "city.osm.pbf")
    shutil.copy(directory / "data/labels/helsinki.csv", directory / "sections.csv")
    shutil.copy(directory / "data/simulated/scores.csv", directory)
    shutil.copytree(directory / "data/map/helsinki", directory / "maps/city")
    fleet = pd.read_parquet(directory / "data/simulated/traces.parquet")
    # Two trips of each driver are enough to run the examples.
    trace_ids = fleet.drop_duplicates("trace_id").groupby("driver_id").head(2).trace_id
    fleet = fleet[fleet.trace_id.isin(trace_ids)]
    drive = fleet.loc[fleet.trace_id == fleet.trace_id[0], ["time", "lat", "lon"]]
    for name, fixes in {"fleet": fleet, "new-drivers": fleet[:9000], "monday": drive}.items():
        (directory / name).mkdir()
        fixes.to_csv(directory / name / "fixes.csv", index=False)
    drive.to_csv(directory / "tuesday.csv", index=False)
    points = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>{time.isoformat()}</time></trkpt>'
        for time, lat, lon in drive.itertuples(index=False)
    )
    (directory / "drive.gpx").write_text(f"<gpx><trk><trkseg>{points}</trkseg></trk></gpx>")
    names = {"shopping_zone": "school_zone", "tourist_zone": "harbour"}
    labels = pd.read_csv(directory / "sections.csv").rename(columns=names)
    labels.to_csv(directory / "my-labels.csv", index=False)
    trips = pd.DataFrame({"speed": [20, 21, 22, 80, 81, 83] * 9, "stops": range(54)})
    trips.to_parquet(directory / "trips.parquet")
    (directory / "mine.yaml").write_text(find_code_blocks("docs/maps.md", "yaml")[0][1])
    write_clip(directory / "dayClip6", [0])
    write_clip(directory / "dayClip9", [4])
    write_video(directory / "drive.mp4", [draw_street(["go"])[0]] * 3)


def run_page(page, directory, environment):
    """Run the code blocks of `page` in order, and raise if one fails."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = str(listener.getsockname()[1])
    frame = pd.read_csv(directory / "tuesday.csv").rename(columns={"time": "logged"})
    names = {"frame": frame, "RoadMap": RoadMap, "roads": RoadMap.load(directory / "maps/city")}
    for language, code in find_code_blocks(page, "sh|python"):
        if language == "python":
            with chdir(directory):
                exec(code, names)
        elif _PLAIN_COMMANDS.fullmatch(code):
            for line in code.splitlines():
                with chdir(directory), pytest.raises(SystemExit) as exit_info:
                    main(shlex.split(line, comments=True)[1:])
                assert exit_info.value.code == 0, line
        else:
            script = _STOP_BACKGROUND_JOBS + _INSTALL_COMMANDS.sub("", code).replace("8786", port)
            process = subprocess.run(
                ["bash", "-e", "-c", script],
                cwd=directory,
                env=environment,
                capture_output=True,
                text=True,
                check=False,
            )
            assert process.returncode == 0, code + process.stdout + process.stderr
