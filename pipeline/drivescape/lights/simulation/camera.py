"""Camera simulation: lens, sensor and compression effects on a simulated or real image."""

from typing import Any, cast

import cv2
import numpy as np

from drivescape.core.arrays import Float32s, Floats
from drivescape.lights.lamps import compute_colour_responses
from drivescape.lights.records import Pixels, crop_to_box
from drivescape.lights.simulation.sampler import SceneSampler

_LINEAR_LEVELS = np.linspace(0, 1, 256, dtype=np.float32) ** 2  # by 8-bit value, for a gamma of 2
_LUMA_WEIGHTS = np.array([0.11, 0.59, 0.3])


def render_image(
    surfaces: Pixels, radiance: Float32s, lamp_diameter_px: float, sampler: SceneSampler
) -> Pixels:
    """Return a simulated photograph of `surfaces` and `radiance`.

    `surfaces` is lit by daylight or dusk, while the lamps in `radiance` retain their brightness.
    """
    is_daylight = sampler.sample_bernoulli(0.7)
    illumination = sampler.sample_log_uniform(*((0.6, 1.5) if is_daylight else (0.08, 0.7)))
    haze = 0.15 * sampler.random() ** 6 * np.array(sampler.jitter_colour((1.15, 1, 0.9)))
    levels = (_LINEAR_LEVELS[:, None] + haze) * illumination
    halo_size_px = 2 * round(lamp_diameter_px * sampler.uniform(0.25, 0.7)) + 1
    halo = cv2.blur(cv2.blur(radiance, (halo_size_px, halo_size_px)), (halo_size_px, halo_size_px))
    linear_image: Any = cv2.LUT(surfaces, levels.astype(np.float32)[None])
    linear_image += radiance + sampler.sample_log_uniform(0.015, 0.5) * halo
    blur_sigma_px = sampler.sample_log_uniform(0.35, min(1.3, 0.3 * lamp_diameter_px))
    linear_image = cv2.GaussianBlur(linear_image, (5, 5), blur_sigma_px)
    if sampler.sample_bernoulli(0.15):  # an HDR sensor preserves the colour of a bright lamp
        blue, green, red = cv2.split(linear_image)
        max_channel = cv2.max(cv2.max(blue, green), red)
        linear_image /= cv2.merge([0.75 + max_channel * sampler.uniform(0.5, 1)] * 3)
    pixels = cast(Pixels, cv2.convertScaleAbs(cv2.sqrt(linear_image), alpha=255))
    return _add_camera_artefacts(jitter_colours(pixels, sampler), sampler)


def _add_camera_artefacts(pixels: Pixels, sampler: SceneSampler) -> Pixels:
    """Randomly add chromatic aberration, noise, sharpening and JPEG compression to `pixels`."""
    image: Any = pixels
    if sampler.sample_bernoulli(0.3):
        image = _add_chromatic_aberration(image, sampler)
    if sampler.sample_bernoulli(0.7):
        noise = cv2.blur(sampler.make_numpy_rng().integers(0, 256, image.shape, np.uint8), (2, 2))
        noise_gain = sampler.sample_log_uniform(0.01, 0.08)
        image = cv2.addWeighted(image, 1, noise, noise_gain, -128 * noise_gain)
    if sampler.sample_bernoulli(0.45):
        sharpening = sampler.uniform(0.3, 1.5)
        blurred = cv2.GaussianBlur(image, (0, 0), sampler.uniform(0.8, 2))
        image = cv2.addWeighted(image, 1 + sharpening, blurred, -sharpening, 0)
    if sampler.sample_bernoulli(0.8):
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, sampler.randint(45, 98)])
        image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    return cast(Pixels, image)


def _add_chromatic_aberration(pixels: Pixels, sampler: SceneSampler) -> Pixels:
    """Return `pixels` with the blue and red channels shifted in opposite directions."""
    shift_x = sampler.gauss(0, 0.35)
    shift_y = sampler.gauss(0, 0.35)

    def shift_channel(channel: Any, sign: int) -> Any:
        transform = np.array([[1, 0, sign * shift_x], [0, 1, sign * shift_y]])
        size = pixels.shape[1::-1]
        return cv2.warpAffine(channel, transform, size, borderMode=cv2.BORDER_REPLICATE)

    blue, green, red = cv2.split(pixels)
    return cast(Pixels, cv2.merge([shift_channel(blue, 1), green, shift_channel(red, -1)]))


def jitter_colours(pixels: Pixels, sampler: SceneSampler) -> Pixels:
    """Return `pixels` with a random saturation, exposure, white balance and contrast."""
    saturation = sampler.triangular(0.4, 1.45, 1)
    colour_matrix = saturation * np.eye(3) + (1 - saturation) * _LUMA_WEIGHTS
    tint_sigma = sampler.choices((0.04, 0.12, 0.25), (0.7, 0.2, 0.1))[0]
    exposure = sampler.sample_log_uniform(0.7, 1.3)
    gains = exposure * np.exp([sampler.gauss(0, tint_sigma) for _ in range(3)])
    black_level = sampler.triangular(-0.07, 0.1, 0)
    levels = np.linspace(0, 1, 256)[:, None] ** sampler.sample_log_uniform(0.75, 1.4) * gains
    tone_curve = (255 * (black_level + (1 - black_level) * levels)).clip(0, 255).astype(np.uint8)
    return cast(Pixels, cv2.LUT(cv2.transform(pixels, colour_matrix), tone_curve[None]))


def shuffle_channels(pixels: Pixels, sampler: SceneSampler) -> Pixels:
    """Return `pixels` with permuted channels and more saturation, to create more hard negatives."""
    channel_order = sampler.sample(range(3), 3)
    saturation = sampler.uniform(1, 1.8)
    colour_matrix = saturation * np.eye(3)[channel_order] + (1 - saturation) * _LUMA_WEIGHTS
    return cast(Pixels, cv2.transform(pixels, colour_matrix))


def dim_lamps(pixels: Pixels, boxes: Floats, sampler: SceneSampler) -> Pixels:
    """Return a copy of `pixels` in which only the lamps inside `boxes` are dimmer.

    This simulates LEDs that flicker relative to the shutter, or that are seen off their axis.
    """
    pixels = pixels.copy()
    for box in boxes:
        if (housing := crop_to_box(pixels, box)).size:
            unlit_housing = np.minimum(np.quantile(housing, 0.25, axis=(0, 1)), housing)
            saturation = compute_colour_responses(housing).max(axis=0) / (housing.max(axis=2) + 8.0)
            attenuation = sampler.uniform(0, 0.75) * np.clip(4 * saturation - 0.6, 0, 1)
            housing[:] = housing - attenuation[..., None] * (housing - unlit_housing)
    return pixels
