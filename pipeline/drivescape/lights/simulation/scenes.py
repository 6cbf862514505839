"""Training scenes: augmented real images, and simulated streets."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, cast

import cv2
import numpy as np

from drivescape.core.arrays import Float32s, Floats
from drivescape.lights.lamps import find_lit_lamp
from drivescape.lights.records import Example, Pixels, compute_iou, crop_to_box
from drivescape.lights.simulation import camera, clutter, signals
from drivescape.lights.simulation.backgrounds import simulate_background
from drivescape.lights.simulation.canvas import Canvas
from drivescape.lights.simulation.sampler import SceneSampler
from drivescape.lights.simulation.signals import LitLamp

_MIN_LAMP_DIAMETER_PX = 2.6
_MAX_LAMP_DIAMETER_PX = 14.0
_MIN_DRAWN_DIAMETER_PX = 14  # scenes with smaller lamps are supersampled
_GRID_SIZE = 3  # a scene has up to 3 x 3 objects
_GRID_SPACING = 9  # in lamp diameters
_MIN_FIGURE_DIAMETER_PX = 7.5  # a smaller pedestrian figure is indistinguishable from a round lamp
_NEGATIVE_SCENE_SIZE_PX = 384
_NO_BOXES = np.empty((0, 4))

_CLUTTER_WEIGHTS: dict[Callable[[Canvas, SceneSampler], None], float] = {
    clutter.draw_vehicle: 6,
    clutter.draw_road_sign: 4,
    clutter.draw_shop_front: 2,
    clutter.draw_person: 1.5,
    clutter.draw_striped_post: 0.7,
    clutter.draw_panel: 2,
    clutter.draw_light_sources: 2,
    clutter.draw_random_shapes: 2,
    signals.draw_unlit_signal: 1.5,
    signals.draw_pedestrian_signal: 4,
}


class Scene(NamedTuple):
    """An image with its lit lamps. No negative examples are taken from inside `ignored_boxes`."""

    pixels: Pixels
    lamps: list[LitLamp]
    ignored_boxes: Floats

    @classmethod
    def from_example(cls, example: Example, pixels: Pixels) -> Self:
        """Locate the lit lamp in each labelled box of `example`, whose image is `pixels`."""
        lamps = []
        for box, state in zip(example.boxes, example.states, strict=True):
            housing = crop_to_box(pixels, box)
            if housing.size and len((lamp := find_lit_lamp(housing, state)).states):
                centre = lamp.centres[0] + np.rint(box[:2]).clip(0)
                lamps.append(LitLamp(centre, lamp.diameters[0], state, box))
        return cls(pixels, lamps, np.vstack([example.boxes, example.ignored_boxes]))

    def warp_image(self, transform: Floats, size_px: tuple[int, int], border_mode: int) -> Self:
        """Return the scene mapped by the 2 x 3 affine `transform` to an image of `size_px`."""
        matrix = transform[:, :2]
        # OpenCV's coordinates refer to pixel centres, and those of `transform` to pixel corners.
        centre_transform = np.c_[matrix, transform[:, 2] + matrix.sum(axis=1) / 2 - 0.5]
        pixels = cv2.warpAffine(self.pixels, centre_transform, size_px, borderMode=border_mode)
        return self._transform_labels(cast(Pixels, pixels), transform)

    def resize_image(self, zoom_x: float, zoom_y: float) -> Self:
        """Return the scene with its width scaled by `zoom_x` and its height by `zoom_y`."""
        height, width = self.pixels.shape[:2]
        new_width = max(1, round(width * zoom_x))
        new_height = max(1, round(height * zoom_y))
        interpolation = cv2.INTER_AREA if zoom_x < 0.6 else cv2.INTER_LINEAR
        pixels = cv2.resize(self.pixels, (new_width, new_height), interpolation=interpolation)
        transform = np.eye(2, 3) * [[new_width / width], [new_height / height]]
        return self._transform_labels(cast(Pixels, pixels), transform)

    def _transform_labels(self, pixels: Pixels, transform: Floats) -> Self:
        """Return a scene with the image `pixels`, and this scene's labels mapped by `transform`."""
        matrix = transform[:, :2]
        translation = transform[:, 2]

        def transform_boxes(boxes: Floats) -> Floats:
            corners = boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] @ matrix.T + translation
            return np.hstack([corners.min(axis=1), corners.max(axis=1)])

        zoom = math.sqrt(abs(np.linalg.det(matrix)))
        lamps = [
            lamp._replace(
                centre=matrix @ lamp.centre + translation,
                diameter=lamp.diameter * zoom,
                box=transform_boxes(lamp.box[None])[0],
            )
            for lamp in self.lamps
        ]
        return type(self)(pixels, lamps, transform_boxes(self.ignored_boxes))


