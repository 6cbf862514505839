"""A `drivescape serve` process on loopback, and the map that it serves."""

import subprocess
import sys

import pytest
import requests

from map_builder import MapBuilder


@pytest.fixture(scope="session")
def served_map(tmp_path_factory):
    """The builder of the map, which is saved in the subdirectory `map` of its directory."""
    builder = MapBuilder(tmp_path_factory.mktemp("served_map"))
    builder.add_road(
        (0, 0),
        (500, 0),
        (1000, 0),
        name="High Street",
        highway="primary",
        maxspeed="30 mph",
        lanes="4",
        surface="asphalt",
    )
    builder.add_road((1000, 0), (1000, 500), highway="service", oneway="yes", bridge="yes")
    builder.add_road((1000, 0), (2000, 0), highway="primary")
    builder.add_road((500, 0), (500, -300))
    builder.add_road((0, 3000), (1000, 3000))
    builder.add_node((500, 0), barrier="toll_booth")
    builder.add_node((700, 12), amenity="fuel")
    builder.build_map().save(builder.directory / "map")
    return builder


@pytest.fixture(scope="session")
def server_url(served_map):
    command = [
        *(sys.executable, "-m", "drivescape", "serve"),
        *("--map", served_map.directory / "map", "--port", "0"),
        *("--max-body-bytes", "300000", "--max-fixes", "3000", "--timeout-s", "3"),
        *("--allow-host", "maps.example", "--allow-origin", "https://app.example"),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        url = process.stdout.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        assert requests.get(f"{url}/health").json()["status"] == "ok"
        yield url
        process.terminate()
