"""`read_examples` on YOLO, Pascal VOC and COCO labels, and on directories of crops."""

import json

import cv2
import numpy as np
import pytest

from drivescape import DrivescapeError
from drivescape.lights.annotations import read_examples
from drivescape.lights.media import load_example_images
from drivescape.lights.records import GO, STOP, WARNING

BOX = [20, 10, 40, 60]  # in an image of 200 x 100 pixels
YOLO_BOX = "1 0.15 0.35 0.1 0.5\n"
YOLO_POLYGON = "1 0.1 0.1 0.2 0.1 0.2 0.6"
ULTRALYTICS_FILES = {
    "images/val/a.png": None,
    "labels/val/a.txt": YOLO_BOX,
    "data.yaml": "names:\n  0: off\n  1: red",
}
VOC_ATTRIBUTES = (
    "<attributes><attribute><name>state</name><value>red</value></attribute></attributes>"
)


def make_voc(name="red", extra_xml="", size=(200, 100), box=BOX):
    coordinates = "".join(
        f"<{tag}>{value}</{tag}>"
        for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    return (
        f"<annotation><filename>a.png</filename><size><width>{size[0]}</width>"
        f"<height>{size[1]}</height></size>"
        f"<object><name>{name}</name>{extra_xml}<bndbox>{coordinates}</bndbox></object>"
        "</annotation>"
    )


def make_coco(name="red", **annotation_fields):
    annotation = {"image_id": 7, "category_id": 3, "bbox": [20, 10, 20, 50]} | annotation_fields
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": "C:\\data\\a.png", "width": 200, "height": 100}],
            "categories": [{"id": 3, "name": name}],
            "annotations": [annotation],
        }
    )


