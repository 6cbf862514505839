"""Simulated street images with traffic lights, and their labels in LISA's format."""

from typing import NamedTuple

import cv2
import numpy as np


class LampStyle(NamedTuple):
    row: int  # in the housing, from the top
    colour: tuple[int, int, int]  # BGR


LISA_HEADER = (
    "Filename;Annotation tag;Upper left corner X;Upper left corner Y;"
    "Lower right corner X;Lower right corner Y"
)
LAMPS = {
    "stop": LampStyle(0, (40, 50, 240)),
    "warning": LampStyle(1, (30, 190, 250)),
    "go": LampStyle(2, (210, 235, 30)),
}
SKY_COLOUR = (235, 180, 140)


def draw_lamp(housing, state, colour=None):
    """Draw the lamp of `state` on `housing`, in `colour` or its default. Return `housing`."""
    radius_px = housing.shape[1] // 4
    centre = 2 * radius_px, round((1.8 + 2.2 * LAMPS[state].row) * radius_px)
    return cv2.circle(housing, centre, radius_px, colour or LAMPS[state].colour, -1)


def draw_housing(state, radius_px=5):
    """Return an image of an upright housing in which the lamp of `state` is lit."""
    return draw_lamp(np.full((8 * radius_px, 4 * radius_px, 3), 20, np.uint8), state)


def draw_street(states, seed=0):
    """Return an image with a signal for each of `states`, and their boxes.

    The signals are in front of sky and trees, above a red sign and a rear light.
    """
    rng = np.random.default_rng(seed)
    pixels = np.full((240, 320, 3), SKY_COLOUR, np.uint8)
    pixels[:, 160:] = (40, 70, 50)
    pixels[170:] = 70
    clutter_x = int(rng.integers(20, 250))
    cv2.rectangle(pixels, (clutter_x, 105), (clutter_x + 22, 117), (50, 50, 210), -1)
    cv2.circle(pixels, (clutter_x, 205), 5, LAMPS["stop"].colour, -1)
    boxes = []
    for index, state in enumerate(states):
        housing = draw_housing(state, int(rng.integers(4, 7)))
        left = 20 + 100 * index + rng.integers(40)
        top = rng.integers(10, 45)
        height, width = housing.shape[:2]
        pixels[top : top + height, left : left + width] = housing
        boxes.append([left, top, left + width, top + height])
    noisy_pixels = cv2.GaussianBlur(pixels, (3, 3), 0) + rng.normal(0, 2, pixels.shape)
    return noisy_pixels.clip(0, 255).astype(np.uint8), np.array(boxes, float).reshape(-1, 4)


def write_clip(directory, seeds):
    """Write a labelled frame with three signals for each of `seeds`. Return `directory`."""
    (directory / "frames").mkdir(parents=True)
    lines = [LISA_HEADER]
    for seed in seeds:
        states = np.roll(list(LAMPS), seed)
        pixels, boxes = draw_street(states, seed)
        cv2.imwrite(str(directory / f"frames/f{seed}.png"), pixels)
        for state, box in zip(states, boxes.astype(int), strict=True):
            lines.append(";".join([f"dayTraining/f{seed}.png", state, *map(str, box)]))
    (directory / "frameAnnotationsBOX.csv").write_text("\n".join(lines))
    return directory


def write_video(path, frames):
    """Write `frames` of 320 x 240 pixels to `path` as Motion JPEG. Return `path`."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    for pixels in frames:
        writer.write(pixels)
    writer.release()
    return path