def augment_scene(scene: Scene, sampler: SceneSampler, max_zoom: float) -> Scene:
    """Return a real `scene` with a random zoom up to `max_zoom`, colour jitter and lamp dimming."""
    if sampler.sample_bernoulli(0.4):
        boxes = np.array([lamp.box for lamp in scene.lamps])
        scene = scene._replace(pixels=camera.dim_lamps(scene.pixels, boxes, sampler))
    zoom = sampler.sample_log_uniform(0.65, max_zoom)
    aspect_factor = sampler.sample_log_uniform(0.9, 1.15)
    scene = scene.resize_image(zoom * aspect_factor, zoom / aspect_factor)
    return scene._replace(pixels=camera.jitter_colours(scene.pixels, sampler))


def make_negative_scene(frame: Scene, sampler: SceneSampler) -> Scene:
    """Return a region of a real `frame` with other colours and lighting, for negative examples."""
    region = _sample_region(frame, _NEGATIVE_SCENE_SIZE_PX, sampler)
    radiance = np.zeros(region.pixels.shape, np.float32)
    pixels = camera.render_image(region.pixels, radiance, _MAX_LAMP_DIAMETER_PX, sampler)
    return region._replace(pixels=pixels)


def simulate_scene(frame: Scene | None, crops: Sequence[Scene], sampler: SceneSampler) -> Scene:
    """Return a scene of simulated signals, real housings from `crops`, and clutter.

    The background is a region of the real `frame`, or is simulated.
    """
    lamp_diameter_px = sampler.sample_log_uniform(_MIN_LAMP_DIAMETER_PX, _MAX_LAMP_DIAMETER_PX)
    size_px = 2 * round((_GRID_SIZE * _GRID_SPACING + 2) * lamp_diameter_px / 2)
    supersampling = math.ceil(_MIN_DRAWN_DIAMETER_PX / lamp_diameter_px)
    background = _make_background(frame, size_px, supersampling, sampler)
    canvas = Canvas(
        surfaces=background.pixels,
        radiance=np.zeros(background.pixels.shape, np.float32),
        transform=np.eye(2, 3) * lamp_diameter_px * supersampling,
    )
    cells = _sample_free_cells(canvas, background.ignored_boxes, sampler)
    signal_count = min(len(cells), sampler.randint(3, 5))
    for cell in cells[signal_count:]:
        _draw_clutter(cell, lamp_diameter_px, sampler)
    # Signals are drawn last, so that no clutter occludes them.
    lamps = [lamp for cell in cells[:signal_count] for lamp in _draw_signals(cell, crops, sampler)]
    scene = background._replace(lamps=lamps).resize_image(1 / supersampling, 1 / supersampling)
    radiance = cv2.resize(canvas.radiance, (size_px, size_px), interpolation=cv2.INTER_AREA)
    pixels = camera.render_image(scene.pixels, cast(Float32s, radiance), lamp_diameter_px, sampler)
    return scene._replace(pixels=pixels)


def _make_background(
    frame: Scene | None, size_px: int, supersampling: int, sampler: SceneSampler
) -> Scene:
    """Return a square scene without lamps, `size_px * supersampling` pixels wide."""
    if frame and sampler.sample_bernoulli(0.65):
        return _sample_region(frame, size_px, sampler).resize_image(supersampling, supersampling)
    pixels = simulate_background(max(size_px, 256), sampler)
    zoom = size_px * supersampling / len(pixels)
    return Scene(pixels, [], _NO_BOXES).resize_image(zoom, zoom)


def _sample_free_cells(
    canvas: Canvas, ignored_boxes: Floats, sampler: SceneSampler
) -> list[Canvas]:
    """Return, in random order, a jittered canvas for each grid cell outside `ignored_boxes`."""
    cells = []
    for indices in np.ndindex(_GRID_SIZE, _GRID_SIZE):
        x, y = (1 + (index + 0.5) * _GRID_SPACING + sampler.uniform(-1, 1) for index in indices)
        cell = canvas.with_origin(
            x,
            y,
            scale=sampler.sample_log_uniform(0.85, 1.15),
            rotation_rad=sampler.gauss(0, 0.05),
            x_scale=sampler.sample_log_uniform(0.85, 1.12),
        )
        cell_box = cell.to_pixels([(-5, -5), (5, 5)]).reshape(1, 4)
        if not compute_iou(cell_box, ignored_boxes).any():
            cells.append(cell)
    sampler.shuffle(cells)
    return cells


def _draw_clutter(canvas: Canvas, lamp_diameter_px: float, sampler: SceneSampler) -> None:
    draw_object = sampler.choices(list(_CLUTTER_WEIGHTS), list(_CLUTTER_WEIGHTS.values()))[0]
    if draw_object is signals.draw_pedestrian_signal and lamp_diameter_px < _MIN_FIGURE_DIAMETER_PX:
        draw_object = clutter.draw_vehicle
    draw_object(canvas, sampler)


