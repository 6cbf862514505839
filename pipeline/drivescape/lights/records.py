"""Settings, record types and bounding-box helpers that the `lights` modules share."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.core.settings import Settings

type Pixels = NDArray[np.uint8]  # colour images have OpenCV's channel order, BGR
type WarningHandler = Callable[[str], None]

STATES = ("stop", "warning", "go")  # in the order of an upright housing's lamps, from the top
STOP, WARNING, GO = range(3)
MAX_COORDINATE_PX = 1e6  # larger than any image's width or height
NORMALISED_IMAGE_SIZE = (1.0, 1.0)  # marks boxes whose coordinates are fractions of the image


class Lamps(NamedTuple):
    """Coloured blobs that may be lit lamps, one per row."""

    centres: Floats
    sizes: Floats  # width and height of the bounding rectangle, in pixels
    fill_ratios: Floats  # fraction of the bounding rectangle that is lit
    responses: Floats  # peak colour response, from 0 to 255
    states: Ints

    @property
    def diameters(self) -> Floats:
        """The longer side of each bounding rectangle, in pixels."""
        return self.sizes.max(axis=1)


class Lights(NamedTuple):
    """The detections in one image. Each row of `boxes` is a housing's x1, y1, x2 and y2."""

    boxes: Floats
    states: Ints
    scores: Floats

    def select_rows(self, rows: Ints | Bools) -> Self:
        """Return the detections that the indices or mask `rows` select."""
        return select_rows(self, rows)


class Example(NamedTuple):
    """A labelled image. A crop shows one housing, and `boxes` is empty until it is decoded."""

    path: Path
    boxes: Floats
    states: Ints
    is_arrow: Bools
    is_crop: bool = False
    # Lights of unknown state. They count neither as targets nor as false positives.
    ignored_boxes: Floats = np.empty((0, 4))
    image_size: tuple[float, float] | None = None  # width and height according to the label file


def compute_box_centres(boxes: Floats) -> Floats:
    """Return the x and y of each box's centre."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def compute_box_sizes(boxes: Floats) -> Floats:
    """Return the width and height of each box."""
    return boxes[:, 2:] - boxes[:, :2]


def make_boxes(centres: Floats, sizes: Floats) -> Floats:
    """Return the x1, y1, x2 and y2 of the boxes with these `centres` and `sizes`."""
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def is_inside_box(points: Floats, boxes: Floats) -> Bools:
    """Return a matrix that is true where a point (row) is inside a box (column)."""
    is_in_range = (points[:, None] >= boxes[:, :2]) & (points[:, None] <= boxes[:, 2:])
    return is_in_range[..., 0] & is_in_range[..., 1]


def compute_iou(first: Floats, second: Floats) -> Floats:
    """Return the intersection over union of each box in `first` (rows) and `second` (columns)."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    intersection = np.maximum(bottom_right - top_left, 0).prod(axis=2)
    first_areas = compute_box_sizes(first).prod(axis=1)
    second_areas = compute_box_sizes(second).prod(axis=1)
    return intersection / (first_areas[:, None] + second_areas - intersection)


def crop_to_box(pixels: Pixels, box: Floats) -> Pixels:
    """Return a view of the region of `pixels` inside `box`."""
    left, top, right, bottom = (max(round(coordinate), 0) for coordinate in box)
    return pixels[top:bottom, left:right]


def crop_to_horizon(pixels: Pixels, horizon: float) -> Pixels:
    """Return a view of the top fraction `horizon` of `pixels`, with at least one row."""
    return pixels[: max(1, round(horizon * len(pixels)))]


class LightSettings(Settings):
    """Detection settings: the `lights` section of params.yaml. `datasets` is for dvc.yaml."""

    section = "lights"

    datasets: dict[str, dict[str, str]] = Field(default_factory=dict)
    min_score: float = Field(0.5, ge=0, le=1)
    horizon: float | None = Field(None, gt=0, le=1)
    track: bool | None = None
