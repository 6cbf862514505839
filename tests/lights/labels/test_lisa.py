"""LISA's label format, read through `read_examples`."""

import shutil

import pytest

from drivescape import DrivescapeError
from drivescape.lights.annotations import read_examples
from drivescape.lights.records import GO, STOP
from simulated_signals import LISA_HEADER


def write_labels(directory, rows, frame_names=("a.jpg", "b.jpg"), header=LISA_HEADER):
    """Write a LISA label file with `rows`, and empty frame files. Return `directory`."""
    (directory / "frames").mkdir(parents=True)
    for name in frame_names:
        (directory / "frames" / name).touch()
    (directory / "frameAnnotationsBOX.csv").write_text("\n".join([header, *rows]), "utf-8")
    return directory


def test_rows_match_frames_by_base_name_and_unlisted_frames_have_no_lights(tmp_path):
    rows = ["dayTraining/a.jpg;stopLeft;1;2;11;32", "x\\a.jpg;go;5;6;7;8"]
    warnings = []
    labelled, unlisted = read_examples([write_labels(tmp_path, rows)], warnings.append)
    (warning,) = warnings
    assert "1 of 2 images, such as b.jpg, have no row and count as having no lights" in warning
    assert labelled.boxes.tolist() == [[1, 2, 11, 32], [5, 6, 7, 8]]
    assert labelled.states.tolist() == [STOP, GO]
    assert labelled.is_arrow.tolist() == [True, False]
    assert unlisted.path.name == "b.jpg"
    assert unlisted.boxes.shape == (0, 4)


def test_reader_accepts_spreadsheet_export(tmp_path):
    header = "\ufeffMy clip\r\n" + LISA_HEADER.replace(";", ",").upper()
    write_labels(tmp_path, ["a.jpg, Go Left ,1.0,2,11,32\r", ",,,,,"], ["a.jpg"], header)
    (example,) = read_examples([tmp_path / "frameAnnotationsBOX.csv"], pytest.fail)
    assert example.boxes.tolist() == [[1, 2, 11, 32]]
    assert example.is_arrow.tolist() == [True]


def test_reader_finds_clip_directory_when_labels_are_stored_separately(tmp_path):
    rows = [f"dayTraining/{stem}.jpg;go;1;2;3;4" for stem in "ab"]
    directory = write_labels(tmp_path / "Annotations/dayClip1", rows)
    shutil.copytree(directory / "frames", tmp_path / "a-sample/frames")
    shutil.move(directory / "frames", tmp_path / "dayTrain/dayClip1/frames")
    examples = read_examples([tmp_path], pytest.fail)
    assert [example.path.parts[-3] for example in examples] == ["dayClip1"] * 2


def test_reader_warns_about_missing_frames(tmp_path):
    write_labels(tmp_path, ["a.jpg;go;1;2;3;4", "z.jpg;go;1;2;3;4"])
    warnings = []
    read_examples([tmp_path], warnings.append)
    assert "1 of 2 frames are missing, such as z.jpg" in warnings[0]


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("a.jpg;blue;1;2;3;4", "line 2.*'blue' is not go, stop or warning"),
        ("a.jpg;go;1;2;;4", "line 2.*must be a position"),
        ("a.jpg;go;9;2;3;4", "line 2.*must be greater"),
        (";go;1;2;3;4", "line 2.*must name a frame"),
    ],
)
def test_invalid_row_raises_with_line_number(tmp_path, row, expected_message):
    with pytest.raises(DrivescapeError, match=expected_message):
        read_examples([write_labels(tmp_path, [row])], pytest.fail)
