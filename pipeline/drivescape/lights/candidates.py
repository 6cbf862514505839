"""The first detection stage: multi-scale blobs of a lamp colour, and the patch around each."""

from functools import cache
from typing import NamedTuple, cast

import cv2
import numpy as np

from drivescape.core.arrays import Bools, Floats, select_rows
from drivescape.core.jit import inline_kernel, kernel
from drivescape.lights.lamps import RESPONSE_ROW, STATE_ROW, compute_palette_index
from drivescape.lights.records import GO, Pixels, crop_to_horizon

_MAX_CANDIDATES = 350
_MIN_CONTRAST = 5
_BACKGROUND_LEVEL = 3  # the pyramid level at which the background brightness is sampled
_BRIGHTNESS_OFFSET = 20.0
_OCTAVE_COUNT = 6  # the last octave detects lamps of about 200 pixels
_RING_RADIUS_PX = 3  # of the ring on which a peak's background is sampled, within its octave
_MIN_DIAMETER_PX = 1.7  # within an octave; a smaller blob belongs to the previous octave
_RING_DIRECTIONS = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))

# A patch extends by the sum of these in each direction, in candidate diameters. The cubic term
# makes the samples densest at the lamp.
_LINEAR_EXTENT = 3.2
_CUBIC_EXTENT = 2.3
_TYPICAL_PATCH_SPAN = 12  # the typical sample spacing in diameters, times the patch size


class Candidates(NamedTuple):
    """Blobs with a stronger lamp-colour response than their background, one per row."""

    centres: Floats
    diameters: Floats
    contrasts: Floats  # response above the background, weighted by the rarity of such blobs
    is_green: Bools


class ImagePyramid:
    """An image at its original size, and at successively halved sizes."""

    def __init__(self, pixels: Pixels) -> None:
        self._levels = [pixels]
        while len(self._levels) <= _OCTAVE_COUNT and min(pixels.shape[:2]) >= 2:
            pixels = _halve_image(pixels)
            self._levels.append(pixels)

    def find_candidates(self, lookup_table: Pixels, horizon: float = 1) -> Candidates:
        """Return the candidates in the top fraction `horizon`, by descending contrast."""
        # Cameras record chroma at half resolution, so starting at level 1 loses little.
        half_size_image = self._levels[:2][-1]
        response = _compute_response_planes(crop_to_horizon(half_size_image, horizon), lookup_table)
        peaks = _find_multiscale_peaks(response)
        # Bright walls and foliage often have warm colours, while a dim lamp has a dark background.
        brightness = self._sample_background_brightness(peaks.centres)
        contrasts = peaks.contrasts / np.sqrt(brightness + _BRIGHTNESS_OFFSET)
        candidates = peaks._replace(contrasts=contrasts * (1 + peaks.is_green / 2))
        order = np.argsort(-candidates.contrasts, kind="stable")
        return select_rows(candidates, order[:_MAX_CANDIDATES])

    def _sample_background_brightness(self, centres: Floats) -> Pixels:
        """Return the minimum channel value at each of `centres` in a coarse level."""
        level = min(_BACKGROUND_LEVEL, len(self._levels) - 1)
        image = self._levels[level]
        height, width = image.shape[:2]
        x, y = (centres.astype(int) >> level).T
        return image[y.clip(max=height - 1), x.clip(max=width - 1)].min(axis=1)

    def extract_patches(self, candidates: Candidates, size_px: int) -> Pixels:
        """Return a square patch of `size_px` around each candidate, scaled to its diameter."""
        patches = np.empty((len(candidates.diameters), size_px, size_px, 3), np.uint8)
        levels = np.log2(candidates.diameters * _TYPICAL_PATCH_SPAN / size_px).astype(int)
        levels = levels.clip(0, len(self._levels) - 1)
        for level in np.unique(levels):
            is_at_level = levels == level
            offsets = candidates.diameters[is_at_level, None, None] * _get_sample_offsets(size_px)
            positions = candidates.centres[is_at_level, :, None] + offsets
            x, y = (positions / 2**level - 0.5).astype(np.float32).transpose(1, 0, 2)
            patches[is_at_level] = cv2.remap(
                self._levels[level],
                np.tile(x, size_px),
                np.repeat(y, size_px, axis=1),
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_REPLICATE,
            ).reshape(-1, size_px, size_px, 3)
        return patches


