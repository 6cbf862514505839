"""Online map matching: one fix at a time, in constant memory, with the batch matcher's kernels."""

import threading
from typing import Any, NamedTuple

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.matching import costs
from drivescape.matching.costs import HmmParameters
from drivescape.matching.hmm.gaps import OutageLocations
from drivescape.matching.hmm.online_selection import ODDS
from drivescape.matching.hmm.placement import locate_fixes
from drivescape.matching.hmm.records import MATCHED_FIX, MatchedFixArray, SearchWorkspace
from drivescape.matching.online_memory import (
    MEMORY_SPECS,
    PROVISIONAL,
    allocate_buffers,
    allocate_memory,
    hash_layout,
)
from drivescape.matching.online_update import update_memory
from drivescape.roads.road_map import RoadMap

# Identifies the byte layout of `OnlineMatcher.to_bytes` in saved tracker states. It changes with
# the shapes and field types, but not with the field names. A released layout keeps its released id.
_RELEASED_LAYOUT_IDS = {"ef8cff695362d9d7": "ff00332731716f96"}
_LAYOUT_HASH = hash_layout(MEMORY_SPECS.values())
MEMORY_LAYOUT_ID = _RELEASED_LAYOUT_IDS.get(_LAYOUT_HASH, _LAYOUT_HASH)


class MatchedPosition(NamedTuple):
    """The matched position of a fix. If `arc` is -1, `status` says why it is unmatched."""

    x: float
    y: float
    offset_m: float
    error_m: float
    confidence: float
    uncertainty_m: float
    status: int
    arc: int


class OnlineMatcher:
    """A causal map matcher for one vehicle.

    An instance is small, because the large search arrays belong to the calling thread.
    """

    def __init__(self, roads: RoadMap, params: HmmParameters) -> None:
        self._graph = roads.graph
        self._terminals = OutageLocations.from_map(roads).terminals
        # Online decoding cannot rewind, so each search explores the whole beam.
        self._params = params._replace(search_beam_fraction=1.0, sparse_search_beam_fraction=1.0)
        self._thread_local = roads.get_derived(OnlineMatcher, threading.local)
        self._memory = allocate_memory()
        # Outside kernels, a record's fields are read by key.
        self._state: Any = self._memory.state[0]
        self._window: MatchedFixArray = np.empty(0, MATCHED_FIX)  # the recent fixes' positions
        self._window_start = 0  # the index of its first fix

    def to_bytes(self) -> bytes:
        """Return the vehicle's memory, in the layout that `MEMORY_LAYOUT_ID` identifies."""
        return b"".join(np.asarray(array).view(np.uint8).tobytes() for array in self._memory)

    def restore_memory(self, content: bytes) -> None:
        """Load the result of `to_bytes` from the same map. The kernels do not validate it."""
        offset = 0
        for array in self._memory:
            target = np.asarray(array).view(np.uint8).ravel()
            target[:] = np.frombuffer(content, np.uint8, len(target), offset)
            offset += len(target)

    def process_fix(
        self,
        lon: float,
        lat: float,
        time_s: float,
        accuracy_m: float,
        heading_rad: float,
        speed_m_s: float,
    ) -> int:
        """Process a fix, whose unknown values are NaN, and return its validity.

        An accepted or dead-reckoned fix becomes the latest fix.
        """
        local = self._thread_local
        graph = self._graph
        params = self._params
        memory = self._memory
        if not hasattr(local, "buffers"):
            local.workspace = SearchWorkspace.from_graph(graph, costs.MAX_ONLINE_LABELS)
            local.buffers = allocate_buffers(graph)
        buffers = local.buffers
        validity, first_fix, observation_count, path_size = update_memory(
            graph, params, local.workspace, buffers, self._terminals, memory,
            lon, lat, time_s, accuracy_m, heading_rad, speed_m_s,
        )  # fmt: skip
        self._window = self._window[:0]
        if path_size:
            fixes = memory.fixes[first_fix : self._state["fix_count"]]
            observations = buffers.observations[:observation_count]
            self._window, *_ = locate_fixes(
                graph, params, fixes, buffers.sigmas_m, observations, buffers.path[:path_size]
            )
            self._window_start = int(self._state["discarded_fix_count"]) + first_fix
        return validity

    @property
    def latest_fix_index(self) -> int:
        """The index of the latest fix among all accepted and dead-reckoned ones, from 0."""
        return int(self._state["discarded_fix_count"] + self._state["fix_count"]) - 1

    def get_latest_position(self) -> tuple[MatchedPosition, int]:
        """Return the position of the latest fix, and its state in via-way restrictions."""
        position = _to_matched_position(self._memory.position[0])
        smoothed = self.get_revised_position(self.latest_fix_index)
        if smoothed and (smoothed.arc, smoothed.status) == (position.arc, position.status):
            x, y, offset_m, error_m, *_ = smoothed
            *_, confidence, uncertainty_m, status, arc = position
            position = MatchedPosition(
                x, y, offset_m, error_m, confidence, uncertainty_m, status, arc
            )
        return position, int(self._state["via_state"])

    def get_revised_position(self, fix_index: int) -> MatchedPosition | None:
        """Return the position of a recent fix by the last update, or None if that gave it none."""
        if not 0 <= (row := fix_index - self._window_start) < len(self._window):
            return None
        position = _to_matched_position(self._window[row])
        if position.arc < 0:
            return None
        if self.has_poor_fit:
            confidence = position.confidence * costs.POOR_FIT_CONFIDENCE_FACTOR
            return position._replace(confidence=confidence)
        return position

    def get_candidate_features(self) -> tuple[Ints, Floats]:
        """Return the arcs and feature rows of the hypotheses that the last update selected among.

        That update must be the calling thread's most recent one on this map.
        """
        count = self._memory.frontiers["hypothesis_count"][PROVISIONAL]
        arcs = self._memory.hypotheses["arc"][PROVISIONAL, :count]
        features = self._thread_local.buffers.features[:count]
        is_candidate = features[:, ODDS] > 0
        return arcs[is_candidate], features[is_candidate, :ODDS]

    @property
    def has_poor_fit(self) -> bool:
        """Whether most fixes of the last few hundred metres are far from their roads or jumps."""
        return bool(self._state["misfit_fraction"] > costs.MAX_ONLINE_MISFIT_FRACTION)

    @property
    def sigma_m(self) -> float:
        """The position error per axis, estimated from the recent fixes."""
        return float(self._state["sigma_m"])


def _to_matched_position(record: Any) -> MatchedPosition:
    """Convert a `MatchedFix` record. `item` is much faster than reading each field by name."""
    x, y, _, offset_m, error_m, confidence, _, along_sigma_m, status, _, arc, _ = record.item()
    return MatchedPosition(x, y, offset_m, error_m, confidence, along_sigma_m, status, arc)