def _draw_signals(canvas: Canvas, crops: Sequence[Scene], sampler: SceneSampler) -> list[LitLamp]:
    """Draw a simulated signal, a pair of them or one of `crops`, and return the lit lamps."""
    if sampler.sample_bernoulli(0.2):
        sign_canvas = canvas.with_origin(sampler.uniform(-3, 3), sampler.sample_sign() * 3.6)
        clutter.draw_road_sign(sign_canvas, sampler)
    elif sampler.sample_bernoulli(0.12):  # so that two adjacent lamps are not always rear lights
        neighbour_canvas = canvas.with_origin(sampler.sample_sign() * sampler.uniform(3, 4), 0)
        neighbour_lamps = signals.draw_signal(neighbour_canvas, sampler, is_paired=True)
        return neighbour_lamps + signals.draw_signal(canvas, sampler, is_paired=True)
    if crops and sampler.sample_bernoulli(0.2):
        return _paste_crop(sampler.choice(crops), canvas, sampler)
    return signals.draw_signal(canvas, sampler)


def _sample_region(frame: Scene, size_px: int, sampler: SceneSampler) -> Scene:
    """Return a random square region of a real `frame`, with its lights as ignored boxes only."""
    height, width = frame.pixels.shape[:2]
    zoom = max(sampler.sample_log_uniform(0.6, 1.8), 1.2 * size_px / min(height, width))
    margin_px = 0.6 * size_px / zoom
    centre = (
        sampler.uniform(margin_px, width - margin_px),
        margin_px + (height - 2 * margin_px) * sampler.random() ** 1.3,
    )
    rotation_deg = sampler.choice((0, 0, 0, 90, 180)) + sampler.gauss(0, 4)
    transform = np.array(cv2.getRotationMatrix2D(centre, rotation_deg, zoom), np.float64)
    transform[:, 2] += size_px / 2 - np.array(centre)
    region = frame._replace(lamps=[]).warp_image(
        transform, (size_px, size_px), cv2.BORDER_REPLICATE
    )
    if sampler.sample_bernoulli(0.5):
        return region._replace(pixels=camera.shuffle_channels(region.pixels, sampler))
    return region


def _paste_crop(crop: Scene, canvas: Canvas, sampler: SceneSampler) -> list[LitLamp]:
    """Alpha-blend the real housing `crop` into `canvas` at its origin, and return the lit lamps."""
    height, width = crop.pixels.shape[:2]
    if sampler.sample_bernoulli(0.1):
        canvas = canvas.with_origin(0, 0, rotation_rad=-math.pi / 2)
    half_size_px = round(3 * canvas.unit_px)
    top_left = np.rint(canvas.transform[:, 2]).astype(int) - half_size_px
    left, top = top_left
    target = canvas.surfaces[top : top + 2 * half_size_px, left : left + 2 * half_size_px]
    crop_canvas = canvas.with_origin(0, 0, scale=sampler.uniform(4, 5) / height)
    transform = crop_canvas.with_origin(-width / 2, -height / 2).transform
    transform[:, 2] -= top_left
    target_size_px = target.shape[1], target.shape[0]
    overlay = _make_overlay(crop, sampler).warp_image(
        transform, target_size_px, cv2.BORDER_CONSTANT
    )
    alpha = overlay.pixels[..., 3:] / np.float32(255)
    target[:] = target * (1 - alpha) + overlay.pixels[..., :3] * alpha
    return [
        lamp._replace(centre=lamp.centre + top_left, box=lamp.box + np.tile(top_left, 2))
        for lamp in overlay.lamps
    ]


def _make_overlay(crop: Scene, sampler: SceneSampler) -> Scene:
    """Return `crop` with an alpha channel that fades at its edges, and boxes without its margin."""
    height, width = crop.pixels.shape[:2]
    # The crops have low contrast, so a gamma of up to 3 darkens their shadows.
    tone_curve = (255 * np.linspace(0, 1, 256) ** sampler.sample_log_uniform(1, 3)).astype(np.uint8)
    edge_distances_px = [
        np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5 for length in (height, width)
    ]
    alpha = np.minimum.outer(*edge_distances_px) / (width * sampler.uniform(0.05, 0.2))
    pixels = np.dstack([tone_curve[crop.pixels], (255 * alpha.clip(0, 1)).astype(np.uint8)])
    margins_px = np.array([0.14 * width, 0.05 * height] * 2) * (1, 1, -1, -1)
    lamps = [lamp._replace(box=lamp.box + margins_px) for lamp in crop.lamps]
    return Scene(pixels, lamps, _NO_BOXES)
