"""The binary format of `Tracker.save`: a checksum, then compressed JSON and matcher memory."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from copy import copy
from datetime import datetime
from functools import cache
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import hash_repr
from drivescape.matching.online import MEMORY_LAYOUT_ID
from drivescape.roads.road_map import RoadMap
from drivescape.tracking.history import TrackerHistory
from drivescape.tracking.input_validation import format_time
from drivescape.zones.model import ZoneModel

_CHECKSUM_BYTES = 16
# Increment it when the meaning of a saved state changes, and migrate earlier versions.
_STATE_VERSION = 2
_VERSION_1_CODE_FINGERPRINT = "265e7fc7714cbbe9"  # version 1 has the same content as version 2


class SavedState(NamedTuple):
    """The parts of a tracker that are saved."""

    history: TrackerHistory
    route_arcs: Sequence[int]
    matcher_memory: bytes


def encode_state(state: SavedState, roads: RoadMap, model: ZoneModel) -> bytes:
    """Serialise `state`, with a checksum that also covers `roads` and `model`."""
    history = copy(state.history)
    # JSON has no datetime type, so each time has a flag that shows whether it was one.
    history.unsettled = [
        ([format_time(time), isinstance(time, datetime | np.datetime64)], fix_index, estimate)
        for time, fix_index, estimate in history.unsettled
    ]
    document = [_get_history_adapter().dump_python(history, by_alias=True), list(state.route_arcs)]
    json_bytes = json.dumps(document, default=sorted).encode()
    payload = zlib.compress(json_bytes + b"\n" + state.matcher_memory, 1)
    return _compute_checksum(_compute_state_key(roads, model), payload) + payload


def decode_state(saved: bytes, roads: RoadMap, model: ZoneModel) -> SavedState:
    """Deserialise `saved`. Raise DrivescapeError unless it was saved with `roads` and `model`."""
    checksum = saved[:_CHECKSUM_BYTES]
    payload = saved[_CHECKSUM_BYTES:]
    if not any(
        checksum == _compute_checksum(compute_key(roads, model), payload)
        for compute_key in (_compute_state_key, _compute_version_1_state_key)
    ):
        raise DrivescapeError(
            "The saved state is damaged, or was saved with another map, zone model or state "
            "format. Use a new tracker, which needs only a few fixes to match its road."
        )
    json_bytes, _, matcher_memory = zlib.decompress(payload).partition(b"\n")
    history_fields, route_arcs = json.loads(json_bytes)
    history = _get_history_adapter().validate_python(history_fields)
    history.unsettled = [
        (datetime.fromisoformat(time) if time and is_datetime else time, fix_index, estimate)
        for (time, is_datetime), fix_index, estimate in history.unsettled
    ]
    return SavedState(history, route_arcs, matcher_memory)


@cache
def _get_history_adapter() -> TypeAdapter[TrackerHistory]:
    return TypeAdapter(TrackerHistory)


def _compute_state_key(roads: RoadMap, model: ZoneModel) -> str:
    """Hash everything that a saved state depends on, since the kernels do not validate one."""
    return hash_repr([_STATE_VERSION, MEMORY_LAYOUT_ID, roads.id, model.digest])


def _compute_version_1_state_key(roads: RoadMap, model: ZoneModel) -> str:
    graph = roads.graph
    arrays = graph.way_ids, graph.vertex_starts, graph.centre
    checksums = roads.get_derived(
        "checksum", lambda: [zlib.crc32(values.view(np.uint8)) for values in arrays]
    )
    return hash_repr([checksums, len(graph.turns), model.digest, _VERSION_1_CODE_FINGERPRINT])


def _compute_checksum(state_key: str, payload: bytes) -> bytes:
    return hashlib.sha256(state_key.encode() + payload).digest()[:_CHECKSUM_BYTES]
