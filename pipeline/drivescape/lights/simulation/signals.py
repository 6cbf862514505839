"""Drawing of traffic signals in the styles of many countries. One unit is a lamp's diameter."""

import math
from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Floats
from drivescape.lights.records import GO, STOP, WARNING
from drivescape.lights.simulation.canvas import Canvas
from drivescape.lights.simulation.sampler import Colour, SceneSampler

_LENS_TINTS = {STOP: (0.7, 0.7, 1.5), WARNING: (0.6, 1.1, 1.4), GO: (1.1, 1.2, 0.7)}
_GLARE_RADIANCE = 2.5  # a brighter lamp appears larger than it is


class LitLamp(NamedTuple):
    """A lit lamp and its housing's box, in pixels. Amber that is lit with red has state STOP."""

    centre: Floats
    diameter: float
    state: int
    box: Floats


class _HousingLayout(NamedTuple):
    """The y of each lamp from the top down, and the half size of the labelled box."""

    lamp_ys: list[float]
    half_width: float
    half_height: float


def sample_lamp_radiance(
    state: int, sampler: SceneSampler, min_intensity: float = 0.06, max_intensity: float = 20
) -> Colour:
    """Return the BGR radiance of a lamp of `state`.

    It includes crosstalk between the sensor's channels, so a bright lamp saturates to yellow or
    white at its centre.
    """
    crosstalk = sampler.sample_log_uniform(0.004, 0.12)
    colours_by_state = {
        STOP: (
            crosstalk * sampler.sample_log_uniform(0.4, 1.8),
            crosstalk + 0.18 * sampler.random() ** 4,
            1,
        ),
        WARNING: (crosstalk * sampler.uniform(0.2, 1), sampler.uniform(0.25, 0.8), 1),
        GO: (sampler.triangular(0.1, 1.15, 0.7), 1, crosstalk * sampler.sample_log_uniform(0.5, 2)),
    }
    intensity = math.exp(sampler.triangular(math.log(min_intensity), math.log(max_intensity)))
    return tuple(intensity * value for value in colours_by_state[state])


def draw_signal(canvas: Canvas, sampler: SceneSampler, *, is_paired: bool = False) -> list[LitLamp]:
    """Draw an upright or horizontal vehicle signal, and return its lit lamps.

    If `is_paired`, it is upright and has no mount or side housing, to leave space for a neighbour.
    """
    is_horizontal = not is_paired and sampler.sample_bernoulli(0.15)
    lamp_count = 4 if sampler.sample_bernoulli(0.4 if is_horizontal else 0.04) else 3
    if not is_paired:
        _draw_mount(canvas, sampler)
    if is_horizontal:
        rotation_rad = -math.pi / 2 * (1 if sampler.sample_bernoulli(0.75) else -1)
        canvas = canvas.with_origin(0, 0, rotation_rad=rotation_rad)
    elif sampler.sample_bernoulli(0.3):  # viewed at an angle
        canvas = canvas.with_origin(0, 0, x_scale=sampler.uniform(0.65, 1))
    if not is_paired and sampler.sample_bernoulli(0.25):
        side_x = sampler.sample_sign() * sampler.uniform(1.3, 2.6)
        side_canvas = canvas.with_origin(side_x, sampler.uniform(-0.5, 1.5))
        _draw_housing(side_canvas, sampler, lamp_count=sampler.choice((1, 2, 3, 3)))
    lamp_ys, half_width, half_height = _draw_housing(canvas, sampler, lamp_count)
    corners = canvas.to_pixels(
        [(x * half_width, y * half_height) for x in (-1, 1) for y in (-1, 1)]
    )
    box = np.r_[corners.min(axis=0), corners.max(axis=0)]
    state = sampler.choices((STOP, WARNING, GO), (0.43, 0.17, 0.4))[0]
    return [
        LitLamp(canvas.to_pixels([(0, y)])[0], canvas.unit_px, state, box)
        for y in _draw_lit_lamps(canvas, sampler, lamp_ys, state)
    ]


