"""Temporal smoothing of detection scores between consecutive frames."""

from pathlib import Path

import numpy as np

from drivescape.core.arrays import Bools
from drivescape.lights.records import Lights, compute_box_centres, compute_box_sizes

_HISTORY_WEIGHT = 0.6  # of the previous score in the smoothed score
_INITIAL_SCORE = 0.3  # the previous score of a light without a match in the previous frame
_MAX_HISTORY_RATIO = 3  # of the previous score to the current one
_MAX_DISPLACEMENT_HEIGHTS = 1.0  # between frames, in box heights
_MAX_HEIGHT_RATIO = 1.5


class LightTracker:
    """The candidates of the previous frame, with their smoothed scores."""

    def __init__(self) -> None:
        self._previous_by_clip: dict[Path, Lights] = {}  # has at most one entry

    def smooth_scores(self, lights: Lights, clip: Path) -> Lights:
        """Return `lights` with exponentially smoothed scores. A new `clip` resets the history."""
        if clip in self._previous_by_clip:
            lights = _blend_scores(lights, self._previous_by_clip[clip])
        self._previous_by_clip = {clip: lights}
        return lights


def _blend_scores(current: Lights, previous: Lights) -> Lights:
    is_match = _match_lights(current, previous)
    history = np.where(is_match, previous.scores, 0).max(axis=1, initial=_INITIAL_SCORE)
    # The cap lets the score fall quickly when a lamp is switched off.
    history = np.minimum(history, _MAX_HISTORY_RATIO * current.scores)
    scores = _HISTORY_WEIGHT * history + (1 - _HISTORY_WEIGHT) * current.scores
    return current._replace(scores=scores)


def _match_lights(current: Lights, previous: Lights) -> Bools:
    """Return whether each pair (`current` row, `previous` column) may be the same light."""
    centres = compute_box_centres(current.boxes)
    displacements = centres[:, None] - compute_box_centres(previous.boxes)
    heights = compute_box_sizes(current.boxes)[:, 1:]
    previous_heights = compute_box_sizes(previous.boxes)[:, 1]
    return (
        (np.linalg.norm(displacements, axis=2) <= _MAX_DISPLACEMENT_HEIGHTS * heights)
        & (current.states[:, None] == previous.states)
        & (heights < _MAX_HEIGHT_RATIO * previous_heights)
        & (previous_heights < _MAX_HEIGHT_RATIO * heights)
    )
