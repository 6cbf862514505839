"""The pretrained model, on images that do not come from its training simulation."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from drivescape.lights.annotations import read_examples
from drivescape.lights.evaluation import evaluate_model
from drivescape.lights.model import LightModel
from drivescape.lights.records import STATES, LightSettings, compute_box_centres, is_inside_box
from simulated_signals import LAMPS, SKY_COLOUR, draw_housing, draw_lamp


@pytest.fixture(scope="module")
def model():
    return LightModel.load_pretrained()


def detect_states(model, sprite, image_shape=(400, 600), top=60):
    """Paste `sprite` on a sky, assert that all detections are on it, and return their states."""
    pixels = np.full((*image_shape, 3), SKY_COLOUR, np.uint8)
    height, width = sprite.shape[:2]
    pixels[top : top + height, 200 : 200 + width] = sprite
    candidates = model.find_candidates(cv2.GaussianBlur(pixels, (3, 3), 0))
    lights = candidates.select_rows(candidates.scores >= 0.5)
    sprite_box = np.array([[200, top, 200 + width, top + height]])
    assert is_inside_box(compute_box_centres(lights.boxes), sprite_box).all()
    return [STATES[state] for state in lights.states]


@pytest.mark.parametrize(
    ("sprite", "expected_state"),
    [
        pytest.param(draw_housing("stop", 2), "stop", id="small"),
        pytest.param(draw_housing("go", 35), "go", id="large"),
        pytest.param(draw_lamp(draw_housing("stop", 4), "stop", (25, 25, 90)), "stop", id="dim"),
        pytest.param(draw_lamp(draw_housing("go", 4), "go", (120, 110, 30)), "go", id="bluish"),
        pytest.param(
            cv2.circle(draw_housing("stop", 8), (16, 14), 5, (255, 255, 255), -1),
            "stop",
            id="overexposed",
        ),
        pytest.param(draw_lamp(draw_housing("stop"), "warning"), "stop", id="red with amber"),
        pytest.param(np.rot90(draw_housing("go")), "go", id="horizontal"),
        pytest.param(np.rot90(draw_housing("warning")), "warning", id="horizontal amber"),
    ],
)
def test_model_returns_one_detection_for_atypical_signal(model, sprite, expected_state):
    assert detect_states(model, sprite) == [expected_state]


def test_model_detects_bright_light_near_bottom_of_large_frame(model):
    assert detect_states(model, draw_housing("stop"), (1080, 1920), top=850) == ["stop"]


def test_model_rejects_road_sign_and_rear_lights(model):
    sign = cv2.circle(np.full((30, 30, 3), SKY_COLOUR, np.uint8), (15, 15), 12, (40, 40, 210), -1)
    sign[13:18, 6:25] = 240
    car = np.full((60, 80, 3), 45, np.uint8)
    car[5:22, 10:70] = 95
    car[38:44, 28:52] = 220
    car[28:36, 3:15] = car[28:36, 65:77] = LAMPS["stop"].colour
    assert detect_states(model, sign) == detect_states(model, car) == []


def test_record_is_pretrained_only_when_arrays_are_unchanged(model, tmp_path):
    assert model.record.is_pretrained, f"set _PRETRAINED_ID to {model.record.id!r}"
    model.save(tmp_path)
    assert LightModel.load(tmp_path).record == model.record
    assert not replace(model, lookup_table=model.lookup_table // 2).record.is_pretrained


def test_model_is_under_2_mb_and_does_not_import_torch(repository_root):
    directory = repository_root / "pipeline/drivescape/lights/pretrained"
    assert sum(file.stat().st_size for file in directory.iterdir()) < 2_000_000
    code = "import sys, drivescape.lights.training, drivescape.lights.evaluation\n"
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)


def test_model_detects_lamps_from_camera_outside_training_data(model, shared_directory):
    examples = read_examples([shared_directory / "data/lights/lisa_day/dayClip6"], print)[::6]
    metrics = evaluate_model(examples, model, LightSettings(), pytest.fail)
    rates = metrics["frames"]["sdl"]["centre_in_box"]
    assert rates["round_recall"] > 0.7
    assert rates["precision"] > 0.7