def load_dataset(directory, files, source=".", warn=pytest.fail, class_states=None):
    """Write `files` to `directory`, and return the examples of `source`. None writes an image."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            cv2.imwrite(str(path), np.zeros((100, 200), np.uint8))
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    examples = read_examples([directory / source], warn, class_states)
    return [example for example, _ in load_example_images(examples, warn)]


@pytest.mark.parametrize(
    ("files", "source"),
    [
        (ULTRALYTICS_FILES, "."),
        (ULTRALYTICS_FILES, "data.yaml"),
        (ULTRALYTICS_FILES, "images/val"),
        (ULTRALYTICS_FILES, "labels"),
        ({"a.png": None, "a.txt": "\ufeff1\t,15 ,35 ,1 ,5\r\n\r\n", "classes.txt": "go\nred"}, "."),
        ({"a.png": None, "a.txt": YOLO_POLYGON, "obj.names": "go\nred".encode("utf-16")}, "."),
        ({"JPEGImages/a.png": None, "Annotations/a.xml": make_voc(), "other.xml": "<a/>"}, "."),
        ({"JPEGImages/a.png": None, "Annotations/1.xml": make_voc(size=(0, 0))}, "Annotations"),
        ({"green/a.png": None, "green/a.xml": make_voc("traffic light", VOC_ATTRIBUTES)}, "."),
        ({"a.png": None, "_annotations.coco.json": make_coco(), "other.json": "[]"}, "."),
        ({"val/a.png": None, "annotations/val.json": make_coco()}, "annotations/val.json"),
        ({"a.png": None, "a.json": make_coco("signal", attributes={"colour": "Red", "n": 1})}, "."),
    ],
)
def test_all_formats_return_equal_box_and_state(tmp_path, files, source):
    (example,) = load_dataset(tmp_path, files, source)
    assert example.boxes == pytest.approx(np.array([BOX]))
    assert example.states.tolist() == [STOP]
    assert not example.is_crop


def test_stateless_classes_are_reported_and_can_be_overridden(tmp_path):
    files = {
        "a.png": None,
        "a.txt": f"0{YOLO_BOX[1:]}{YOLO_BOX}2{YOLO_BOX[1:]}",
        "classes.txt": "Grün\nred\noff",
    }
    warnings = []
    (example,) = load_dataset(tmp_path, files, warn=warnings.append)
    assert example.states.tolist() == [STOP]
    assert len(example.ignored_boxes) == 1
    assert "excluded 2 box(es) (Grün: 1, off: 1) whose class name has no state" in warnings[0]

    overrides = {"grün": "go", "off": "other"}
    (example,) = load_dataset(tmp_path, files, warn=warnings.append, class_states=overrides)
    assert "1 box(es) (off: 1) to which --class assigns no state" in warnings[1]
    assert example.states.tolist() == [GO, STOP]
    assert not len(example.ignored_boxes)

    with pytest.raises(DrivescapeError, match=r"must be NAME=STATE.*'purple'"):
        load_dataset(tmp_path, files, class_states={"off": "purple"})


def test_labels_match_image_in_same_split_when_file_names_repeat(tmp_path):
    files = ULTRALYTICS_FILES | {"images/train/a.png": None, "labels/train/a.txt": ""}
    assert [len(example.states) for example in load_dataset(tmp_path, files)] == [0, 1]


def test_difficult_and_crowd_boxes_are_ignored(tmp_path):
    files = {
        "1/a.png": None,
        "1/a.xml": make_voc(extra_xml="<difficult>1</difficult>"),
        "2/a.png": None,
        "2/a.json": make_coco(iscrowd=1),
    }
    warnings = []
    examples = load_dataset(tmp_path, files, warn=warnings.append)
    assert [len(example.states) for example in examples] == [0, 0]
    assert [len(example.ignored_boxes) for example in examples] == [1, 1]
    assert "excluded 2 box(es) marked difficult or iscrowd" in warnings[0]


@pytest.mark.parametrize(
    ("label_files", "expected_warning"),
    [
        ({"a.txt": YOLO_BOX, "b.txt": YOLO_BOX}, "1 YOLO file(s) with no image"),
        ({"a.xml": make_voc(), "a.txt": YOLO_BOX}, "1 YOLO file(s), as all images have other"),
        ({"1.json": make_coco("green"), "2.json": make_coco()}, "1 box(es) of images that another"),
    ],
)
def test_unused_label_files_are_reported(tmp_path, label_files, expected_warning):
    files = {"a.png": None, "classes.txt": "go\nred"} | label_files
    warnings = []
    (example,) = load_dataset(tmp_path, files, warn=warnings.append)
    assert example.states.tolist() == [STOP]
    (warning,) = warnings
    assert expected_warning in warning


def test_image_is_skipped_when_size_differs_from_label_file(tmp_path):
    files = {"a.png": None, "a.xml": make_voc(size=(400, 200))}
    warnings = []
    assert not load_dataset(tmp_path, files, warn=warnings.append)
    assert "resized or rotated" in warnings[0]


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.txt", YOLO_BOX + "1 30 35 20 50", "line 2.*fractions of the image size"),
        ("a.txt", "1 0.5 0.5", "line 1.*must be followed by a box"),
        ("a.txt", "1 0.5 0.5 nan 0.1", "line 1.*width and a height"),
        ("a.txt", "5" + YOLO_BOX[1:], "class 5 has no name"),
        ("a.xml", make_voc()[:-9], "not valid Pascal VOC"),
        ("a.xml", make_voc(box=[1, 2, "", 4]), "xmax' is missing"),
        ("a.xml", make_voc(extra_xml="<pose>。</pose>").encode("shift_jis"), "not text in UTF-8"),
        ("a.xml", make_voc("car"), "car: 1.*has no state"),
        ("a.json", make_coco(bbox=[1, 2, 0, 4]), "annotation 1.*width and a height"),
        ("a.json", make_coco()[:-3], "not valid JSON"),
    ],
)
def test_invalid_label_file_raises_with_cause(tmp_path, name, content, expected_message):
    with pytest.raises(DrivescapeError, match=expected_message):
        load_dataset(tmp_path, {"a.png": None, "classes.txt": "go\nred", name: content})


def test_crop_state_is_parsed_from_directory_name(tmp_path):
    for name in ("Green/1.jpg", "stop/2.png", "yellow/3.jpg", "yellow/._3.jpg", "cats/4.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    examples = read_examples([tmp_path], pytest.fail)
    assert [example.states[0] for example in examples] == [GO, STOP, WARNING]


def test_read_examples_raises_for_empty_directory(tmp_path):
    with pytest.raises(DrivescapeError, match="contains no labelled images"):
        read_examples([tmp_path], pytest.fail)
