"""The verifier of format-1 models: extra trees on features of a lamp and its background."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Float32s, Floats, Ints
from drivescape.core.jit import kernel
from drivescape.lights.colours import (
    PATCH_COLUMNS,
    PATCH_ROWS,
    SAMPLES_PER_CELL,
    ColourModel,
    compute_colour_features,
    extract_lamp_patches,
)
from drivescape.lights.lamps import compute_colour_responses
from drivescape.lights.records import Lamps, Pixels

_NOISE_FLOOR = 8.0  # added to the brightness before its logarithm is taken
_LAMP_ROW = PATCH_ROWS // 2
_LAMP_COLUMN = PATCH_COLUMNS // 2


class Forest(NamedTuple):
    """The nodes of all trees, as flat arrays. The field names are keys in the stored model."""

    roots: Ints
    features: Ints  # index of the feature that a node tests; negative for a leaf
    values: Floats  # a node's threshold, or a leaf's score
    children: Ints

    def score_lamps(
        self, pixels: Pixels, lamps: Lamps, horizon: float, colours: ColourModel
    ) -> Floats:
        """Return the score of each of `lamps`, averaged over the trees."""
        patches = extract_lamp_patches(pixels, lamps)
        colour_features = compute_colour_features(patches)
        centre_and_mean_colours = colour_features[:, :6]
        samples = np.column_stack(
            [
                centre_and_mean_colours,
                colours.compute_distances(colour_features, lamps.states),
                lamps.centres[:, 1] / (horizon * len(pixels)),
                _compute_context_features(patches, lamps),
            ]
        )
        return _average_leaf_scores(np.ascontiguousarray(samples, np.float32), *self)


@kernel
def _average_leaf_scores(
    samples: Float32s, roots: Ints, features: Ints, values: Floats, children: Ints
) -> Floats:
    score_sums = np.zeros(len(samples))
    for root in roots:
        for index, sample in enumerate(samples):
            node = root
            while features[node] >= 0:
                node = children[node, int(sample[features[node]] > values[node])]
            score_sums[index] += values[node]
    return score_sums / len(roots)


def _compute_context_features(patches: Pixels, lamps: Lamps) -> Floats:
    """Return brightness, colour-response and texture features of the cells around each lamp.

    They are relative to the lamp, and invariant to a horizontal flip.
    """
    blue, green, red = np.moveaxis(patches, -1, 0)
    log_brightness = np.log(np.maximum(np.maximum(blue, green), red) + np.float32(_NOISE_FLOOR))
    responses = compute_colour_responses(patches)[lamps.states, np.arange(len(patches))]
    cell_means = _average_cells(log_brightness)
    cell_deviations = np.sqrt(np.maximum(_average_cells(log_brightness**2) - cell_means**2, 0))
    lamp_brightness = cell_means[:, _LAMP_ROW, _LAMP_COLUMN]
    grids = [
        cell_means - lamp_brightness[:, None, None],
        _average_cells(responses.astype(np.float32)) / lamps.responses[:, None, None],
        cell_deviations,
    ]
    unlit_lamps = cell_means[:, _LAMP_ROW + 1 : _LAMP_ROW + 3, _LAMP_COLUMN]
    background = cell_means[:, _LAMP_ROW + 1 : -1, [0, -1]]
    return np.column_stack(
        [
            *(_average_mirrored_columns(grid[:, 2:]) for grid in grids),
            *(grid.mean(axis=(1, 2)) for grid in grids),
            unlit_lamps.mean(axis=1),
            unlit_lamps.max(axis=1) - cell_means.min(axis=(1, 2)),
            unlit_lamps.mean(axis=1) - background.mean(axis=(1, 2)),
            np.log(lamps.responses) - unlit_lamps.mean(axis=1),
            np.log(lamps.responses) - lamp_brightness,
            np.log(lamps.responses),
            np.log(lamps.diameters),
            np.log(lamps.sizes[:, 0] / lamps.sizes[:, 1]),
            lamps.fill_ratios,
        ]
    )


def _average_cells(values: Float32s) -> Floats:
    """Return the mean of `values` in each cell of each lamp patch."""
    row_weights, column_weights = (
        np.repeat(np.eye(cell_count), SAMPLES_PER_CELL, axis=1) / SAMPLES_PER_CELL
        for cell_count in (PATCH_ROWS, PATCH_COLUMNS)
    )
    return row_weights @ values @ column_weights.T


def _average_mirrored_columns(grid: Floats) -> Floats:
    """Average each column of `grid` with its mirror image, and flatten the left half per patch."""
    symmetric = (grid + grid[:, :, ::-1])[:, :, : _LAMP_COLUMN + 1] / 2
    return symmetric.reshape(len(grid), symmetric.shape[1] * symmetric.shape[2])
