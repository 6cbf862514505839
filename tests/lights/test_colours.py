import cv2
import numpy as np
import pytest

from drivescape.lights.colours import compute_colour_features, extract_lamp_patches
from drivescape.lights.lamps import find_lit_lamp
from drivescape.lights.records import STOP


def test_colour_features_are_cartesian_hsv_of_six_regions():
    pixels = np.zeros((60, 30, 3), np.uint8)
    cv2.circle(pixels, (15, 15), 9, (0, 0, 204), -1)
    features = compute_colour_features(extract_lamp_patches(pixels, find_lit_lamp(pixels, STOP)))
    assert features[0] == pytest.approx([1, 0, 0.8] * 6, abs=0.03)
