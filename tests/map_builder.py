"""Small OSM extracts and traces, specified in metres east and north of an origin."""

from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd
import shapely
from pyproj import Proj

from drivescape import RoadMap

START_TIME = pd.Timestamp("2024-05-01T08:00:00Z")


def make_rectangle(x, y, width, height):
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)]


class MapBuilder:
    """Builds an extract. Equal points share a node; a third coordinate makes a point distinct."""

    def __init__(self, directory, lon=9.0, lat=48.0):
        self.directory = directory
        self.projection = Proj(proj="aeqd", lon_0=lon, lat_0=lat, ellps="WGS84")
        self.node_ids, self.node_tags, self.missing = {}, {}, set()
        self.ways = []
        self.relations = []

    def add_node(self, point, **tags):
        node_id = self.node_ids.setdefault(tuple(point), len(self.node_ids) + 1)
        self.node_tags.setdefault(node_id, {}).update(tags)
        return node_id

    def add_way(self, *points, **tags):
        self.ways.append(([self.add_node(point) for point in points], tags))
        return len(self.ways)

    def add_road(self, *points, **tags):
        return self.add_way(*points, **{"highway": "residential"} | tags)

    def add_relation(self, *members, **tags):
        """Add a relation and return its id. Each of `members` is (type, id, role)."""
        self.relations.append((members, tags))
        return len(self.relations)

    def add_restriction(self, before, via, after, **tags):
        members = [
            ("way", before, "from"),
            ("node", self.add_node(via), "via"),
            ("way", after, "to"),
        ]
        return self.add_relation(*members, type="restriction", **tags)

    def write_extract(self, name="map.osm"):
        def format_tags(tags):
            pairs = ((key.replace("__", ":"), value) for key, value in tags.items())
            return "".join(f"<tag k={quoteattr(k)} v={quoteattr(v)}/>" for k, v in pairs)

        lines = ['<osm version="0.6">']
        for point, node_id in self.node_ids.items():
            if point not in self.missing:
                lon, lat = self.projection(*point[:2], inverse=True)
                tags = format_tags(self.node_tags[node_id])
                lines.append(f'<node id="{node_id}" lon="{lon:.7f}" lat="{lat:.7f}">{tags}</node>')
        for way_id, (nodes, tags) in enumerate(self.ways, 1):
            refs = "".join(f'<nd ref="{node}"/>' for node in nodes)
            lines.append(f'<way id="{way_id}">{refs}{format_tags(tags)}</way>')
        for relation_id, (members, tags) in enumerate(self.relations, 1):
            refs = "".join('<member type="{}" ref="{}" role="{}"/>'.format(*m) for m in members)
            lines.append(f'<relation id="{relation_id}">{refs}{format_tags(tags)}</relation>')
        (self.directory / name).write_text("\n".join([*lines, "</osm>"]), encoding="utf-8")
        return self.directory / name

    def build_map(self, **options):
        return RoadMap.from_osm(self.write_extract(), **options)

    def make_trace(self, points, seconds=None, **columns):
        """Return a frame of fixes at `seconds`: 1 Hz if that is None, and no times if False."""
        lon, lat = self.projection(*np.array(points, float).T, inverse=True)
        frame = pd.DataFrame({"trace_id": "t", "lat": lat, "lon": lon} | columns)
        if seconds is not False:
            seconds = np.arange(len(frame)) if seconds is None else seconds
            frame["time"] = START_TIME + pd.to_timedelta(seconds, unit="s")
        return frame

    def project_to_metres(self, wkb):
        return shapely.transform(shapely.from_wkb(wkb), self.projection, interleaved=False)


def sample_line(*corners, step_m=10.0, noise_m=0.0, seed=0):
    """Return equally spaced points on the polyline `corners`, including both ends."""
    line = shapely.LineString(corners)
    distances = np.linspace(0, line.length, round(line.length / step_m) + 1)
    points = shapely.get_coordinates(shapely.line_interpolate_point(line, distances))
    return points + np.random.default_rng(seed).normal(0, noise_m, points.shape)
