"""Contour-based lamp detection: colour look-up, filtering, binarisation, morphology, contours."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from drivescape.core.arrays import Floats, Ints, select_rows
from drivescape.core.jit import inline_kernel, kernel
from drivescape.lights.records import STATES, Lamps, Pixels

# The rows of a look-up table, which has a column for each palette colour.
RESPONSE_ROW, STATE_ROW = range(2)

_DROPPED_BITS = 2  # per channel, to quantise a colour to the palette
_LEVELS_PER_CHANNEL = 256 >> _DROPPED_BITS
_PALETTE_BLUE_PENALTY = 0.55
_MIN_RESPONSE = 12
_MIN_DIAMETER_PX = 3
_MAX_ASPECT_RATIO = 2.5
_MAX_LAMPS = 500
_LOCAL_MAXIMUM_FOOTPRINT = np.ones((13, 13), np.uint8)
_CLOSING_FOOTPRINT = np.ones((3, 3), np.uint8)


@cache
def get_palette() -> Pixels:
    """Return the BGR colour of each column of a look-up table."""
    half_step = (1 << _DROPPED_BITS) // 2
    levels = (np.arange(_LEVELS_PER_CHANNEL, dtype=np.uint8) << _DROPPED_BITS) + half_step
    return np.stack(np.meshgrid(levels, levels, levels, indexing="ij"), axis=-1).reshape(-1, 3)


def compute_colour_responses(pixels: Pixels, blue_penalty: float = 1) -> NDArray[np.int16]:
    """Return the strength of each state's colour in each pixel. The first axis is the state.

    A green lamp is nearly cyan, and the sky is slightly bluer than cyan. The excess of blue over
    green is therefore subtracted from the red and green responses, times `blue_penalty`.
    """
    blue, green, red = np.moveaxis(pixels, -1, 0).astype(np.int16)
    penalty = (np.maximum(blue - green, 0) * blue_penalty).astype(np.int16)
    warning = np.minimum(red, green + green // 2) - blue - np.maximum(green - red, 0)
    return np.maximum(np.array([red - green - penalty, warning, green - red - penalty]), 0)


@cache
def get_palette_responses() -> NDArray[np.int16]:
    """Return the palette's responses, with a low penalty for the blue that haze and shade add."""
    return compute_colour_responses(get_palette(), _PALETTE_BLUE_PENALTY)


def make_lookup_table(states: Ints) -> Pixels:
    """Return the response and state of each palette colour. `states` is -1 for no lamp colour."""
    responses = np.where(states >= 0, np.choose(states, get_palette_responses(), mode="clip"), 0)
    return np.array([responses, np.maximum(states, 0)], np.uint8)


def find_lamps(pixels: Pixels, lookup_table: Pixels) -> Lamps:
    """Return the compact blobs in `pixels` whose colour has a state in `lookup_table`."""
    response, states = _apply_lookup_table(np.ascontiguousarray(pixels), lookup_table)
    return _find_blobs(response, states)


def find_lit_lamp(housing: Pixels, state: int) -> Lamps:
    """Return the blob in the crop `housing` that is most likely a lamp of `state`: 0 or 1 rows."""
    response = compute_colour_responses(housing)[state]
    # Subtracting the median removes a colour cast over the housing.
    response = np.clip(response - np.median(response), 0, 255).astype(np.uint8)
    lamps = _find_blobs(response, np.full_like(response, state))
    height, width = response.shape
    expected_position = np.array([0.5, (state + 0.75) / (len(STATES) + 0.5)])
    # The order of lamps in a horizontal housing differs between countries.
    position_sigma = 0.3 if height > width else np.inf
    deviations = (lamps.centres / (width, height) - expected_position) / position_sigma
    squared_deviations: Floats = (deviations**2).sum(axis=1)
    lamps = lamps._replace(responses=lamps.responses * np.exp(-squared_deviations / 2))
    order = np.argsort(-lamps.responses * np.sqrt(lamps.diameters), kind="stable")
    return select_rows(lamps, order[:1])


def _find_blobs(response: Pixels, states: Pixels) -> Lamps:
    """Return the blobs of `response`, each thresholded at half its peak, strongest first."""
    smoothed = cv2.GaussianBlur(response, (3, 3), 0)
    threshold = np.maximum(cv2.dilate(smoothed, _LOCAL_MAXIMUM_FOOTPRINT) // 2, _MIN_RESPONSE // 2)
    mask = cv2.compare(smoothed, threshold, cv2.CMP_GT)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _CLOSING_FOOTPRINT)
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rectangles = np.array([*map(cv2.boundingRect, contours)], np.intp).reshape(-1, 4)
    longer_sides = rectangles[:, 2:].max(axis=1)
    shorter_sides = rectangles[:, 2:].min(axis=1)
    is_compact = longer_sides <= _MAX_ASPECT_RATIO * shorter_sides
    rectangles = rectangles[(longer_sides >= _MIN_DIAMETER_PX) & is_compact]
    fill_ratios, peaks, blob_states = _measure_rectangles(
        rectangles, np.asarray(mask), np.asarray(smoothed), response, states
    )
    sizes = rectangles[:, 2:].astype(float)
    lamps = Lamps(
        centres=rectangles[:, :2] + sizes / 2,
        sizes=sizes,
        fill_ratios=fill_ratios,
        responses=peaks,
        states=blob_states,
    )
    lamp_count = min(_MAX_LAMPS, (peaks >= _MIN_RESPONSE).sum())
    return select_rows(lamps, np.argsort(-peaks, kind="stable")[:lamp_count])


@inline_kernel
def compute_palette_index(blue: int, green: int, red: int) -> np.uint32:
    """Return the column of a colour in a look-up table."""
    index = (blue >> _DROPPED_BITS) * _LEVELS_PER_CHANNEL + (green >> _DROPPED_BITS)
    return np.uint32(index * _LEVELS_PER_CHANNEL + (red >> _DROPPED_BITS))


@kernel
def _apply_lookup_table(pixels: Pixels, lookup_table: Pixels) -> tuple[Pixels, Pixels]:
    """Return the colour response and the state of each pixel."""
    height, width, _ = pixels.shape
    response = np.empty(height * width, np.uint8)
    states = np.empty(height * width, np.uint8)
    colours = pixels.reshape(-1, 3)
    for pixel in range(len(colours)):
        index = compute_palette_index(colours[pixel, 0], colours[pixel, 1], colours[pixel, 2])
        response[pixel] = lookup_table[RESPONSE_ROW, index]
        states[pixel] = lookup_table[STATE_ROW, index]
    return response.reshape(height, width), states.reshape(height, width)


@kernel
def _measure_rectangles(
    rectangles: Ints, mask: Pixels, smoothed: Pixels, response: Pixels, states: Pixels
) -> tuple[Floats, Floats, Ints]:
    """Return each rectangle's fill ratio, peak response and state with the most total response."""
    fill_ratios = np.zeros(len(rectangles))
    peaks = np.zeros(len(rectangles))
    dominant_states = np.zeros(len(rectangles), np.intp)
    for index, (left, top, width, height) in enumerate(rectangles):
        response_by_state = np.zeros(len(STATES))
        for y in range(top, top + height):
            for x in range(left, left + width):
                if mask[y, x]:
                    fill_ratios[index] += 1 / (width * height)
                    peaks[index] = max(peaks[index], smoothed[y, x])
                    response_by_state[states[y, x]] += response[y, x]
        dominant_states[index] = response_by_state.argmax()
    return fill_ratios, peaks, dominant_states
