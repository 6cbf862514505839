import zipfile

import pytest

from drivescape import DrivescapeError, read_traces
from drivescape.tabular.accounting import RecordCounts
from drivescape.traces.archives import extract_members
from trace_files import CSV, encode_zip

ONE_FIX = "lat,lon\n1,2\n"


@pytest.mark.parametrize(
    ("second_name", "expected_ids"),
    [
        ("log.csv", ["log", "log", "log (2)"]),
        ("../log.csv", ["log", "log", "log (2)"]),
        ("LOG.csv", ["LOG", "log", "log"]),
    ],
)
def test_zip_members_with_colliding_names_are_all_read(tmp_path, second_name, expected_ids):
    (path := tmp_path / "a.zip").write_bytes(encode_zip([("log.csv", CSV), (second_name, ONE_FIX)]))
    assert read_traces(path)["trace_id"].to_pylist() == expected_ids
    files = extract_members(path, tmp_path / "extracted", RecordCounts()).values()
    assert len({str(file).casefold() for file in files}) == 2


def test_duplicate_zip_member_is_read_once(tmp_path, caplog):
    (path := tmp_path / "a.zip").write_bytes(encode_zip([("log.csv", CSV)] * 2))
    assert len(read_traces(path)) == 2
    assert "Excluded 1 archive member with the same name and content" in caplog.text


def test_error_in_zip_member_reports_path_within_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "g.zip", "w") as archive:
        archive.writestr("a.csv", "lat,lon\n1,east")
    with pytest.raises(DrivescapeError, match=r"g\.zip.a\.csv, line 2"):
        read_traces(tmp_path / "g.zip")