def _halve_image(pixels: Pixels) -> Pixels:
    height, width = (size // 2 for size in pixels.shape[:2])
    even_sized = pixels[: 2 * height, : 2 * width]
    return cast(Pixels, cv2.resize(even_sized, (width, height), interpolation=cv2.INTER_AREA))


@cache
def _get_sample_offsets(size_px: int) -> Floats:
    """Return the offset of each patch row or column from the centre, in candidate diameters."""
    uniform = (2 * np.arange(size_px, dtype=np.float32) + 1) / size_px - 1
    return _LINEAR_EXTENT * uniform + _CUBIC_EXTENT * uniform**3


def _find_multiscale_peaks(response: Pixels) -> Candidates:
    """Return the peaks of all octaves of a half-size `response`, in full-size coordinates."""
    octaves = []
    for octave in range(_OCTAVE_COUNT):
        peaks = _find_peaks(response, _MIN_DIAMETER_PX if octave else 0.0)
        x, y, diameters, contrasts, planes = peaks.T
        scale = 2 << octave
        octaves.append([x * scale + 1, y * scale + 1, diameters * scale, contrasts, planes])
        response = cast(Pixels, cv2.pyrDown(response))
    x, y, diameters, contrasts, planes = np.concatenate(octaves, axis=1)
    return Candidates(np.column_stack([x, y]), diameters, contrasts, is_green=planes > 0)


@kernel
def _compute_response_planes(pixels: Pixels, lookup_table: Pixels) -> Pixels:
    """Return the colour response in two planes: 0 for red and amber, and 1 for green.

    Red and amber are combined because cameras often do not separate them.
    """
    height, width, _ = pixels.shape
    response = np.zeros((height, width, 2), np.uint8)
    for y in range(height):
        row = pixels[y]
        for x in range(width):
            index = compute_palette_index(row[x, 0], row[x, 1], row[x, 2])
            plane = np.uint8(lookup_table[STATE_ROW, index] == GO)
            response[y, x, plane] = lookup_table[RESPONSE_ROW, index]
    return response


@kernel
def _find_peaks(response: Pixels, min_diameter_px: float) -> Floats:
    """Return a row of x, y, diameter, contrast and plane for each local maximum of `response`."""
    height, width, plane_count = response.shape
    peaks = np.empty(((height + 1) // 2 * ((width + 1) // 2) * plane_count, 5))
    is_peak = np.zeros(width * plane_count, np.bool_)
    rows = response.reshape(height, -1)
    peak_count = 0
    for y in range(1, height - 1):
        _mark_local_maxima(rows[y - 1], rows[y], rows[y + 1], is_peak)
        for index in np.flatnonzero(is_peak):
            x = int(index >> 1)
            plane = int(index & 1)
            background = min(
                _estimate_background(response, x, y, plane, _RING_RADIUS_PX - 1),
                _estimate_background(response, x, y, plane, _RING_RADIUS_PX),
            )
            contrast = rows[y, index] - background
            if contrast < _MIN_CONTRAST:
                continue
            centre_x, centre_y, area = _measure_blob(response, x, y, plane, background, contrast)
            diameter = 2 * np.sqrt(area / np.pi)
            if diameter >= min_diameter_px:
                peaks[peak_count] = centre_x, centre_y, diameter, contrast, float(plane)
                peak_count += 1
    return peaks[:peak_count].copy()


@inline_kernel
def _mark_local_maxima(above: Pixels, row: Pixels, below: Pixels, is_peak: Bools) -> None:
    """Set `is_peak` where `row` is the maximum of its 3 x 3 neighbourhood. The first tie wins."""
    # The two planes are interleaved, so neighbours are two apart. Without branches, the loop is
    # vectorised.
    for index in range(len(is_peak) - 4):
        preceding = max(above[index], above[index + 2], above[index + 4], row[index])
        following = max(row[index + 4], below[index], below[index + 2], below[index + 4])
        value = row[index + 2]
        is_peak[index + 2] = (value >= _MIN_CONTRAST) & (value > preceding) & (value >= following)


@inline_kernel
def _measure_blob(
    response: Pixels, x: int, y: int, plane: int, background: float, contrast: float
) -> tuple[float, float, float]:
    """Return the centroid's x and y, and the area, of the blob within 2 pixels of a peak."""
    height, width, _ = response.shape
    area = moment_x = moment_y = 0.0
    for row in range(max(y - 2, 0), min(y + 3, height)):
        for column in range(max(x - 2, 0), min(x + 3, width)):
            peak_fraction = (response[row, column, plane] - background) / contrast
            weight = min(max(2 * peak_fraction - 0.5, 0.0), 1.0)
            area += weight
            moment_x += weight * column
            moment_y += weight * row
    return moment_x / area, moment_y / area, area


@inline_kernel
def _estimate_background(response: Pixels, x: int, y: int, plane: int, radius_px: int) -> float:
    """Return the second highest response on a ring of `radius_px` around (`x`, `y`).

    A line crosses the ring twice and is suppressed. A neighbouring lamp touches it only once.
    """
    highest = second_highest = 0.0
    for step_x, step_y in _RING_DIRECTIONS:
        step_count = _RING_RADIUS_PX - 1 if step_x and step_y else radius_px
        ring_y = min(max(y + step_y * step_count, 0), response.shape[0] - 1)
        ring_x = min(max(x + step_x * step_count, 0), response.shape[1] - 1)
        value = float(response[ring_y, ring_x, plane])
        second_highest = max(second_highest, min(highest, value))
        highest = max(highest, value)
    return second_highest
