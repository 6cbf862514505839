"""Converting Google Timeline exports to records. The older `Records.json` needs no conversion."""

import datetime as dt
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.traces.formats.recording import (
    RawRecord,
    Recording,
    make_source_table,
    records_to_table,
)
from drivescape.traces.formats.vendors.layouts import classify_activity

# Path times are rounded to minutes, so path points this near a measurement would be out of order.
_MIN_PATH_POINT_SEPARATION = dt.timedelta(seconds=90)
# A ferry may carry the vehicle, and an unknown activity may be driving.
_ROAD_ACTIVITIES = ("driving", "ferry", "stationary", None)
_ENDPOINTS = ("start", "end")


class _Movement(NamedTuple):
    """The interval of an activity segment, and the result of `classify_activity` for it."""

    start: dt.datetime
    end: dt.datetime
    activity: str | None


def is_timeline(content: Any) -> bool:
    """Return whether the JSON `content` is a Timeline export.

    Android writes one object, iOS a list of segments, and Takeout one object per month.
    """
    if isinstance(content, dict):
        return not {"semanticSegments", "rawSignals", "timelineObjects"}.isdisjoint(content)
    return isinstance(content, list) and any(
        "timelinePath" in item
        or ("startTime" in item and isinstance(item.get("activity") or item.get("visit"), dict))
        for item in content
        if isinstance(item, dict)
    )


def read_timeline(content: Any, path: Path) -> Recording:
    """Return the fixes in `content` by time, except those on foot, on a train and the like.

    Each such movement ends a trace, so that no route is inferred across it.
    """
    sections = content if isinstance(content, dict) else {"semanticSegments": content}
    counts = RecordCounts(_count_records(sections))
    movements = sorted(_iterate_movements(sections), key=lambda movement: movement.start)
    start_times = [movement.start for movement in movements]
    breaks = [movement.start for movement in movements if movement.activity not in _ROAD_ACTIVITIES]
    fixes = []
    for fix in _extract_fixes(sections, counts):
        if "activity" not in fix:
            # A fix at the boundary of two movements may belong to either, so a drive gets it.
            index = bisect_right(start_times, fix["time"])
            nearby_movements = movements[max(index - 2, 0) : index]
            activities = [item.activity for item in nearby_movements if fix["time"] <= item.end]
            fix["activity"] = min(activities, key=lambda name: name != "driving", default=None)
        if fix["activity"] in _ROAD_ACTIVITIES:
            fixes.append(fix)
        else:
            counts.exclude_records(ExclusionReason.NON_ROAD_ACTIVITY, label=fix["activity"])
    source_table = make_source_table(path, records_to_table(fixes, path), counts, "record")
    break_counts = [bisect_left(breaks, fix["time"]) for fix in fixes]
    tracks, track_indices = np.unique(break_counts, return_inverse=True)
    if len(tracks) in (1, len(fixes)):  # a time that is constant in every track would be dropped
        return Recording(source_table)
    vehicle_ids = pa.repeat(path.name.partition(".")[0], len(fixes))
    return Recording(source_table, track_indices=track_indices, vehicle_ids=vehicle_ids)


def _extract_fixes(sections: RawRecord, counts: RecordCounts) -> list[RawRecord]:
    """Return the measured positions, and path points and endpoints in their gaps, by time."""
    segments = sections.get("semanticSegments", ())
    fixes = [
        *_iterate_signal_fixes(sections.get("rawSignals", ()), counts),
        *_iterate_takeout_fixes(sections.get("timelineObjects", ()), counts),
    ]
    for coarse_fixes in (_iterate_path_fixes(segments, counts), _iterate_endpoints(segments)):
        times = sorted(fix["time"] for fix in fixes)
        for fix in coarse_fixes:
            start = bisect_left(times, fix["time"] - _MIN_PATH_POINT_SEPARATION)
            end = bisect_left(times, fix["time"] + _MIN_PATH_POINT_SEPARATION)
            if start == end:
                fixes.append(fix)
            else:
                counts.exclude_records(ExclusionReason.TIMELINE_PATH_POINT)
    return sorted(fixes, key=lambda fix: fix["time"])


def _count_records(sections: RawRecord) -> int:
    """Count signals, path points, both endpoints of each activity, and segments with neither."""
    record_count = len(sections.get("rawSignals", ()))
    for segment in sections.get("semanticSegments", ()):
        record_count += len(segment.get("timelinePath", ())) + 2 * _has_endpoints(segment) or 1
    for item in sections.get("timelineObjects", ()):
        activity = item.get("activitySegment") or {}
        record_count += 2 if activity else 1
        record_count += len(activity.get("simplifiedRawPath", {}).get("points", ()))
        record_count += len(activity.get("waypointPath", {}).get("waypoints", ()))
    return record_count


def _has_endpoints(segment: RawRecord) -> bool:
    return all(endpoint in (segment.get("activity") or {}) for endpoint in _ENDPOINTS)


