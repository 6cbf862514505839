"""The OpenAPI document: its published names, and the server's conformance to it."""

import subprocess
import sys

import requests

OPERATION_IDS = {
    "get_health",
    "get_trace_attributes",
    "post_trace_attributes",
    "post_add_vehicle",
    "post_take_fix",
    "put_set_route",
    "get_last_state",
    "delete_remove_vehicle",
}
SCHEMA_NAMES = {
    "Admission",
    "Ahead",
    "Directions",
    "Filters",
    "Fix",
    "Health",
    "Horizon",
    "LinkAhead",
    "NewVehicle",
    "Point",
    "Problem",
    "Route",
    "Settled",
    "TraceAnswer",
    "TraceOptions",
    "TraceRequest",
    "TrackerState",
    "Waypoint",
    "ZoneAhead",
}


def test_operation_ids_and_schema_names_are_stable(server_url):
    document = requests.get(f"{server_url}/openapi.json").json()
    operations = [item for path in document["paths"].values() for item in path.values()]
    assert {operation["operationId"] for operation in operations} == OPERATION_IDS
    assert document["components"]["schemas"].keys() == SCHEMA_NAMES


def test_server_passes_schemathesis_checks(server_url, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(
        '[checks]\nnot_a_server_error.expected-statuses = ["2xx", "4xx", "501"]\n'
    )
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{server_url}/openapi.json"),
        "--max-examples=25",
        "--seed=1",
        # A schema-valid request may still be rejected, such as a trace that follows no road.
        "--exclude-checks=positive_data_acceptance",
        "--generation-database=none",
    ]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout[-6000:] + process.stderr
