"""Simulated drives on a real map."""

import numpy as np
import pandas as pd
import shapely

from drivescape.roads.link_geometry import build_link_lines
from map_builder import START_TIME


def simulate_random_drive(roads, rng, interval_s, noise_m, length_m=900, speed_m_s=8):
    """Return the fixes and true link ids of a legal random walk that repeats no link."""
    graph = roads.graph
    path = []
    while graph.arcs["length_m"][path].sum() < length_m:
        candidates = np.arange(len(graph.arcs))
        if path:
            arc = graph.arcs[path[-1]]
            turns = graph.turns[arc["first_turn"] :][: arc["turn_count"]]
            candidates = turns["to_arc"][~turns["banned"] & (turns["cosine"] > -0.5)]
        arcs = graph.arcs[candidates]
        legal = (
            ~arcs["wrong_way"]
            & (arcs["access"] == 0)
            & ~np.isin(candidates >> 1, np.array(path, int) >> 1)
        )
        path = [*path, rng.choice(candidates[legal])] if legal.any() else []

    arcs = np.array(path)
    lines = build_link_lines(graph, arcs >> 1)
    lines[arcs & 1 == 1] = shapely.reverse(lines[arcs & 1 == 1])
    driven_m = np.arange(1, length_m, speed_m_s * interval_s)
    line = shapely.LineString(shapely.get_coordinates(lines))
    xy = shapely.get_coordinates(shapely.line_interpolate_point(line, driven_m))
    lon, lat = roads.projection.to_lonlat(xy + rng.normal(0, noise_m, xy.shape)).T
    time = START_TIME + pd.to_timedelta((driven_m * 1000 / speed_m_s).astype(int), unit="ms")
    links = arcs[np.searchsorted(np.cumsum(shapely.length(lines)), driven_m)] >> 1
    return pd.DataFrame({"time": time, "lat": lat, "lon": lon}), links
