import cv2
import numpy as np
import pytest

from drivescape.lights.candidates import ImagePyramid
from drivescape.lights.colours import build_baseline_lookup_table


def find_candidates(pixels, horizon=1):
    return ImagePyramid(pixels).find_candidates(build_baseline_lookup_table(), horizon)


@pytest.mark.parametrize("radius_px", [2, 5, 14, 50])
def test_candidate_has_centre_and_diameter_of_lamp(radius_px):
    pixels = np.full((401, 403, 3), 10, np.uint8)
    cv2.circle(pixels, (190, 210), radius_px, (180, 200, 0), -1)
    candidates = find_candidates(pixels)
    assert candidates.is_green.all()
    assert candidates.centres[0] == pytest.approx([190.5, 210.5], abs=max(1, radius_px / 4))
    assert candidates.diameters[0] == pytest.approx(2 * radius_px + 1, rel=0.4)
    assert not len(find_candidates(pixels, horizon=0.3).diameters)


def test_find_candidates_rejects_stripe():
    pixels = np.full((100, 100, 3), 10, np.uint8)
    pixels[40:46] = (0, 0, 255)
    assert not len(find_candidates(pixels).diameters)
