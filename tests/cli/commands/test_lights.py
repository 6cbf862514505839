"""The `lights` commands."""

import json
import shutil
import sys

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

from drivescape.lights.annotations import read_examples
from drivescape.lights.records import compute_box_centres, compute_box_sizes, compute_iou
from drivescape.lights.training import train_model
from drivescape.storage.contracts.lights import LIGHTS
from simulated_signals import LAMPS, draw_housing, draw_street, write_clip, write_video


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lights")
    train_model(
        read_examples([write_clip(directory / "clip", range(3))], pytest.fail), pytest.fail
    ).save(directory)
    return directory


@pytest.fixture
def detect_runner(cli, model_path, tmp_path):
    """A function that runs `lights detect`, and returns the outcome and the table."""

    def run_detection(*arguments, model=model_path):
        output_file = tmp_path / "lights.parquet"
        options = ("--model", model) if model else ()
        outcome = cli("lights", "detect", *arguments, *options, "--out", output_file)
        return outcome, pq.read_table(output_file) if outcome.code in (0, 3) else None

    return run_detection


@pytest.mark.parametrize("is_pretrained", [True, False])
def test_detect_finds_state_and_box_of_each_light(
    detect_runner, model_path, is_pretrained, tmp_path
):
    pixels, boxes = draw_street(["go", "stop", "warning"], seed=50)
    cv2.imencode(".png", pixels)[1].tofile(tmp_path / "straße.png")
    _, lights = detect_runner(
        tmp_path / "straße.png",
        "--draw",
        tmp_path / "drawn",
        model=None if is_pretrained else model_path,
    )
    lights = lights.sort_by("x1")
    assert lights.schema == LIGHTS.schema
    assert lights["state"].to_pylist() == ["go", "stop", "warning"]
    detected_boxes = np.column_stack([lights[name] for name in ("x1", "y1", "x2", "y2")])
    assert np.diag(compute_iou(detected_boxes, boxes)).min() > (0.5 if is_pretrained else 0.6)
    output = cv2.imdecode(np.fromfile(tmp_path / "drawn/straße.png.lights.jpg", np.uint8), 1)
    assert output[detected_boxes[0, 3], detected_boxes[0, 0] + 5].argmax() == 1  # a green edge


def test_detect_skips_unreadable_files_and_accepts_unusual_images(detect_runner, tmp_path):
    (tmp_path / "1.jpg").write_bytes(b"not an image")
    (tmp_path / "2.png").touch()
    (tmp_path / "3.mp4").write_bytes(b"not a video")
    cv2.imwrite(str(tmp_path / "4.png"), np.zeros((1, 1), np.uint8))
    cv2.imwrite(str(tmp_path / "5.png"), draw_street(["stop"])[0].astype(np.uint16) * 257)
    outcome, lights = detect_runner(tmp_path, "--track")
    assert (outcome.code, outcome.err.count("is skipped")) == (3, 3)
    assert [name[-5:] for name in lights["image"].to_pylist()] == ["5.png"]


def test_detect_skips_corrupt_video_frame_and_draws_the_rest(detect_runner, tmp_path):
    video = write_video(tmp_path / "drive.avi", [draw_street(["go"], 60)[0]] * 6)
    jpeg_frames = video.read_bytes().split(b"\xff\xd8")
    frame_size = jpeg_frames[3].index(b"\xff\xd9")
    jpeg_frames[3] = bytes(frame_size) + jpeg_frames[3][frame_size:]
    video.write_bytes(b"\xff\xd8".join(jpeg_frames))
    outcome, lights = detect_runner(video, "--draw", tmp_path / "drawn")
    assert "only 5 of 6 frames" in outcome.err
    assert lights["frame"].to_pylist() == [0, 1, 3, 4, 5]
    output = cv2.VideoCapture(str(tmp_path / "drawn/drive.avi.lights.mp4"))
    assert output.get(cv2.CAP_PROP_FRAME_COUNT) == 5


def test_detect_writes_empty_table_when_image_has_no_lights(detect_runner, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), draw_street([], 70)[0])
    assert detect_runner(tmp_path)[1].equals(LIGHTS.build_empty_table())


def test_detect_errors_name_cause_and_remedy(detect_runner, model_path, tmp_path):
    assert "contains no images or videos" in detect_runner(tmp_path)[0].err
    assert "does not exist" in detect_runner(tmp_path / "absent")[0].err
    (tmp_path / "a.jpg").touch()
    assert "No image could be read" in detect_runner(tmp_path)[0].err
    assert "min_score" in detect_runner(tmp_path, "--min-score", 7)[0].err
    assert "lights train" in detect_runner(tmp_path, model=tmp_path)[0].err
    shutil.copy(model_path / "arrays.npz", tmp_path)
    (tmp_path / "model.json").write_text('{"format_version": 99}')
    assert "Upgrade Drivescape" in detect_runner(tmp_path, model=tmp_path)[0].err


