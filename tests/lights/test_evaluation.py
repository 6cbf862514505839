from pathlib import Path

import numpy as np

from drivescape.lights.evaluation import DetectionCounts
from drivescape.lights.records import GO, STOP, Example, Lights

BOXES = np.array([[0.0, 0, 10, 30], [50, 0, 60, 30]])
ROUND_AND_ARROW = Example(Path(), BOXES, np.array([STOP, STOP]), is_arrow=np.array([False, True]))


def compute_metrics(rule, boxes, states, example=ROUND_AND_ARROW):
    detections = Lights(np.reshape(boxes, (-1, 4)), np.array(states), np.ones(len(states)))
    counts = DetectionCounts(rule)
    counts.add_frame(detections, example)
    return counts.to_metrics()


def test_small_box_matches_by_centre_but_not_by_iou():
    assert compute_metrics("centre_in_box", [3, 5, 7, 20], [STOP])["round_recall"] == 1
    assert compute_metrics("iou_50", [3, 5, 7, 20], [STOP])["round_recall"] == 0


def test_duplicate_box_and_wrong_state_are_false_positives():
    metrics = compute_metrics("iou_50", BOXES[[0, 0, 1]], [STOP, STOP, GO])
    assert metrics["round_found"] == 1
    assert metrics["arrows_found"] == 0
    assert metrics["false_alarms"] == 2


def test_detected_arrow_does_not_affect_round_precision():
    metrics = compute_metrics("iou_50", BOXES[1], [STOP])
    assert metrics["arrow_recall"] == 1
    assert metrics["round_precision"] is None
    assert metrics["recall"] == 0.5


def test_ignored_box_affects_neither_precision_nor_recall():
    example = Example(
        Path(), BOXES[:1], np.array([STOP]), is_arrow=np.array([False]), ignored_boxes=BOXES[1:]
    )
    metrics = compute_metrics("centre_in_box", BOXES, [STOP, GO], example)
    assert metrics["precision"] == metrics["recall"] == 1
