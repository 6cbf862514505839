import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pooch
import pytest
import yaml

from drivescape.roads.osm import extracts
from drivescape.roads.osm.extracts import load_catalogue
from drivescape.roads.osm.files import list_osm_files

OLD_CONTENT = b"<osm>old</osm>"
NEW_CONTENT = b"<osm>new</osm>"


def hash_content(content):
    return hashlib.sha256(content).hexdigest()


class ExtractRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = {
            "/old.osm": OLD_CONTENT,
            "/new.osm": NEW_CONTENT,
            "/new.pbf": NEW_CONTENT,
            "/truncated.osm": NEW_CONTENT,
        }.get(self.path)
        is_first_request = self.server.requests.count(self.path) == 1
        if self.path in {"/unavailable-once.osm", "/truncated-once.osm"}:
            content = NEW_CONTENT
        if self.path == "/unavailable-once.osm" and is_first_request:
            self.send_error(503)
            return
        if content is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        is_truncated = self.path == "/truncated.osm" or (
            self.path == "/truncated-once.osm" and is_first_request
        )
        self.wfile.write(content[:5] if is_truncated else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), ExtractRequestHandler) as server:
        server.requests = []
        server.make_entry = lambda name, content: {
            "url": f"http://127.0.0.1:{server.server_port}/{name}",
            "sha256": hash_content(content),
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def loopback_guard(monkeypatch):
    download = pooch.HTTPDownloader.__call__

    def download_from_loopback(self, url, *arguments):
        assert url.startswith("http://127.0.0.1:")
        return download(self, url, *arguments)

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", download_from_loopback)
    monkeypatch.setattr("pyrosm.data.download", lambda **_: pytest.fail("pyrosm downloaded"))
    monkeypatch.setattr(extracts, "_RETRY_DELAYS_S", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("DRIVESCAPE_MIRROR", raising=False)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def extract_command(cli, tmp_path, output_directory):
    def run_extract(entry, *options):
        params = tmp_path / "params.yaml"
        params.write_text(yaml.safe_dump({"extract": {"catalogue": {"town": entry}}}))
        return cli("extract", "town", "--out", output_directory, "--params", params, *options)

    return run_extract


def read_output_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.suffix != ".json"}


def test_catalogue_contains_every_labelled_region(repository_root):
    assert {*load_catalogue(), "service-roads"} == {
        path.stem for path in (repository_root / "data/labels").glob("*.csv")
    }


def test_helsinki_is_fetched_without_download(cli, output_directory):
    assert cli("extract", "helsinki", "--out", output_directory).code == 0
    assert (
        hash_content(read_output_files(output_directory)["helsinki.osm.pbf"])
        == load_catalogue()["helsinki"].sha256
    )


def test_catalogue_checksums_match_mirror_files(cli, shared_directory, tmp_path):
    for region in load_catalogue():
        mirror = shared_directory / "data/osm"
        assert cli("extract", region, "--out", tmp_path / region, "--mirror", mirror).code == 0


def test_file_is_downloaded_again_only_when_checksum_differs(
    extract_command, server, output_directory
):
    for _ in range(2):
        assert extract_command(server.make_entry("old.osm", OLD_CONTENT)).code == 0
    assert server.requests == ["/old.osm"]
    (output_directory / "town.osm").write_bytes(OLD_CONTENT[:5])
    extract_command(server.make_entry("old.osm", OLD_CONTENT))
    assert read_output_files(output_directory) == {"town.osm": OLD_CONTENT}


@pytest.mark.parametrize(
    ("name", "expected_name"), [("new.osm", "town.osm"), ("new.pbf", "town.osm.pbf")]
)
def test_file_is_replaced_when_catalogue_entry_changes(
    extract_command, server, output_directory, name, expected_name
):
    extract_command(server.make_entry("old.osm", OLD_CONTENT))
    (output_directory / "notes.txt").write_bytes(b"notes")
    assert extract_command(server.make_entry(name, NEW_CONTENT)).code == 0
    assert read_output_files(output_directory) == {
        expected_name: NEW_CONTENT,
        "notes.txt": b"notes",
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [("old.osm", "SHA-256"), ("truncated.osm", "Cannot download"), ("absent.osm", "404")],
)
def test_failed_download_leaves_output_directory_unchanged(
    extract_command, server, output_directory, name, message
):
    outcome = extract_command(server.make_entry(name, NEW_CONTENT))
    assert outcome.code == 2
    assert message in outcome.err
    assert not output_directory.exists()
    extract_command(server.make_entry("old.osm", OLD_CONTENT))
    assert extract_command(server.make_entry(name, NEW_CONTENT)).code == 2
    assert read_output_files(output_directory) == {"town.osm": OLD_CONTENT}


@pytest.mark.parametrize("name", ["town.osm", "other.osm.pbf"])
def test_user_file_in_output_directory_is_not_replaced(
    extract_command, server, output_directory, name
):
    output_directory.mkdir()
    (output_directory / name).write_bytes(OLD_CONTENT)
    assert (
        "not written by Drivescape"
        in extract_command(server.make_entry("new.osm", NEW_CONTENT)).err
    )
    assert read_output_files(output_directory) == {name: OLD_CONTENT}


def test_mirror_file_is_verified_and_preferred_to_download(
    extract_command, server, output_directory, tmp_path, monkeypatch
):
    (tmp_path / "town.osm").write_bytes(OLD_CONTENT)
    assert (
        "SHA-256"
        in extract_command(server.make_entry("new.osm", NEW_CONTENT), "--mirror", tmp_path).err
    )
    monkeypatch.setenv("DRIVESCAPE_MIRROR", str(tmp_path))
    assert extract_command(server.make_entry("old.osm", OLD_CONTENT)).code == 0
    assert read_output_files(output_directory) == {"town.osm": OLD_CONTENT}
    assert not server.requests


def test_local_file_is_symlinked_and_not_modified(
    extract_command, server, output_directory, tmp_path
):
    original = tmp_path / "survey.osm"
    original.write_bytes(NEW_CONTENT)
    assert extract_command({"path": str(original)}).code == 0
    original.write_bytes(OLD_CONTENT)
    assert read_output_files(output_directory) == {"town.osm": OLD_CONTENT}
    extract_command(server.make_entry("new.osm", NEW_CONTENT))
    assert read_output_files(output_directory) == {"town.osm": NEW_CONTENT}
    assert original.read_bytes() == OLD_CONTENT


def test_local_file_in_output_directory_is_rejected(extract_command, server, output_directory):
    extract_command(server.make_entry("old.osm", OLD_CONTENT))
    assert (
        "in the output directory"
        in extract_command({"path": str(output_directory / "town.osm")}).err
    )
    assert read_output_files(output_directory) == {"town.osm": OLD_CONTENT}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"url": "http://127.0.0.1:1/a.osm"}, "either url and sha256, or path"),
        ({"url": "http://127.0.0.1:1/a.osm", "sha256": "abc"}, "town.sha256"),
        ({"path": "roads.shp"}, "must end in"),
        ({"path": "absent.osm"}, "does not exist"),
    ],
)
def test_invalid_catalogue_entry_is_rejected(extract_command, entry, message):
    assert message in extract_command(entry).err