def test_train_prints_install_command_when_opencv_is_missing(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cv2", None)
    monkeypatch.delattr("drivescape.lights.training")
    monkeypatch.delitem(sys.modules, "drivescape.lights.training")
    monkeypatch.delitem(sys.modules, "drivescape.lights.media")
    outcome = cli("lights", "train", tmp_path, "--out", tmp_path)
    assert outcome.code == 2
    assert "[lights]" in outcome.err


def test_evaluate_outperforms_baseline_and_warns_of_training_frames(cli, model_path, tmp_path):
    clip = write_clip(tmp_path / "clip", [0, 20, 21, 22])
    outcome = cli("lights", "evaluate", clip, "--model", model_path, "--out", tmp_path)
    assert "trained on 1 of these" in outcome.err
    frames = json.loads((tmp_path / "metrics.json").read_text())["frames"]
    assert frames["sdl"]["iou_50"]["recall"] == frames["sdl"]["iou_50"]["precision"] == 1
    assert frames["fixed_hsv"]["iou_50"]["precision"] < 0.9


def test_model_trained_on_crops_classifies_crops_and_detects_in_frames(
    cli, detect_runner, tmp_path
):
    for split, radii in {"training": (4, 8), "test": (5, 7)}.items():
        for state in ("stop", "go"):
            (tmp_path / split / state).mkdir(parents=True)
            for radius in radii:
                cv2.imwrite(
                    str(tmp_path / split / state / f"{radius}.png"), draw_housing(state, radius)
                )
    outcome = cli("lights", "train", tmp_path / "training", "--out", tmp_path)
    assert "No example shows warning" in outcome.err
    outcome = cli("lights", "evaluate", tmp_path / "test", "--model", tmp_path)
    assert outcome.out.splitlines()[0].endswith("100.0%")
    cv2.imwrite(str(tmp_path / "a.png"), draw_street(LAMPS)[0][:100])
    assert {"go", "stop"} == set(
        detect_runner(tmp_path / "a.png", model=tmp_path)[1]["state"].to_pylist()
    )


def test_extended_model_keeps_states_missing_from_new_labels(cli, detect_runner, tmp_path):
    pixels, boxes = draw_street(["stop", "stop"], seed=3)
    cv2.imwrite(str(tmp_path / "a.png"), pixels)
    yolo_boxes = np.hstack([compute_box_centres(boxes), compute_box_sizes(boxes)])
    yolo_boxes = yolo_boxes / (320, 240, 320, 240)
    np.savetxt(tmp_path / "a.txt", np.c_[[0, 0], yolo_boxes], "%g")
    options = ("--extend", "pretrained", "--out", tmp_path / "extended")
    assert "add --class 0=go, stop" in cli("lights", "train", tmp_path, *options).err
    assert not cli("lights", "train", tmp_path, "--class", "0=red", *options).code
    outcome = cli(
        "lights", "evaluate", tmp_path, "--class", "0=red", "--model", tmp_path / "extended"
    )
    assert "trained on 1 of these" in outcome.err
    cv2.imwrite(str(tmp_path / "b.png"), draw_street(LAMPS, seed=4)[0])
    lights = detect_runner(tmp_path / "b.png", model=tmp_path / "extended")[1]
    assert lights.sort_by("x1")["state"].to_pylist() == list(LAMPS)


def test_detect_preserves_image_order(detect_runner, tmp_path):
    states = ["go", "stop", "stop"] * 5
    for index, state in enumerate(states):
        cv2.imwrite(str(tmp_path / f"{index}.png"), draw_street([state], index)[0])
    assert detect_runner(tmp_path, model=None)[1]["state"].to_pylist() == states


def test_train_rejects_examples_without_lit_lamp(cli, tmp_path):
    (tmp_path / "red").mkdir()
    cv2.imwrite(str(tmp_path / "red/a.png"), np.full((40, 20), 90, np.uint8))
    assert "No lit lamp" in cli("lights", "train", tmp_path, "--out", tmp_path).err


def test_model_trained_on_lisa_subset_generalises_to_another_clip(shared_directory):
    from drivescape.lights.evaluation import evaluate_model
    from drivescape.lights.records import LightSettings

    training_examples, test_examples = (
        read_examples([shared_directory / "data/lights/lisa_day" / name], print)
        for name in ("dayClip6", "dayClip9")
    )
    metrics = evaluate_model(
        test_examples[::2],
        train_model(training_examples[::32], print),
        LightSettings(),
        pytest.fail,
    )
    rates = metrics["frames"]["sdl"]["centre_in_box"]
    assert rates["round_recall"] > 0.85
    assert rates["round_precision"] > 0.6