def _draw_lit_lamps(
    canvas: Canvas, sampler: SceneSampler, lamp_ys: list[float], state: int
) -> list[float]:
    """Draw the one or two lamps that show `state`, and return their entries of `lamp_ys`."""
    states_by_y = {lamp_ys[-1] if state == GO else lamp_ys[state]: state}
    if state == STOP and sampler.sample_bernoulli(0.2):
        states_by_y[lamp_ys[WARNING]] = WARNING
    if state == GO and len(lamp_ys) == 4 and sampler.sample_bernoulli(0.6):
        states_by_y[lamp_ys[GO]] = GO
    is_arrow = sampler.sample_bernoulli(0.25)
    arrow_rad = sampler.choice((0, 0, 1, -1)) * math.pi / 2 if is_arrow else None
    intensity = max(sample_lamp_radiance(state, sampler))
    for y, lamp_state in states_by_y.items():
        radiance = sample_lamp_radiance(lamp_state, sampler, intensity / 1.5, intensity * 1.5)
        lamp_canvas = canvas.with_origin(0, y).emissive_layer
        if arrow_rad is None:
            _draw_round_lamp(lamp_canvas, sampler, radiance)
        else:
            _draw_arrow_lamp(lamp_canvas, sampler, radiance, arrow_rad)
    return list(states_by_y)


