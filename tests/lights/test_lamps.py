import cv2
import numpy as np
import pytest

from drivescape.lights.colours import build_baseline_lookup_table
from drivescape.lights.lamps import find_lamps, find_lit_lamp
from drivescape.lights.records import GO, STOP
from simulated_signals import SKY_COLOUR, draw_housing


def test_find_lamps_measures_bright_and_dim_lamps_and_rejects_stripe():
    pixels = np.full((60, 160, 3), 10, np.uint8)
    pixels[:8] = SKY_COLOUR
    cv2.circle(pixels, (20, 30), 5, (0, 0, 255), -1)
    cv2.circle(pixels, (60, 30), 5, (90, 100, 0), -1)
    pixels[30:34, 100:150] = (0, 0, 255)
    lamps = find_lamps(pixels, build_baseline_lookup_table())
    assert lamps.states.tolist() == [STOP, GO]
    assert lamps.centres.tolist() == [[20.5, 30.5], [60.5, 30.5]]
    assert lamps.diameters == pytest.approx([10, 10], abs=1)


def test_find_lit_lamp_returns_no_green_lamp_for_red_signal():
    assert not len(find_lit_lamp(draw_housing("stop"), GO).states)