def _get_activity(segment: RawRecord) -> str | None:
    """Return the activity of `segment`, which is from a phone's export or from a monthly file."""
    candidate = (segment.get("activity") or {}).get("topCandidate", {})
    return classify_activity(candidate.get("type") or segment.get("activityType") or "")


def _parse_endpoint_time(segment: RawRecord, endpoint: str) -> dt.datetime:
    """Return the time of `endpoint`, which is "start" or "end", of `segment` in any export."""
    duration = segment.get("duration", {})
    name = f"{endpoint}Timestamp"
    return _parse_time(
        duration.get(name) or duration.get(f"{name}Ms") or segment[f"{endpoint}Time"]
    )


def _iterate_movements(sections: RawRecord) -> Iterator[_Movement]:
    monthly_segments = (item.get("activitySegment") for item in sections.get("timelineObjects", ()))
    for segment in (*sections.get("semanticSegments", ()), *filter(None, monthly_segments)):
        if activity := _get_activity(segment):
            start, end = (_parse_endpoint_time(segment, endpoint) for endpoint in _ENDPOINTS)
            yield _Movement(start, end, activity)


def _iterate_endpoints(segments: list[RawRecord]) -> Iterator[RawRecord]:
    """Yield the first and last position of each activity in a phone's export."""
    for segment in filter(_has_endpoints, segments):
        for endpoint in _ENDPOINTS:
            position = segment["activity"][endpoint]
            yield _parse_position(position if isinstance(position, str) else position["latLng"]) | {
                "time": _parse_endpoint_time(segment, endpoint),
                "activity": _get_activity(segment),
            }


def _parse_time(text: str) -> dt.datetime:
    """Return `text`, in Unix milliseconds or ISO 8601, as a UTC datetime."""
    if text.isdigit():
        return dt.datetime.fromtimestamp(int(text) / 1e3, dt.UTC)
    time = dt.datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or dt.UTC).astimezone(dt.UTC)


def _parse_position(text: str) -> RawRecord:
    """Return `lat` and `lon` from `text` such as `48.1°, 11.5°` or `geo:48.1,11.5`."""
    lat, lon = (float(field.strip(" °Â")) for field in text.removeprefix("geo:").split(","))
    return {"lat": lat, "lon": lon}


def _iterate_signal_fixes(signals: list[RawRecord], counts: RecordCounts) -> Iterator[RawRecord]:
    for signal in signals:
        if position := signal.get("position"):
            yield _parse_position(position.get("LatLng") or position["point"]) | {
                "time": _parse_time(position["timestamp"]),
                "accuracy": position.get("accuracyMeters"),
                "speed_mps": position.get("speedMetersPerSecond"),
                "source": position.get("source"),
            }
        else:
            counts.exclude_records(ExclusionReason.OTHER_MESSAGE)


def _iterate_path_fixes(segments: list[RawRecord], counts: RecordCounts) -> Iterator[RawRecord]:
    for segment in segments:
        if not (segment.get("timelinePath") or _has_endpoints(segment)):
            counts.exclude_records(ExclusionReason.TIMELINE_SUMMARY)
        for point in segment.get("timelinePath", ()):
            offset_min = float(point.get("durationMinutesOffsetFromStartTime", 0))
            time = _parse_time(point.get("time") or segment["startTime"])
            time += dt.timedelta(minutes=offset_min)
            yield _parse_position(point["point"]) | {"time": time}


def _iterate_takeout_fixes(objects: list[RawRecord], counts: RecordCounts) -> Iterator[RawRecord]:
    """Yield the endpoints and raw path points of each activity in a monthly Takeout file."""
    for item in objects:
        if not (segment := item.get("activitySegment")):
            counts.exclude_records(ExclusionReason.TIMELINE_SUMMARY)
            continue
        waypoints = segment.get("waypointPath", {}).get("waypoints", ())
        counts.exclude_records(ExclusionReason.UNTIMED_POINT, len(waypoints))
        activity = _get_activity(segment)
        for endpoint in _ENDPOINTS:
            if "latitudeE7" in (location := segment.get(f"{endpoint}Location", {})):
                position = _parse_e7_position(location["latitudeE7"], location["longitudeE7"])
                time = _parse_endpoint_time(segment, endpoint)
                yield position | {"time": time, "activity": activity}
            else:
                counts.exclude_records(ExclusionReason.BLANK)
        for point in segment.get("simplifiedRawPath", {}).get("points", ()):
            yield _parse_e7_position(point["latE7"], point["lngE7"]) | {
                "time": _parse_time(point.get("timestamp") or point["timestampMs"]),
                "accuracy": point.get("accuracyMeters"),
                "activity": activity,
            }


def _parse_e7_position(lat_e7: int, lon_e7: int) -> RawRecord:
    """Return `lat` and `lon` in degrees. Some exports have negative values as unsigned integers."""
    lat, lon = (((value + 2**31) % 2**32 - 2**31) / 1e7 for value in (lat_e7, lon_e7))
    return {"lat": lat, "lon": lon}
