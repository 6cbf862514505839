"""Drawing primitives in an object's local coordinates."""

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from drivescape.core.arrays import Float32s, Floats
from drivescape.lights.records import Pixels
from drivescape.lights.simulation.sampler import Colour

type Points = list[tuple[float, float]]

_SUBPIXEL_BITS = 4
_UNIT_CIRCLE = [(math.cos(step * math.pi / 8), math.sin(step * math.pi / 8)) for step in range(16)]


@dataclass(frozen=True)
class Canvas:
    """Two image layers and a coordinate transform. Copies share the layers."""

    surfaces: Pixels  # reflective surfaces, in 8-bit colours
    radiance: Float32s  # emitted light, where 1 is white
    transform: Floats  # 2 x 3 affine matrix from local coordinates to pixels
    is_emissive: bool = False  # whether shapes are drawn on `radiance` instead of `surfaces`

    @property
    def emissive_layer(self) -> Self:
        """A copy that draws on `radiance`."""
        return replace(self, is_emissive=True)

    @property
    def unit_px(self) -> float:
        """The length of one local unit, in pixels."""
        (xx, xy, _), (yx, yy, _) = self.transform.tolist()
        return math.sqrt(abs(xx * yy - xy * yx))

    def with_origin(
        self, x: float, y: float, *, scale: float = 1, rotation_rad: float = 0, x_scale: float = 1
    ) -> Self:
        """Return a copy with its origin at (`x`, `y`), and scaled and rotated axes."""
        cos = scale * math.cos(rotation_rad)
        sin = scale * math.sin(rotation_rad)
        local_transform = [[cos * x_scale, -sin, x], [sin * x_scale, cos, y], [0, 0, 1]]
        return replace(self, transform=self.transform @ np.array(local_transform))

    def to_pixels(self, points: Points) -> Floats:
        """Convert `points` from local coordinates to pixels."""
        return np.array(points) @ self.transform[:, :2].T + self.transform[:, 2]

    def draw_polygon(self, points: Points, colour: Colour) -> None:
        """Fill the convex polygon with the vertices `points`."""
        (xx, xy, x0), (yx, yy, y0) = (self.transform * (1 << _SUBPIXEL_BITS)).tolist()
        vertices = [(xx * x + xy * y + x0, yx * x + yy * y + y0) for x, y in points]
        layer = self.radiance if self.is_emissive else self.surfaces
        cv2.fillConvexPoly(layer, np.array(vertices, np.int32), colour, cv2.LINE_8, _SUBPIXEL_BITS)

    def draw_box(
        self,
        x: float,
        y: float,
        half_width: float,
        half_height: float,
        colour: Colour,
        bevel: float = 0,
    ) -> None:
        """Fill a rectangle centred on (`x`, `y`).

        `bevel` is the fraction of the shorter half side that is cut off each corner.
        """
        inset = bevel * min(half_width, half_height)
        top_vertices = [
            (-half_width, inset - half_height),
            (inset - half_width, -half_height),
            (half_width - inset, -half_height),
            (half_width, inset - half_height),
        ]
        vertices = [(x + sign * dx, y + sign * dy) for sign in (1, -1) for dx, dy in top_vertices]
        self.draw_polygon(vertices, colour)

    def draw_disc(
        self, x: float, y: float, radius: float, colour: Colour, y_scale: float = 1
    ) -> None:
        """Fill a circle centred on (`x`, `y`), or an ellipse if `y_scale` is not 1."""
        vertices = [(x + radius * dx, y + radius * y_scale * dy) for dx, dy in _UNIT_CIRCLE]
        self.draw_polygon(vertices, colour)

    def draw_line(
        self, x1: float, y1: float, x2: float, y2: float, width: float, colour: Colour
    ) -> None:
        """Draw a line of `width` from (`x1`, `y1`) to (`x2`, `y2`)."""
        normal_scale = width / 2 / math.hypot(x2 - x1, y2 - y1)
        dx = (y2 - y1) * normal_scale
        dy = (x1 - x2) * normal_scale
        vertices = [(x1 + dx, y1 + dy), (x2 + dx, y2 + dy), (x2 - dx, y2 - dy), (x1 - dx, y1 - dy)]
        self.draw_polygon(vertices, colour)

    def draw_text(self, x: float, y: float, height: float, text: str, colour: Colour) -> None:
        """Draw unrotated `text` on `surfaces`, centred on (`x`, `y`)."""
        font = cv2.FONT_HERSHEY_SIMPLEX
        font_scale = max(height * self.unit_px, 3) / 22
        thickness = max(1, round(3 * font_scale))
        (width_px, height_px), _ = cv2.getTextSize(text, font, font_scale, thickness)
        left, bottom = (self.to_pixels([(x, y)])[0] + (-width_px / 2, height_px / 2)).astype(int)
        cv2.putText(self.surfaces, text, (left, bottom), font, font_scale, colour, thickness)
