"""Request helpers for the map that tests/serve/conftest.py serves."""

import numpy as np
import requests

from map_builder import sample_line

ROUTE = (0, 0), (1000, 0), (1000, 400)


def make_shape(map_builder, *vertices, **sampling_options):
    """Return Valhalla `shape` points at 1 Hz along `vertices`, or along ROUTE by default."""
    trace = map_builder.make_trace(sample_line(*(vertices or ROUTE), **sampling_options))
    return trace.assign(time=np.arange(len(trace)))[["lat", "lon", "time"]].to_dict("records")


def post_trace(server_url, **options):
    """Send `options` to /trace_attributes. `costing` defaults to auto."""
    return requests.post(f"{server_url}/trace_attributes", json={"costing": "auto"} | options)
