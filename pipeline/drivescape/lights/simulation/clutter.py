"""Objects that resemble signals: vehicle lights, signs, shop fronts, clothing and windows."""

import math

from drivescape.lights.records import GO, STOP, WARNING
from drivescape.lights.simulation.canvas import Canvas
from drivescape.lights.simulation.sampler import Colour, SceneSampler
from drivescape.lights.simulation.signals import sample_lamp_radiance

_RED = (40, 40, 205)
_YELLOW = (30, 190, 240)
_BLUE = (180, 90, 20)
_WHITE = (235, 235, 235)


def draw_vehicle(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw a car, van or bus from behind. One unit of `canvas` is about one rear light."""
    canvas = canvas.with_origin(
        0, 0, scale=sampler.uniform(2.5, 6), x_scale=sampler.uniform(0.6, 1)
    )
    greys = [sampler.sample_grey(*levels) for levels in ((8, 50), (8, 90), (80, 250))]
    body_colour = sampler.choice((*greys, sampler.sample_colour()))
    roof_y = -sampler.choice((0.8, 0.8, 1.1, 1.6)) * sampler.uniform(0.85, 1.15)
    _draw_vehicle_body(canvas, sampler, body_colour, roof_y)
    _draw_rear_lights(canvas, sampler, roof_y)
    if roof_y < -1.2 and sampler.sample_bernoulli(0.5):  # a bus's destination display
        text = sampler.sample_text(sampler.randint(1, 5))
        canvas.draw_text(0, roof_y + 0.3, 0.22, text, sampler.jitter_colour((20, 160, 255)))


def _draw_vehicle_body(
    canvas: Canvas, sampler: SceneSampler, colour: Colour, roof_y: float
) -> None:
    belt_y = sampler.uniform(-0.35, -0.15)
    roof_x = sampler.uniform(0.65, 0.98)
    underbody_colour = sampler.sample_grey(5, 35)
    if sampler.sample_bernoulli(0.5):  # the road
        canvas.draw_box(0, 1.1, 1.8, 0.45, sampler.sample_grey(40, 140))
    if sampler.sample_bernoulli(0.5):  # the vehicle's side
        side_x = sampler.sample_sign() * sampler.uniform(0.3, 1)
        canvas.draw_box(side_x, 0.1, 1, 0.6, sampler.jitter_colour(colour, 0.5, 1.3), bevel=0.5)
    canvas.draw_box(0, 0.8, 1.02, 0.2, underbody_colour, bevel=0.5)
    cabin = [(-roof_x, roof_y), (roof_x, roof_y), (1, belt_y), (-1, belt_y)]
    canvas.draw_polygon(cabin, sampler.jitter_colour(colour, 0.9, 1.3))
    canvas.draw_box(0, 0.2, 1, 0.5, colour, bevel=0.3)
    window_top = [(0.1 - roof_x, roof_y + 0.1), (roof_x - 0.1, roof_y + 0.1)]
    window = [*window_top, (0.82, belt_y), (-0.82, belt_y)]
    canvas.draw_polygon(window, sampler.sample_grey(10, 130))
    bumper_y = sampler.uniform(0.4, 0.6)
    bumper_half_height = sampler.uniform(0.03, 0.14)
    canvas.draw_box(0, bumper_y, 1, bumper_half_height, sampler.jitter_colour(colour, 0.3, 1.6))
    is_plate_grey = sampler.sample_bernoulli(0.85)
    plate_colour = sampler.sample_grey(90, 255) if is_plate_grey else sampler.jitter_colour(_YELLOW)
    canvas.draw_box(0, sampler.uniform(0.05, 0.5), 0.28, 0.07, plate_colour)


def _draw_rear_lights(canvas: Canvas, sampler: SceneSampler, roof_y: float) -> None:
    x = sampler.uniform(0.68, 0.9)
    y = sampler.uniform(-0.2, 0.25)
    half_width = sampler.sample_log_uniform(0.06, 0.26)
    half_height = sampler.sample_log_uniform(0.05, 0.2)
    bevel = sampler.random()
    slant_rad = sampler.gauss(0, 0.2)
    lens_colour = sampler.jitter_colour(_RED, 0.25, 1)
    radiance = (
        sample_lamp_radiance(STOP, sampler, 0.1, 6) if sampler.sample_bernoulli(0.7) else None
    )
    lit_fraction = sampler.uniform(0.4, 1)
    reversing_colour = sampler.sample_grey(40, 220) if sampler.sample_bernoulli(0.35) else None
    for sign in (-1, 1):
        lamp = canvas.with_origin(sign * x, y, rotation_rad=sign * slant_rad)
        if reversing_colour:
            lamp.draw_box(
                0, 1.5 * half_height, half_width, 2 * half_height, reversing_colour, bevel
            )
        lamp.draw_box(0, 0, half_width, half_height, lens_colour, bevel)
        if radiance:
            lit_half_size = half_width * lit_fraction, half_height * lit_fraction
            lamp.emissive_layer.draw_box(0, 0, *lit_half_size, radiance, max(bevel, 0.5))
        if sampler.sample_bernoulli(0.12):
            indicator_y = sampler.sample_sign() * half_height
            indicator_radiance = sample_lamp_radiance(WARNING, sampler, 0.3)
            lamp.emissive_layer.draw_disc(0, indicator_y, 0.07, indicator_radiance)
    if radiance and sampler.sample_bernoulli(0.6):  # the centre brake light
        canvas.emissive_layer.draw_box(
            0, roof_y + 0.1, sampler.uniform(0.08, 0.25), 0.025, radiance
        )


def draw_road_sign(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw one of eight types of road sign, on its post."""
    scale = sampler.sample_log_uniform(0.5, 2)
    x_scale = sampler.choice((1, 1, sampler.uniform(0.3, 1)))
    canvas = canvas.with_origin(0, 0, scale=scale, x_scale=x_scale)
    gain = sampler.sample_log_uniform(0.35, 1.1)
    white, red, yellow, blue = (
        sampler.jitter_colour(colour, gain, gain * 1.1) for colour in (_WHITE, _RED, _YELLOW, _BLUE)
    )
    black = sampler.sample_grey(10, 50)
    canvas.draw_line(0, 0, 0, 7, sampler.uniform(0.12, 0.35), sampler.sample_grey(30, 190))
    if sampler.sample_bernoulli(0.4):  # a supplementary plate
        half_width = sampler.uniform(0.6, 1.1)
        canvas.draw_box(0, 1.7, half_width, 0.55, sampler.choice((white, white, blue, black)))
        canvas.draw_text(0, 1.7, 0.4, sampler.sample_text(3), black)
    match sampler.randrange(8):
        case 0:  # speed limit
            canvas.draw_disc(0, 0, 1, red)
            canvas.draw_disc(0, 0, 0.72, white)
            canvas.draw_text(0, 0, 0.7, sampler.sample_text(2), black)
        case 1:  # no entry
            canvas.draw_disc(0, 0, 1, red)
            canvas.draw_box(0, 0, 0.75, 0.17, white)
        case 2:  # no parking or no stopping
            canvas.draw_disc(0, 0, 1, red)
            canvas.draw_disc(0, 0, 0.75, blue)
            for sign in (1, sampler.sample_sign()):
                canvas.draw_line(-0.6 * sign, -0.6, 0.6 * sign, 0.6, 0.2, red)
        case 3:  # warning or give way
            sign = sampler.sample_sign()
            triangle = [(0.0, -sign), (0.87, sign / 2), (-0.87, sign / 2)]
            for scale, colour in ((1.1, red), (0.65, sampler.choice((white, white, yellow)))):
                canvas.with_origin(0, 0, scale=scale).draw_polygon(triangle, colour)
        case 4:  # priority road
            diamond = canvas.with_origin(0, 0, rotation_rad=math.pi / 4)
            diamond.draw_box(0, 0, 0.85, 0.85, sampler.choice((white, white, yellow)))
            diamond.draw_box(0, 0, 0.5, 0.5, yellow)
        case 5:  # stop
            canvas.draw_box(0, 0, 1, 1, red, bevel=0.58)
            canvas.draw_text(0, 0, 0.5, "STOP", white)
        case 6:  # mandatory direction
            canvas.draw_box(0, 0, 1, 1, blue, bevel=sampler.choice((0.1, 0.6)))
            arrow = canvas.with_origin(0, 0, rotation_rad=sampler.randrange(8) * math.pi / 4)
            for x, y in ((0, 0.7), (-0.4, -0.1), (0.4, -0.1)):
                arrow.draw_line(0, -0.65, x, y, 0.25, white)
        case _:  # information board
            green = sampler.jitter_colour((90, 130, 10))
            colour = sampler.choice((yellow, green, sampler.sample_colour()))
            canvas.draw_box(0, 0, sampler.uniform(0.7, 2), sampler.uniform(0.4, 1), colour)
            canvas.draw_text(0, 0, 0.5, sampler.sample_text(4), sampler.choice((white, black)))


def draw_shop_front(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw a board with lettering and an optional logo."""
    board_colour = sampler.choice(
        (sampler.sample_grey(10, 70), sampler.sample_grey(120, 250), sampler.sample_colour())
    )
    canvas.draw_box(0, 0, sampler.uniform(1.5, 5), sampler.uniform(0.8, 3), board_colour)
    for _ in range(sampler.randint(1, 3)):
        is_coloured = sampler.sample_bernoulli(0.8)
        colour = sampler.sample_colour() if is_coloured else sampler.sample_grey(150, 255)
        text = sampler.sample_text(sampler.randint(2, 7))
        canvas.draw_text(
            x=sampler.gauss(0, 0.5),
            y=sampler.gauss(0, 1),
            height=sampler.sample_log_uniform(0.5, 1.8),
            text=text,
            colour=colour,
        )
    if sampler.sample_bernoulli(0.4):
        canvas.draw_box(
            x=sampler.gauss(0, 2),
            y=sampler.gauss(0, 1),
            half_width=sampler.sample_log_uniform(0.3, 1),
            half_height=sampler.sample_log_uniform(0.3, 1),
            colour=sampler.sample_colour(),
            bevel=sampler.random(),
        )


def draw_person(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw a person. A bright jacket or helmet above dark legs resembles a signal at red."""
    canvas = canvas.with_origin(0, 0, scale=sampler.sample_log_uniform(0.6, 1.6))
    trouser_colour = sampler.sample_grey(10, 90)
    foot_x = sampler.uniform(0.15, 0.5)
    for sign in (-1, 1):
        canvas.draw_line(sign * 0.2, 0.5, sign * foot_x, 2.7, 0.42, trouser_colour)
    is_coloured = sampler.sample_bernoulli(0.7)
    jacket_colour = sampler.sample_colour() if is_coloured else sampler.sample_grey(10, 70)
    canvas.draw_box(0, 0, 0.55, 0.8, jacket_colour, bevel=0.5)
    skin_colour = sampler.jitter_colour((110, 135, 190), 0.4)
    head_colour = sampler.choice((skin_colour, sampler.sample_colour()))
    canvas.draw_disc(0, -1.1, 0.3, head_colour, y_scale=1.15)


def draw_striped_post(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw a bollard or barrier with red and white, or yellow and black, stripes."""
    rotation_rad = sampler.choice((0, 0, math.pi / 2)) + sampler.gauss(0, 0.1)
    canvas = canvas.with_origin(0, 0, rotation_rad=rotation_rad)
    red_and_white = sampler.jitter_colour(_RED), sampler.sample_grey(130, 255)
    yellow_and_black = sampler.jitter_colour(_YELLOW), sampler.sample_grey(10, 60)
    colours = sampler.choices((red_and_white, yellow_and_black), (3, 1))[0]
    half_height = sampler.sample_log_uniform(0.3, 0.9)
    for index in range(sampler.randint(3, 8)):
        canvas.draw_box(0, (index - 3) * 2 * half_height, 0.45, half_height, colours[index % 2])


def draw_panel(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw a window, door, poster or marker post: a housing's shape with an unlit colour patch."""
    rotation_rad = math.pi / 2 if sampler.sample_bernoulli(0.15) else 0
    canvas = canvas.with_origin(0, 0, rotation_rad=rotation_rad)
    half_width = sampler.uniform(0.5, 1.5)
    half_height = sampler.uniform(1.3, 3)
    is_post = sampler.sample_bernoulli(0.35)
    fill_levels = (90, 250) if is_post else (10, 110)
    for column in (0,) if is_post else range(-sampler.randint(0, 1), sampler.randint(1, 2)):
        panel = canvas.with_origin(column * (2 * half_width + 1.2), 0)
        panel.draw_box(0, 0, half_width + 0.2, half_height + 0.2, sampler.sample_grey(30, 250))
        panel.draw_box(0, 0, half_width, half_height, sampler.sample_grey(*fill_levels))
        panel.draw_box(
            x=sampler.uniform(-0.5, 0.5) * half_width,
            y=sampler.uniform(-0.9, 0.9) * half_height,
            half_width=half_width * sampler.uniform(0.5, 1),
            half_height=sampler.sample_log_uniform(0.2, 1.3),
            colour=sampler.jitter_colour(sampler.sample_colour(), 0.4, 1),
        )
        panel.draw_line(0, -half_height, 0, half_height, 0.1, sampler.sample_grey(30, 250))


def draw_light_sources(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw a row of lights without a housing: street lamps, beacons, neon or reflections."""
    state = sampler.choices((STOP, WARNING, GO, None), (3, 3, 1, 2))[0]
    tinted_white = tuple(sampler.uniform(1, 2) for _ in range(3))
    radiance = tinted_white if state is None else sample_lamp_radiance(state, sampler, 0.15, 4)
    half_width = sampler.sample_log_uniform(0.2, 1)
    half_height = sampler.sample_log_uniform(0.15, 0.6)
    # A single green lamp is almost always a signal, so green lights are drawn in groups.
    light_count = sampler.randint(3, 5) if state == GO else sampler.choice((1, 2, 2, 3, 5))
    spacing = half_width * sampler.uniform(2.4, 6)
    tilt = sampler.gauss(0, 0.15)
    for index in range(light_count):
        x = (index - light_count // 2) * spacing
        bevel = sampler.random()
        canvas.emissive_layer.draw_box(x, x * tilt, half_width, half_height, radiance, bevel)


def draw_random_shapes(canvas: Canvas, sampler: SceneSampler) -> None:
    """Draw 4 to 12 overlapping boxes of random colours."""
    for _ in range(sampler.randint(4, 12)):
        rotation_rad = sampler.choice((0, sampler.uniform(0, math.pi)))
        shape = canvas.with_origin(
            sampler.gauss(0, 1.6), sampler.gauss(0, 1.6), rotation_rad=rotation_rad
        )
        is_coloured = sampler.sample_bernoulli(0.35)
        colour = sampler.sample_colour() if is_coloured else sampler.sample_grey(8, 250)
        half_width = sampler.sample_log_uniform(0.15, 2)
        half_height = sampler.sample_log_uniform(0.15, 2)
        shape.draw_box(0, 0, half_width, half_height, colour, bevel=sampler.random() ** 2)
