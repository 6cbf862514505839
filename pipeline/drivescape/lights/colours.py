"""Colour features of a lamp, the SDL subspaces that model them, and the fixed HSV baseline."""

from typing import NamedTuple, Self, cast

import cv2
import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.lights.lamps import (
    find_lit_lamp,
    get_palette,
    get_palette_responses,
    make_lookup_table,
)
from drivescape.lights.records import GO, STATES, STOP, WARNING, Lamps, Pixels
from drivescape.sdl.probability_space import ProbabilitySpaces
lazy from drivescape.sdl.estimator import SDLClustering

# A lamp patch is a grid of square cells, each one lamp diameter wide.
PATCH_ROWS = 7
PATCH_COLUMNS = 5
SAMPLES_PER_CELL = 3

_REGION_COUNT = 6  # the lamp's centre, its mean, and its top, bottom, left and right
_PIXEL_SCALE_FACTOR = 2.0  # widens a subspace when it classifies single pixels
_MAX_PIXEL_DISTANCE = 0.25  # a colour this far from every subspace is not a lamp colour
_DECAY_DISTANCE = 0.25  # over which a subspace's probability falls to 1/e
_BASELINE_HUE_RANGES_DEG = {STOP: (-20, 20), WARNING: (20, 70), GO: (120, 200)}
_BASELINE_MIN_SATURATION = 0.5
_BASELINE_MIN_VALUE = 0.3


def extract_lamp_patches(pixels: Pixels, lamps: Lamps) -> Pixels:
    """Return a patch around each lamp, scaled to its diameter.

    Patches of green lamps are flipped vertically, so the rest of the housing is always below.
    """
    rows, columns = np.indices((PATCH_ROWS * SAMPLES_PER_CELL, PATCH_COLUMNS * SAMPLES_PER_CELL))
    if not len(lamps.states):
        return np.empty((0, *rows.shape, 3), np.uint8)
    step_px = lamps.diameters[:, None] / SAMPLES_PER_CELL
    y_sign = np.where(lamps.states == GO, -1, 1)[:, None]
    x = lamps.centres[:, :1] - 0.5 + step_px * (columns - columns.mean()).ravel()
    y = lamps.centres[:, 1:] - 0.5 + step_px * y_sign * (rows - rows.mean()).ravel()
    samples = cv2.remap(
        pixels,
        x.astype(np.float32),
        y.astype(np.float32),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cast(Pixels, samples.reshape(-1, *rows.shape, 3))


def to_cartesian_hsv(colours: Pixels) -> Floats:
    """Convert BGR `colours` to saturation * cos(hue), saturation * sin(hue) and value.

    Unlike hue, these coordinates have no discontinuity at red.
    """
    if not colours.size:
        return np.empty(colours.shape)
    hsv = cv2.cvtColor(colours.reshape(1, -1, 3).astype(np.float32) / 255, cv2.COLOR_BGR2HSV)
    hue_deg, saturation, value = hsv[0].T.astype(float)
    hue_rad = np.radians(hue_deg)
    coordinates = [saturation * np.cos(hue_rad), saturation * np.sin(hue_rad), value]
    return np.column_stack(coordinates).reshape(colours.shape)


def compute_colour_features(patches: Pixels) -> Floats:
    """Return 18 features for each lamp patch: Cartesian HSV in six regions of the lamp."""
    top = PATCH_ROWS // 2 * SAMPLES_PER_CELL
    left = PATCH_COLUMNS // 2 * SAMPLES_PER_CELL
    lamp_cells = patches[:, top : top + SAMPLES_PER_CELL, left : left + SAMPLES_PER_CELL]
    hsv = to_cartesian_hsv(lamp_cells)
    sides = [hsv[:, 0, 1], hsv[:, 2, 1], hsv[:, 1, 0], hsv[:, 1, 2]]
    return np.concatenate([hsv[:, 1, 1], hsv.mean(axis=(1, 2)), *sides], axis=1)


class ColourModel(NamedTuple):
    """SDL subspaces of the colour features, a few for each state in the training data."""

    centres: Floats
    scales: Floats
    states: Ints

    @classmethod
    def from_features(cls, features: Floats, states: Ints) -> Self:
        """Cluster the rows of `features` separately for each value in `states`."""
        unique_states = np.unique(states)
        estimators = [
            SDLClustering(sample_size=2000).fit(features[states == state])
            for state in unique_states
        ]
        return cls(
            centres=np.concatenate([estimator.cluster_centers_ for estimator in estimators]),
            scales=np.concatenate([estimator.scales_ for estimator in estimators]),
            states=np.repeat(unique_states, [estimator.n_clusters_ for estimator in estimators]),
        )

    def compute_distances(self, features: Floats, states: Ints) -> Floats:
        """Return the distance from each row of `features` to the nearest subspace of its state."""
        distances = ProbabilitySpaces(self.centres, self.scales).compute_distances(features)
        return np.where(states[:, None] == self.states, distances, np.inf).min(axis=1)

    def build_lookup_table(self) -> Pixels:
        """Return a look-up table that gives each colour the state of its most probable subspace.

        A colour is compared with each of a subspace's six lamp regions, and the nearest counts.
        """
        responses = get_palette_responses()
        palette_hsv = to_cartesian_hsv(get_palette())
        distances = np.full(responses.shape, np.inf)
        for centre, scale, state in zip(self.centres, self.scales, self.states, strict=True):
            indices = np.flatnonzero(responses[state])
            regions = ProbabilitySpaces(
                centres=centre.reshape(_REGION_COUNT, 3),
                scales=_PIXEL_SCALE_FACTOR * scale.reshape(_REGION_COUNT, 3),
            )
            min_distances = regions.compute_distances(palette_hsv[indices]).min(axis=1)
            distances[state, indices] = np.minimum(distances[state, indices], min_distances)
        scores = responses * np.exp(-distances / _DECAY_DISTANCE)
        scores = np.where(distances < _MAX_PIXEL_DISTANCE, scores, 0)
        return make_lookup_table(np.where(scores.any(axis=0), scores.argmax(axis=0), -1))

    def classify_crop(self, housing: Pixels) -> int | None:
        """Return the state of the crop `housing`, or None if no lamp of a known colour is lit."""
        scores = np.zeros(len(STATES))
        for state in np.unique(self.states):
            lamp = find_lit_lamp(housing, state)
            features = compute_colour_features(extract_lamp_patches(housing, lamp))
            distance = self.compute_distances(features, lamp.states)
            scores[state] = np.sum(lamp.responses * np.exp(-distance / _DECAY_DISTANCE))
        return int(scores.argmax()) if scores.any() else None


def classify_by_hsv_thresholds(colours: Pixels) -> Ints:
    """Return the state of each BGR colour under the baseline's fixed thresholds, or -1."""
    x, y, value = to_cartesian_hsv(colours).T
    hue_deg = (np.degrees(np.arctan2(y, x)) + 90) % 360 - 90
    is_vivid = (np.hypot(x, y) >= _BASELINE_MIN_SATURATION) & (value >= _BASELINE_MIN_VALUE)
    conditions = [
        is_vivid & (min_deg <= hue_deg) & (hue_deg < max_deg)
        for min_deg, max_deg in _BASELINE_HUE_RANGES_DEG.values()
    ]
    return np.select(conditions, list(_BASELINE_HUE_RANGES_DEG), -1)


def build_baseline_lookup_table() -> Pixels:
    """Return the look-up table of the fixed HSV thresholds."""
    return make_lookup_table(classify_by_hsv_thresholds(get_palette()))