def test_pyrosm_region_is_downloaded_once(cli, output_directory, monkeypatch):
    urls = []

    def write_download(url, filename, target_dir, **_):
        urls.append(url)
        path = output_directory / target_dir / filename
        path.parent.mkdir()
        path.write_bytes(NEW_CONTENT)
        return str(path)

    monkeypatch.setattr("pyrosm.data.download", write_download)
    for _ in range(2):
        assert cli("extract", "stuttgart", "--out", output_directory).code == 0
    assert [url.rsplit("/", 1)[1] for url in urls] == ["Stuttgart.osm.pbf"]
    assert list_osm_files(output_directory) == [output_directory / "stuttgart.osm.pbf"]


@pytest.mark.parametrize(
    ("typo", "suggestion"), [("boblingen", "boeblingen"), ("stutgart", "stuttgart")]
)
def test_unknown_region_error_suggests_similar_names(cli, output_directory, typo, suggestion):
    outcome = cli("extract", typo, "--out", output_directory)
    assert outcome.code == 2
    assert suggestion in outcome.err


@pytest.mark.parametrize(
    ("name", "exit_code", "request_count"),
    [
        ("unavailable-once.osm", 0, 2),
        ("truncated-once.osm", 0, 2),
        ("truncated.osm", 2, 3),
        ("absent.osm", 2, 1),
    ],
)
def test_download_is_retried_only_after_transient_error(
    extract_command, server, name, exit_code, request_count
):
    assert extract_command(server.make_entry(name, NEW_CONTENT)).code == exit_code
    assert len(server.requests) == request_count
