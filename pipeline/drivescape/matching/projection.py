"""Conversion between WGS84 degrees and a map's plane in kernels, without temporary arrays."""

from typing import Any

import numpy as np

from drivescape.core.arrays import Floats
from drivescape.core.geodesy import compute_local_frame, project_to_plane, unproject_from_plane
from drivescape.core.jit import inline_kernel, kernel, register_kernel_helper
from drivescape.core.records import RecordArray
from drivescape.roads.graph import Graph

for _helper in (compute_local_frame, unproject_from_plane, project_to_plane):
    register_kernel_helper(_helper)


@inline_kernel
def project_point(graph: Graph, lon: float, lat: float) -> tuple[float, float, float]:
    """Return `x` and `y` in the plane of `graph`, and the local scale in metres per unit."""
    return project_to_plane(graph.centre[0], graph.centre[1], lon, lat)


def unproject_points(graph: Graph, points: RecordArray[Any]) -> Floats:
    """Return a row of longitude and latitude for each of `points`, which have `x` and `y`."""
    coordinates = np.column_stack([points["x"], points["y"]])
    _unproject_in_place(graph.centre, coordinates)
    return coordinates


@kernel
def _unproject_in_place(centre: Floats, coordinates: Floats) -> None:
    lon, lat = centre[0], centre[1]
    frame = compute_local_frame(lat)
    for row in range(len(coordinates)):
        coordinates[row, 0], coordinates[row, 1] = unproject_from_plane(
            lon, lat, frame, coordinates[row, 0], coordinates[row, 1]
        )