def draw_unlit_signal(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw a signal that is switched off or faces away from the camera."""
    _draw_mount(canvas, sampler)
    _draw_housing(canvas, sampler, lamp_count=3)


def draw_pedestrian_signal(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw a signal with a standing red figure or a walking green figure."""
    _draw_mount(canvas, sampler)
    layout = _draw_housing(canvas, sampler, lamp_count=2 if sampler.sample_bernoulli(0.85) else 3)
    state = sampler.choice((STOP, STOP, GO))
    figure = canvas.with_origin(0, layout.lamp_ys[0 if state == STOP else -1]).emissive_layer
    radiance = sample_lamp_radiance(state, sampler, 0.1, 2)
    limb_x = 0.05 if state == STOP else 0.22
    figure.draw_disc(0, -0.36, 0.08, radiance)
    figure.draw_box(0, -0.1, 0.13 if state == STOP else 0.08, 0.17, radiance)
    for sign in (-1, 1):
        figure.draw_line(0, 0, sign * limb_x, 0.44, 0.09, radiance)
        figure.draw_line(0, -0.25, sign * limb_x, 0, 0.06, radiance)


def _draw_housing(canvas: Canvas, sampler: SceneSampler, lamp_count: int) -> _HousingLayout:
    """Draw an upright housing with `lamp_count` unlit lamps, and return its layout."""
    pitch = sampler.uniform(1.08, 1.5)
    half_width = pitch / 2 * sampler.uniform(0.9, 1.2)
    half_height = pitch * lamp_count / 2 + sampler.uniform(-0.05, 0.15)
    lamp_ys = [(index - (lamp_count - 1) / 2) * pitch for index in range(lamp_count)]
    black = sampler.sample_grey(8, 75)
    grey = sampler.sample_grey(60, 170)
    green = sampler.jitter_colour((45, 60, 35), 0.4)
    yellow = sampler.jitter_colour((30, 160, 200), 0.4)
    colour = sampler.choices((black, grey, green, yellow), (0.76, 0.1, 0.09, 0.05))[0]
    if sampler.sample_bernoulli(0.45):
        _draw_backplate(canvas, sampler, half_width, half_height, black)
    parallax = sampler.gauss(0, 0.2)
    if sampler.sample_bernoulli(0.3):
        side_colour = sampler.jitter_colour(colour, 0.8, 2.2)
        canvas.draw_box(-2 * parallax, 0, half_width, half_height, side_colour, bevel=0.3)
    canvas.draw_box(0, 0, half_width, half_height, colour, bevel=sampler.uniform(0, 0.7))
    _draw_lenses(canvas, sampler, lamp_ys, parallax, housing_colour=colour, black=black)
    return _HousingLayout(lamp_ys, half_width * 1.08, half_height * 1.03)


def _draw_backplate(
    canvas: Canvas, sampler: SceneSampler, half_width: float, half_height: float, black: Colour
) -> None:
    """Draw a backplate for a housing of this half size, often with a European white border."""
    margin = sampler.uniform(0.15, 0.75)
    bevel = sampler.choice((0, 0.2, 0.4, 0.6))
    if sampler.sample_bernoulli(0.65):
        if sampler.sample_bernoulli(0.9):
            border_colour = sampler.sample_grey(70, 255)
        else:
            border_colour = sampler.jitter_colour((30, 200, 230))
        border_margin = margin + sampler.uniform(0.08, 0.3)
        border_x = half_width + border_margin
        border_y = half_height + border_margin
        if sampler.sample_bernoulli(0.4):
            canvas.draw_box(0, 0, border_x + 0.06, border_y + 0.06, black, bevel)
        canvas.draw_box(0, 0, border_x, border_y, border_colour, bevel)
    is_dark = sampler.sample_bernoulli(0.9)
    colour = sampler.jitter_colour(black, 0.8, 1.5) if is_dark else sampler.sample_grey(120, 240)
    canvas.draw_box(0, 0, half_width + margin, half_height + margin, colour, bevel)


def _draw_lenses(
    canvas: Canvas,
    sampler: SceneSampler,
    lamp_ys: list[float],
    parallax: float,
    *,
    housing_colour: Colour,
    black: Colour,
) -> None:
    """Draw an unlit lens at each of `lamp_ys`, with a visor that is offset by `parallax`."""
    visor_colour = sampler.jitter_colour(black, 0.5, 1.1)
    lens_colour = sampler.jitter_colour(black, 0.6, 1.9)
    has_bright_rim = sampler.sample_bernoulli(0.25)
    rim_colour = sampler.jitter_colour(housing_colour, 1.3, 3) if has_bright_rim else visor_colour
    tint_strength = sampler.random() ** 3
    for index, y in enumerate(lamp_ys):
        canvas.draw_disc(parallax, y - 0.13, 0.6, rim_colour)
        canvas.draw_disc(parallax, y - 0.05, 0.56, visor_colour)
        tint = _LENS_TINTS[GO if index == len(lamp_ys) - 1 else min(index, GO)]
        channels = zip(lens_colour, tint, strict=True)
        canvas.draw_disc(0, y, 0.46, tuple(value * gain**tint_strength for value, gain in channels))


def _draw_arrow_lamp(
    canvas: Canvas, sampler: SceneSampler, radiance: Colour, rotation_rad: float
) -> None:
    arrow = canvas.with_origin(0, 0, rotation_rad=rotation_rad)
    line_width = sampler.uniform(0.08, 0.2)
    if sampler.sample_bernoulli(0.15):  # a dark arrow on a lit disc
        canvas.draw_disc(0, 0, 0.48, radiance)
        radiance = (0, 0, 0)
    for x, y in ((0, 0.42), (-0.33, 0), (0.33, 0)):
        arrow.draw_line(0, -0.38, x, y, line_width, radiance)


def _draw_round_lamp(canvas: Canvas, sampler: SceneSampler, radiance: Colour) -> None:
    radius = sampler.triangular(0.27, 0.5, 0.5)  # a lamp appears smaller when seen off its axis
    if max(radiance) > _GLARE_RADIANCE:
        radius *= sampler.uniform(1, 1.35)
    edge_gain = sampler.sample_log_uniform(0.2, 1.2)
    canvas.draw_disc(0, 0, radius, tuple(value * edge_gain for value in radiance))
    core_x = sampler.gauss(0, 0.05)
    core_y = sampler.gauss(0, 0.05)
    canvas.draw_disc(core_x, core_y, radius * sampler.uniform(0.5, 0.85), radiance)
    if sampler.sample_bernoulli(0.25) and max(radiance) < _GLARE_RADIANCE:  # occluded by the visor
        canvas.draw_disc(sampler.gauss(0, 0.3), -sampler.uniform(0.45, 0.85), 0.5, (0, 0, 0))


def _draw_mount(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw a pole, a mast arm, both or neither."""
    colour = sampler.sample_grey(25, 210)
    if sampler.sample_bernoulli(0.55):
        x = sampler.choice((0, 0, sampler.uniform(-1.5, 1.5)))
        top_y = sampler.choice((0, -sampler.uniform(2, 6)))
        canvas.draw_line(x, top_y, x, 6.5, sampler.uniform(0.3, 0.9), colour)
    if sampler.sample_bernoulli(0.55):
        y = sampler.uniform(-2.5, 1)
        tilt = sampler.gauss(0, 0.12)
        end_x = sampler.sample_sign() * 6.5
        start_x = sampler.choice((0, -end_x))
        width = sampler.uniform(0.2, 0.7)
        canvas.draw_line(start_x, y + start_x * tilt, end_x, y + end_x * tilt, width, colour)
