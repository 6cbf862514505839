"""Evaluation of a model on labelled frames and crops, against a fixed HSV baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from drivescape.core.arrays import Ints
from drivescape.core.errors import DrivescapeError
from drivescape.lights.colours import build_baseline_lookup_table, classify_by_hsv_thresholds
from drivescape.lights.media import hash_image, limit_library_threads, load_example_images
from drivescape.lights.model import LightModel
from drivescape.lights.records import (
    STATES,
    Example,
    Lights,
    LightSettings,
    Pixels,
    WarningHandler,
    compute_box_centres,
    compute_iou,
    is_inside_box,
)
from drivescape.lights.tracking import LightTracker

type MatchRule = Literal["centre_in_box", "iou_50"]

_MATCH_RULES: tuple[MatchRule, ...] = ("centre_in_box", "iou_50")
_FRAME_METHODS = ("sdl", "sdl_tracked", "sdl_unverified", "fixed_hsv")
_CROP_METHODS = ("sdl", "fixed_hsv")
_CROP_PREDICTIONS = (*STATES, "none")


@dataclass
class DetectionCounts:
    """Label, true-positive and false-positive counts under one matching `rule`."""

    rule: MatchRule
    round_labels: int = 0
    round_true_positives: int = 0
    arrow_labels: int = 0
    arrow_true_positives: int = 0
    false_positives: int = 0

    def add_frame(self, detections: Lights, example: Example) -> None:
        """Match `detections` to the labels of `example` by descending score, and count them.

        A match requires equal states, and each label matches at most one detection.
        """
        detections = detections.select_rows(np.argsort(-detections.scores, kind="stable"))
        centres = compute_box_centres(detections.boxes)
        iou = compute_iou(detections.boxes, example.boxes)
        can_match = iou >= 0.5 if self.rule == "iou_50" else is_inside_box(centres, example.boxes)
        can_match &= detections.states[:, None] == example.states
        is_ignored = is_inside_box(centres, example.ignored_boxes).sum(axis=1) > 0
        is_matched = np.zeros(len(example.states), bool)
        for index in range(len(centres)):
            is_available = can_match[index] & ~is_matched
            if is_available.any():
                is_matched[np.where(is_available, iou[index], -1).argmax()] = True
            elif not is_ignored[index]:
                self.false_positives += 1
        self.round_labels += int(np.sum(~example.is_arrow))
        self.round_true_positives += int(np.sum(is_matched & ~example.is_arrow))
        self.arrow_labels += int(np.sum(example.is_arrow))
        self.arrow_true_positives += int(np.sum(is_matched & example.is_arrow))

    def to_metrics(self) -> dict[str, float | None]:
        """Return the rates and counts under their keys in metrics.json.

        A detection has no shape, so `round_precision` counts every false positive.
        """
        true_positives = self.round_true_positives + self.arrow_true_positives
        round_detections = self.round_true_positives + self.false_positives
        return {
            "round_precision": _compute_rate(self.round_true_positives, round_detections),
            "round_recall": _compute_rate(self.round_true_positives, self.round_labels),
            "arrow_recall": _compute_rate(self.arrow_true_positives, self.arrow_labels),
            "precision": _compute_rate(true_positives, true_positives + self.false_positives),
            "recall": _compute_rate(true_positives, self.round_labels + self.arrow_labels),
            "round_lamps": self.round_labels,
            "round_found": self.round_true_positives,
            "arrows": self.arrow_labels,
            "arrows_found": self.arrow_true_positives,
            "false_alarms": self.false_positives,
        }


class _FrameEvaluator:
    """The detection counts of each method in `_FRAME_METHODS`, under each matching rule."""

    def __init__(self, model: LightModel, min_score: float) -> None:
        self._model = model
        self._min_score = min_score
        self._baseline_lookup_table = build_baseline_lookup_table()
        self._tracker = LightTracker()
        self._counts = {
            method: [DetectionCounts(rule) for rule in _MATCH_RULES] for method in _FRAME_METHODS
        }
        self.frame_count = 0

    def add_frame(self, example: Example, pixels: Pixels) -> None:
        model = self._model
        candidates = model.find_candidates(pixels)
        tracked = self._tracker.smooth_scores(candidates, example.path.parent)
        detections_by_method = {
            "sdl": candidates.select_rows(candidates.scores >= self._min_score),
            "sdl_tracked": tracked.select_rows(tracked.scores >= self._min_score),
            "sdl_unverified": model.find_unverified_lights(pixels, model.lookup_table),
            "fixed_hsv": model.find_unverified_lights(pixels, self._baseline_lookup_table),
        }
        for method, detections in detections_by_method.items():
            for counts in self._counts[method]:
                counts.add_frame(detections, example)
        self.frame_count += 1

    def to_metrics(self) -> dict[str, Any]:
        return {
            method: {counts.rule: counts.to_metrics() for counts in counts_by_rule}
            for method, counts_by_rule in self._counts.items()
        }


class _CropEvaluator:
    """The confusion matrix of each method in `_CROP_METHODS`, with a row for each true state."""

    def __init__(self, model: LightModel) -> None:
        self._model = model
        self._confusion_matrices: dict[str, Ints] = {
            method: np.zeros((len(STATES), len(_CROP_PREDICTIONS)), int) for method in _CROP_METHODS
        }
        self.crop_count = 0

    def add_crop(self, example: Example, pixels: Pixels) -> None:
        predictions = {
            "sdl": self._model.colours.classify_crop(pixels),
            "fixed_hsv": _classify_crop_by_thresholds(pixels),
        }
        for method, state in predictions.items():
            column = _CROP_PREDICTIONS.index("none") if state is None else state
            self._confusion_matrices[method][example.states[0], column] += 1
        self.crop_count += 1

    def to_metrics(self) -> dict[str, Any]:
        return {
            method: {
                "accuracy": _compute_rate(int(np.trace(matrix)), self.crop_count),
                "answers": {
                    state: dict(zip(_CROP_PREDICTIONS, row.tolist(), strict=True))
                    for state, row in zip(STATES, matrix, strict=True)
                },
            }
            for method, matrix in self._confusion_matrices.items()
        }


@limit_library_threads()
def evaluate_model(
    examples: Sequence[Example], model: LightModel, settings: LightSettings, warn: WarningHandler
) -> dict[str, Any]:
    """Return the content of metrics.json. The baselines use `model`'s housings and horizon."""
    frames = _FrameEvaluator(model, settings.min_score)
    crops = _CropEvaluator(model)
    training_hashes = set(model.training_image_hashes)
    training_image_count = 0
    for example, pixels in load_example_images(examples, warn):
        training_image_count += hash_image(pixels) in training_hashes
        if example.is_crop:
            crops.add_crop(example, pixels)
        else:
            frames.add_frame(example, pixels)
    if not frames.frame_count + crops.crop_count:
        raise DrivescapeError("No labelled image could be read. Pass JPEG or PNG images.")
    if training_image_count:
        warn(
            f"The model was trained on {training_image_count} of these images, "
            "so the metrics overestimate its accuracy."
        )
    metrics: dict[str, Any] = {
        "pictures": {
            "frames": frames.frame_count,
            "crops": crops.crop_count,
            "trained_on": training_image_count,
        }
    }
    if frames.frame_count:
        metrics["frames"] = frames.to_metrics()
    if crops.crop_count:
        metrics["crops"] = crops.to_metrics()
    return metrics


