from pathlib import Path

import numpy as np

from drivescape.lights.records import GO, STOP, Lights
from drivescape.lights.tracking import LightTracker


def make_light(score, x=0, state=STOP):
    return Lights(np.array([[x, 0.0, x + 10, 30]]), np.array([state]), np.array([score]))


def smooth_second_frame(light, clip="first"):
    """Return the smoothed score of `light` after a frame with a stop light at x=0 and score 0.9."""
    tracker = LightTracker()
    tracker.smooth_scores(make_light(0.9), Path("first"))
    return tracker.smooth_scores(light, Path(clip)).scores[0]


def test_history_lifts_moderate_score_but_not_very_low_score():
    assert smooth_second_frame(make_light(0.35, x=5)) > 0.5
    assert smooth_second_frame(make_light(0.1, x=5)) < 0.5


def test_history_is_ignored_when_position_or_state_differs():
    assert smooth_second_frame(make_light(0.6, x=200)) < 0.5
    assert smooth_second_frame(make_light(0.6, state=GO)) < 0.5


def test_history_resets_when_clip_changes():
    assert smooth_second_frame(make_light(0.35), clip="second") == 0.35
