"""Load-test `drivescape serve` on loopback: trace throughput against pyvalhalla, and live latency.

    python benchmarks/serving.py CITY.osm.pbf --referee DIR --python PYTHON --work DIR

--referee is the evaluation harness of matching.py. Its Python environment also needs starlette,
uvicorn, httptools and uvloop, so that pyvalhalla runs behind the same HTTP server. This process
generates the load, on the same cores as the servers.
"""

import argparse
import asyncio
import gc
import json
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import requests
import uvloop
from pypolyline.cutil import decode_polyline
from websockets.asyncio.client import connect

from drivescape import RoadMap
from matching import EvaluationHarness, print_header, print_row

type Trip = list[dict[str, float]]  # fixes with lat, lon and time

HOST = "127.0.0.1"
CLIENT_COUNT = 4
WAY_ID_FILTER = {"action": "include", "attributes": ["shape", "edge.way_id", "matched.edge_index"]}
# Their values are specific to each server's graph or response.
INCOMPARABLE_ATTRIBUTES = {
    *("id", "admin_index", "end_node", "elapsed_time", "intersecting_edges"),
    *("begin_shape_index", "end_shape_index"),
}
TOLERANCES = {"length": 0.002, "begin_heading": 15, "end_heading": 15, "speed": 10}


@contextmanager
def start_server(*command: object) -> Iterator[int]:
    """Run `command` with a free --port, and yield that port once the server responds."""
    with socket.create_server((HOST, 0)) as free_socket:
        port = free_socket.getsockname()[1]
    arguments = [*map(str, command), "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    requests.get(f"http://{HOST}:{port}/health", timeout=300)
                    break
                except requests.ConnectionError:
                    time.sleep(0.2)
            yield port
        finally:
            process.terminate()


@dataclass
class HttpConnection:
    """A minimal HTTP client, so that generating the load uses little CPU time."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def from_port(cls, port: int) -> Self:
        return cls(*await asyncio.open_connection(HOST, port))

    async def send_post(self, path: str, body: bytes) -> bytes:
        """Return the response body. Raise RuntimeError unless the status is 2xx or 400."""
        head = f"POST {path} HTTP/1.1\r\nhost: {HOST}\r\ncontent-length: {len(body)}\r\n\r\n"
        self.writer.write(head.encode() + body)
        response_head = await self.reader.readuntil(b"\r\n\r\n")
        content_length = int(response_head.partition(b"content-length:")[2].split()[0])
        response_body = await self.reader.readexactly(content_length)
        if not response_head.startswith((b"HTTP/1.1 2", b"HTTP/1.1 400")):
            raise RuntimeError(response_body)
        return response_body


async def measure_throughput(port: int, bodies: list[bytes], duration_s: float) -> float:
    """Return the /trace_attributes requests per second that CLIENT_COUNT clients complete."""
    body_cycle = cycle(bodies)
    start_s = time.perf_counter()

    async def run_client() -> int:
        connection = await HttpConnection.from_port(port)
        request_count = 0
        while time.perf_counter() < start_s + duration_s:
            await connection.send_post("/trace_attributes", next(body_cycle))
            request_count += 1
        return request_count

    request_counts = await asyncio.gather(*(run_client() for _ in range(CLIENT_COUNT)))
    return sum(request_counts) / (time.perf_counter() - start_s)


async def measure_latencies_ms(
    port: int, trips: list[Trip], vehicle_count: int, duration_s: int, transport: str
) -> list[float]:
    """Send fixes at 1 Hz for `vehicle_count` vehicles, and return the latency of each fix.

    A latency is measured from the fix's scheduled time, so that it includes any backlog.
    """
    latencies_ms = []

    async def open_connection() -> Any:
        if transport == "HTTP":
            return await HttpConnection.from_port(port)
        return await connect(f"ws://{HOST}:{port}/stream", proxy=None, ping_interval=None)

    async def send_fixes(index: int, start_s: float) -> None:
        vehicle_id = vehicle_ids[index]
        connection = connections[index]
        trip = trips[index % len(trips)]
        first_fix = index * 37 % (len(trip) - duration_s)
        for elapsed_s, fix in enumerate(trip[first_fix : first_fix + duration_s]):
            scheduled_s = start_s + elapsed_s + index / vehicle_count
            await asyncio.sleep(scheduled_s - time.perf_counter())
            if transport == "HTTP":
                path = f"/vehicles/{vehicle_id}/fixes"
                response = await connection.send_post(path, json.dumps(fix).encode())
            else:
                await connection.send(json.dumps(fix | {"id": vehicle_id}))
                response = await connection.recv(decode=False)
            assert b"error_code" not in response, response
            latencies_ms.append(1000 * (time.perf_counter() - scheduled_s))

    setup_connection = await HttpConnection.from_port(port)
    vehicle_ids = [
        json.loads(await setup_connection.send_post("/vehicles", b"{}"))["id"]
        for _ in range(vehicle_count)
    ]
    connections = [await open_connection() for _ in vehicle_ids]
    gc.freeze()
    start_s = time.perf_counter() + 0.5
    await asyncio.gather(*(send_fixes(index, start_s) for index in range(vehicle_count)))
    return latencies_ms


def index_edges(response: dict) -> dict[str, dict]:
    """Return the edge and end-node attributes in `response`, by way id and end coordinates."""
    shape = np.round(decode_polyline(response["shape"].encode(), 6), 5).tolist()
    edges_by_key = {}
    for edge in response["edges"]:
        key = [edge["way_id"], shape[edge["begin_shape_index"]], shape[edge["end_shape_index"]]]
        edges_by_key[str(key)] = edge | edge["end_node"]
    return edges_by_key


def list_point_way_ids(response: dict) -> list[int | None]:
    """Return the way id of each matched point in `response`, or None if it has no edge."""
    way_ids = {index: edge.get("way_id") for index, edge in enumerate(response["edges"])}
    return [way_ids.get(point.get("edge_index")) for point in response["matched_points"]]


def is_equal_within_tolerance(name: str, value: Any, peer_value: Any) -> bool:
    if name not in TOLERANCES:
        return value == peer_value
    return abs((value - peer_value + 180) % 360 - 180) <= TOLERANCES[name]  # headings wrap at 360


def print_agreement(port: int, peer_port: int, bodies: list[bytes]) -> None:
    """Print how often the servers agree on each point's way, and on each edge attribute.

    Edges are paired if they have the same way id and end coordinates.
    """
    equal_counts = Counter()
    pair_counts = Counter()
    is_same_way = []
    for body in bodies:
        response, peer_response = (
            requests.post(f"http://{HOST}:{server_port}/trace_attributes", body, timeout=60).json()
            for server_port in (port, peer_port)
        )
        if "edges" not in peer_response:
            continue
        edges = index_edges(response)
        peer_edges = index_edges(peer_response)
        for key in edges.keys() & peer_edges.keys():
            for name in edges[key].keys() & peer_edges[key].keys() - INCOMPARABLE_ATTRIBUTES:
                pair_counts[name] += 1
                equal_counts[name] += is_equal_within_tolerance(
                    name, edges[key][name], peer_edges[key][name]
                )
        way_pairs = zip(
            list_point_way_ids(response), list_point_way_ids(peer_response), strict=True
        )
        is_same_way += [way_id == peer_way_id for way_id, peer_way_id in way_pairs]
    print(
        f"{np.mean(is_same_way):.1%} of {len(is_same_way)} points on the same way. "
        f"Of {pair_counts['way_id']} paired edges, equal:"
    )
    rates = (
        f"{name} {equal_counts[name] / count:.1%} of {count}"
        for name, count in sorted(pair_counts.items())
    )
    print(", ".join(rates), end="\n\n")


def print_throughput(port: int, peer_port: int, trips_by_interval: dict[int, list[Trip]]) -> None:
    print_header("Interval", "Fixes per trace", "Attributes", "Drivescape", "pyvalhalla", "Ratio")
    for (interval_s, trips), filters in product(trips_by_interval.items(), (None, WAY_ID_FILTER)):
        bodies = build_request_bodies(trips, filters)
        rate, peer_rate = (
            uvloop.run(measure_throughput(server_port, bodies, duration_s=4))
            for server_port in (port, peer_port)
        )
        print_row(
            f"{interval_s} s",
            round(np.mean([len(trip) for trip in trips])),
            "Way ids" if filters else "All",
            round(rate),
            round(peer_rate),
            f"{rate / peer_rate:.1f}",
        )
    print()


def print_latencies(port: int, trips: list[Trip], vehicle_count: int) -> None:
    print_header("Vehicles at 1 Hz", "Transport", "Median ms", "p99 ms", "Maximum ms")
    for transport in ("HTTP", "WebSocket"):
        latencies_ms = uvloop.run(measure_latencies_ms(port, trips, vehicle_count, 15, transport))
        percentiles_ms = np.percentile(latencies_ms, [50, 99, 100])
        print_row(vehicle_count, transport, *(f"{value:.1f}" for value in percentiles_ms))


def read_trips(drive_directory: Path) -> list[Trip]:
    traces = pd.read_csv(drive_directory / "traces.csv")
    traces["time"] = (pd.to_datetime(traces.time) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return [
        trip[["lat", "lon", "time"]].to_dict("records") for _, trip in traces.groupby("trace_id")
    ]


def build_request_bodies(trips: list[Trip], filters: dict | None = None) -> list[bytes]:
    options = {"costing": "auto", "shape_match": "map_snap"}
    if filters:
        options["filters"] = filters
    return [json.dumps(options | {"shape": trip}).encode() for trip in trips]


def build_valhalla_tiles(
    referee: EvaluationHarness, extract: Path, traces: Path, directory: Path
) -> Path:
    """Run Valhalla once on `traces` to build its tiles, and return its configuration file."""
    cache_directory = directory / extract.name
    arguments = [extract, traces, directory / "peer", f"--cache={cache_directory}", "--noise=5"]
    referee.run_script("peers.py", "valhalla", *arguments)
    return next(cache_directory.glob("*/valhalla.json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extract", type=Path)
    for name in ("--referee", "--python", "--work"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--vehicles", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    referee = EvaluationHarness(options.referee, options.python, options.work)
    drive_directories = {
        interval_s: referee.simulate_drives(options.extract, interval_s, 5, options.seed)
        for interval_s in (1, 15)
    }
    trips_by_interval = {
        interval_s: read_trips(directory) for interval_s, directory in drive_directories.items()
    }
    work_directory = options.work / "serving"
    valhalla_config = build_valhalla_tiles(
        referee, options.extract, drive_directories[15] / "traces.csv", work_directory
    )
    map_directory = work_directory / "map"
    RoadMap.from_osm(options.extract).save(map_directory)
    peer_script = Path(__file__).with_name("valhalla_peer.py")
    with start_server(sys.executable, "-m", "drivescape", "serve", "--map", map_directory) as port:
        with start_server(options.python, peer_script, valhalla_config) as peer_port:
            print_agreement(port, peer_port, build_request_bodies(trips_by_interval[1]))
            print_throughput(port, peer_port, trips_by_interval)
        print_latencies(port, trips_by_interval[1], options.vehicles)


if __name__ == "__main__":
    main()