def format_metrics(metrics: dict[str, Any]) -> str:
    """Return the main rates in `metrics` as a text table."""
    columns = ("round_precision", "round_recall", "arrow_recall")
    lines = [" " * 30 + "".join(f"{name:>17}" for name in columns)] if "frames" in metrics else []
    for method, rates_by_rule in metrics.get("frames", {}).items():
        for rule, rates in rates_by_rule.items():
            cells = ("-" if rates[name] is None else f"{rates[name]:.1%}" for name in columns)
            lines.append(f"{method:<16}{rule:<14}" + "".join(f"{cell:>17}" for cell in cells))
    for method, crop_metrics in metrics.get("crops", {}).items():
        lines.append(f"{method:<16}accuracy on crops {crop_metrics['accuracy']:.1%}")
    return "\n".join(lines)


def _compute_rate(count: int, total: int) -> float | None:
    """Return `count / total` to four decimals, or None if `total` is 0."""
    return round(count / total, 4) if total else None


def _classify_crop_by_thresholds(housing: Pixels) -> int | None:
    """Return the most frequent pixel state under the fixed HSV thresholds, or None."""
    states = classify_by_hsv_thresholds(housing.reshape(-1, 3))
    return int(np.bincount(states[states >= 0]).argmax()) if states.max() >= 0 else None
