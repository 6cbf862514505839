"""Nearest-link search for Shapely geometries."""

from collections.abc import Iterator

import numpy as np
import shapely

from drivescape.core.arrays import Bools, Floats, Geometries, Ints, make_batch_slices
from drivescape.core.groups import argmin_by_group
from drivescape.roads.graph import Graph
from drivescape.roads.link_geometry import build_link_lines, find_links_in_boxes

_GEOMETRIES_PER_BATCH = 500
# The hash grid is searched with each radius in turn. An STR tree handles the few geometries that
# remain, and those that are so wide that they would cover too many cells.
_GRID_SEARCH_RADII = (15.0, 40.0, 100.0, 260.0)
_MAX_GRID_SEARCH_WIDTH = 3000.0


class LinkSearch:
    """A nearest-link search on `graph`. Geometries and distances are in projected coordinates."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._lines = np.full(len(graph.way_ids), None, object)
        self._has_line = np.zeros(len(graph.way_ids), bool)

    def get_lines(self, link_ids: Ints) -> Geometries:
        """Return the LineStrings of `link_ids`, built lazily since many links are near no POI."""
        missing_ids = np.unique(link_ids[~self._has_line[link_ids]])
        self._lines[missing_ids] = build_link_lines(self._graph, missing_ids)
        self._has_line[missing_ids] = True
        return self._lines[link_ids]

    def find_nearest_links(
        self, geometries: Geometries, is_eligible: Bools, max_distance: Floats
    ) -> tuple[Ints, Floats]:
        """Return each geometry's nearest eligible link, and the distance to it.

        The distance is infinite if it exceeds the geometry's `max_distance`.
        """
        nearest_links = np.zeros(len(geometries), np.int64)
        min_distances = np.full(len(geometries), np.inf)

        def update_nearest(rows: Ints, links: Ints) -> None:
            distances = shapely.distance(geometries[rows], self.get_lines(links))
            np.minimum.at(min_distances, rows, distances)
            is_nearest = distances == min_distances[rows]
            rows = rows[is_nearest]
            links = links[is_nearest]
            # Several links may touch a large footprint. Break ties by centroid distance, then id.
            is_tied = np.bincount(rows)[rows] > 1
            costs = np.zeros(len(rows))
            centroids = shapely.centroid(geometries[rows[is_tied]])
            costs[is_tied] = shapely.distance(centroids, self.get_lines(links[is_tied]))
            order = np.argsort(links, kind="stable")
            best = order[argmin_by_group(rows[order], costs[order])]
            nearest_links[rows[best]] = links[best]

        bounds = shapely.bounds(geometries)
        is_wide = (bounds[:, 2:] - bounds[:, :2]).max(axis=1, initial=0) > _MAX_GRID_SEARCH_WIDTH
        pending = np.flatnonzero(~is_wide)
        for radius in _GRID_SEARCH_RADII:
            radii = np.minimum(np.minimum(min_distances[pending], max_distance[pending]), radius)
            for rows, links in self._iterate_candidates(bounds[pending], radii, is_eligible):
                update_nearest(pending[rows], links)
            pending = pending[np.minimum(min_distances[pending], max_distance[pending]) > radius]
        pending = np.r_[pending, np.flatnonzero(is_wide)]
        eligible_links = np.flatnonzero(is_eligible)
        if len(pending) and len(eligible_links):
            # This node capacity is 3 times as fast as the default.
            tree = shapely.STRtree(self.get_lines(eligible_links), node_capacity=2)
            rows, tree_indices = tree.query_nearest(geometries[pending])
            update_nearest(pending[rows], eligible_links[tree_indices])
        return nearest_links, np.where(min_distances <= max_distance, min_distances, np.inf)

    def _iterate_candidates(
        self, bounds: Floats, radii: Floats, is_eligible: Bools
    ) -> Iterator[tuple[Ints, Ints]]:
        """Yield batches of (row, eligible link) pairs whose bounding boxes are within `radii`."""
        search_boxes = bounds + (radii[:, None] + 1e-6) * [-1, -1, 1, 1]
        for batch in make_batch_slices(len(search_boxes), _GEOMETRIES_PER_BATCH):
            rows, links = find_links_in_boxes(self._graph, search_boxes[batch])
            rows = batch.start + rows[is_eligible[links]]
            links = links[is_eligible[links]]
            west, south, east, north = search_boxes[rows].T
            link_boxes = self._graph.boxes[links]
            intersects = (link_boxes["west"] <= east) & (link_boxes["east"] >= west)
            intersects &= (link_boxes["south"] <= north) & (link_boxes["north"] >= south)
            yield rows[intersects], links[intersects]
