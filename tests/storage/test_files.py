from pathlib import Path

import pytest

from drivescape import DrivescapeError
from drivescape.storage.files import begin_transaction, write_text


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@begin_transaction()
def write_two_files(directory, text, between_writes=lambda: None):
    write_text(directory / "a", text)
    between_writes()
    write_text(directory / "b", text)


def raise_interrupt():
    raise KeyboardInterrupt


def test_failure_between_writes_rolls_back_both_files(tmp_path):
    write_two_files(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt):
        write_two_files(tmp_path, "new", raise_interrupt)
    assert read_directory(tmp_path) == {"a": "old", "b": "old"}


@pytest.mark.parametrize("failing_rename", range(4))
def test_failure_between_renames_rolls_back_both_files(tmp_path, monkeypatch, failing_rename):
    write_two_files(tmp_path, "old")
    replace = Path.replace
    rename_counter = iter(range(99))
    monkeypatch.setattr(
        Path,
        "replace",
        lambda *paths: (
            raise_interrupt() if next(rename_counter) == failing_rename else replace(*paths)
        ),
    )
    with pytest.raises(KeyboardInterrupt):
        write_two_files(tmp_path, "new")
    assert read_directory(tmp_path) == {"a": "old", "b": "old"}


def test_commit_removes_only_stale_temporary_files(tmp_path):
    for name in (".drivescape-new-1-a", ".notes", "c"):
        (tmp_path / name).write_text("left")
    write_two_files(tmp_path, "new")
    assert read_directory(tmp_path) == {"a": "new", "b": "new", ".notes": "left", "c": "left"}


def test_directory_with_user_files_is_not_replaced(tmp_path):
    write_text(tmp_path / "b/thesis.txt", "mine")
    with pytest.raises(DrivescapeError, match=r"thesis\.txt"):
        write_two_files(tmp_path, "new")
    assert [path.name for path in tmp_path.rglob("*")] == ["b", "thesis.txt"]
