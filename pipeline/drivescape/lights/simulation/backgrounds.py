"""Simulated scene backgrounds: sky, buildings, foliage and wires."""

from typing import cast

import cv2
import numpy as np

from drivescape.core.arrays import Float32s
from drivescape.lights.records import Pixels
from drivescape.lights.simulation.canvas import Canvas
from drivescape.lights.simulation.sampler import Colour, SceneSampler

_SKY_COLOURS = (245, 190, 130), (250, 225, 170), (245, 240, 170), (235, 232, 230), (255, 255, 255)
_FOLIAGE_COLOURS = (35, 70, 45), (40, 110, 90), (45, 50, 55), (35, 90, 140)
_FOLIAGE_WEIGHTS = (4, 2, 3, 1)


def simulate_background(size_px: int, sampler: SceneSampler) -> Pixels:
    """Return a square image of `size_px` with a sky and random buildings, foliage and wires."""
    pixels = np.empty((size_px, size_px, 3), np.uint8)
    sky_colour = sampler.jitter_colour(sampler.choice(_SKY_COLOURS), 0.6, 1.3)
    canvas = Canvas(pixels, radiance=np.empty(0, np.float32), transform=np.eye(2, 3) * size_px)
    canvas.draw_box(0.5, 0.5, 1, 1, sky_colour)
    for _ in range(sampler.choice((0, 0, 1, 2, 3))):
        building = canvas.with_origin(
            sampler.random(), sampler.uniform(0.3, 1), scale=sampler.uniform(0.3, 0.7)
        )
        _draw_building(building, sampler, sky_colour)
    for _ in range(sampler.choice((0, 1, 1, 2))):
        _draw_foliage(pixels, sampler)
    for _ in range(sampler.choice((0, 0, 2, 6))):
        wire_colour = sampler.sample_grey(15, 120)
        left_y = sampler.uniform(-0.5, 1.5)
        right_y = sampler.uniform(-0.5, 1.5)
        canvas.draw_line(0, left_y, 1, right_y, sampler.sample_log_uniform(1e-3, 6e-3), wire_colour)
    return pixels


def _draw_building(canvas: Canvas, sampler: SceneSampler, sky_colour: Colour) -> None:
    """Draw a wall with a roof and a grid of windows, some of which reflect `sky_colour`."""
    grey = sampler.sample_grey(40, 240)
    brick_colour = sampler.jitter_colour((70, 90, 160), 0.4)
    wall_colour = sampler.choice((grey, brick_colour, sampler.sample_colour()))
    if sampler.sample_bernoulli(0.5):
        wall_colour = sampler.jitter_colour((150, 185, 210), 0.3)
    canvas = canvas.with_origin(0, 0, rotation_rad=sampler.gauss(0, 0.04))
    canvas.draw_box(0, 0, 1, 1, wall_colour)
    roof_half_height = sampler.uniform(0.02, 0.2)
    canvas.draw_box(0, -1, 1.03, roof_half_height, sampler.jitter_colour((55, 70, 140), 0.3))
    column_count = sampler.randint(3, 9)
    row_count = sampler.randint(3, 6)
    tilt = sampler.gauss(0, 0.1)
    half_width = sampler.uniform(0.2, 0.7) / column_count
    half_height = sampler.uniform(0.3, 0.7) / row_count
    frame_colour = sampler.sample_grey(40, 250)
    for column, row in np.ndindex(column_count, row_count):
        x = (2 * column + 1) / column_count - 1
        y = (2 * row + 1) / row_count - 1 + tilt * x
        canvas.draw_box(x, y, half_width * 1.25, half_height * 1.15, frame_colour)
        if sampler.sample_bernoulli(0.2):
            glass_colour = sampler.jitter_colour(sky_colour, 0.3)
        else:
            glass_colour = sampler.sample_grey(10, 80)
        canvas.draw_box(x, y, half_width, half_height, glass_colour)


def _draw_foliage(pixels: Pixels, sampler: SceneSampler) -> None:
    """Draw foliage on `pixels` where multi-scale noise exceeds a random threshold."""
    rng = sampler.make_numpy_rng()

    def generate_noise(cell_count: int) -> Float32s:
        grid = rng.standard_normal((cell_count, cell_count), np.float32)
        return cast(Float32s, cv2.resize(grid, pixels.shape[:2]))

    leaf_noise = generate_noise(sampler.randint(30, 110))
    mask = 1.6 * generate_noise(4) + 0.7 * generate_noise(16) + leaf_noise > sampler.uniform(-2, 1)
    colour = sampler.jitter_colour(sampler.choices(_FOLIAGE_COLOURS, _FOLIAGE_WEIGHTS)[0], 0.3, 1.3)
    shades = np.exp(np.linspace(-1, 1, 256) * sampler.uniform(0.4, 1.6))[:, None] * colour
    shade_noise = generate_noise(sampler.randint(20, 90)) - leaf_noise / 2
    shade_indices = cv2.convertScaleAbs(shade_noise, alpha=45, beta=128)
    foliage = cv2.applyColorMap(shade_indices, shades.clip(0, 255).astype(np.uint8)[:, None])
    cv2.copyTo(foliage, mask.view(np.uint8), pixels)
