"""Writing matched traces as GPX 1.1."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.storage.files import write_atomically

_HEADER = (
    '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<gpx version="1.1" creator="Drivescape" xmlns="http://www.topografix.com/GPX/1/1">\n'
)
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FIX_COLUMNS = ["trace_id", "time", "lat", "lon", "status", "segment", "matched_lat", "matched_lon"]
# A track's name is its trace id followed by one of these.
_ROUTE_SUFFIX = ""
_FIXES_SUFFIX = " fixes"


def write_gpx(
    load_partitions: Callable[[], Iterable[tuple[pa.Table, pa.Table]]], path: Path
) -> None:
    """Write two GPX tracks per trace to `path`: the route, and the matched fixes with their times.

    Each unmatched fix becomes a waypoint named after its status. `load_partitions` yields the
    routes and fixes of complete traces. It is called twice, since waypoints must precede tracks.
    """
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="\n") as file,
    ):
        file.write(_HEADER)
        for _, fixes in load_partitions():
            file.writelines(_format_waypoints(fixes))
        for routes, fixes in load_partitions():
            file.writelines(_format_tracks(routes, fixes))
        file.write("</gpx>\n")


def _format_waypoints(fixes: pa.Table) -> Iterator[str]:
    """Yield a `wpt` element for each of `fixes` that has a position but no match."""
    for fix in _iterate_sorted_fixes(fixes.filter(pc.field("matched_lat").is_null())):
        if fix["lat"] is not None and fix["lon"] is not None:
            name = _format_element("name", fix["status"])
            description = _format_element("desc", fix["trace_id"])
            children = _format_time(fix) + name + description
            yield _format_point("wpt", fix["lat"], fix["lon"], children)


def _format_tracks(routes: pa.Table, fixes: pa.Table) -> Iterator[str]:
    """Yield the XML of each trace's two tracks, with one `trkseg` per matched segment."""
    # Track points by trace id, then by track name suffix and segment.
    traces: dict[str, dict[tuple[str, int], list[str]]] = defaultdict(lambda: defaultdict(list))
    for route in routes.select(["trace_id", "segment", "geometry"]).to_pylist():
        vertices = shapely.get_coordinates(shapely.from_wkb(route["geometry"]))
        traces[route["trace_id"]][_ROUTE_SUFFIX, route["segment"]] = [
            _format_point("trkpt", lat, lon, "") for lon, lat in vertices
        ]
    for fix in _iterate_sorted_fixes(fixes.filter(pc.field("matched_lat").is_valid())):
        point = _format_point("trkpt", fix["matched_lat"], fix["matched_lon"], _format_time(fix))
        traces[fix["trace_id"]][_FIXES_SUFFIX, fix["segment"]].append(point)
    for trace_id, segments in traces.items():
        for track_suffix in (_ROUTE_SUFFIX, _FIXES_SUFFIX):
            track = [points for (suffix, _), points in segments.items() if suffix == track_suffix]
            if track:
                yield from _format_track(trace_id + track_suffix, track)


def _iterate_sorted_fixes(fixes: pa.Table) -> Iterator[dict[str, Any]]:
    table = fixes.select(_FIX_COLUMNS).sort_by([("segment", "ascending"), ("time", "ascending")])
    return (fix for batch in table.to_batches(10_000) for fix in batch.to_pylist())


def _format_time(fix: dict[str, Any]) -> str:
    time = fix["time"]
    return _format_element("time", time.isoformat().replace("+00:00", "Z")) if time else ""


def _format_element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(_INVALID_XML_CHARACTERS.sub('', text))}</{tag}>"


def _format_point(tag: str, lat: float, lon: float, children: str) -> str:
    return f'<{tag} lat="{lat:.7f}" lon="{lon:.7f}">{children}</{tag}>\n'


def _format_track(name: str, segments: Iterable[list[str]]) -> Iterator[str]:
    yield f"<trk>{_format_element('name', name)}\n"
    for points in segments:
        yield "<trkseg>\n"
        yield from points
        yield "</trkseg>\n"
    yield "</trk>\n"
