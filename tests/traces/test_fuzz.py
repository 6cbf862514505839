"""Fuzz test: a corrupted file must either be read or raise a one-line `DrivescapeError`."""

import os
import random
import re

import pytest

from drivescape import DrivescapeError, read_traces
from trace_files import FILES

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", "40"))
REPLACEMENT_TOKENS = [
    *(b"", b"\0", b"\xff", b"\n", b"\r", b'"', b",", b";", b"-", b".", b"*", b"<", b"&", b":"),
    *(b"null", b"true", b"[]", b"{}", b"[[]]", b'{"a":{}}', b'"x"', b'"\\ud800"', b"NaN", b"inf"),
    *(b"1e999", b"1e200", b"-1e18", b"9" * 30, b"0", b"99:99", b"0001-01-01", "°٣".encode()),
]
_NESTED_TOKEN = re.compile(rb'"[^"]*"|\[[^][]*\]|\{[^{}]*\}|[\w.]+|.', re.DOTALL)
_FLAT_TOKEN = re.compile(rb'"[^"]*"|[\w.]+|.', re.DOTALL)


def corrupt_content(content, rng):
    """Return `content` with up to three tokens replaced, and occasionally truncated."""
    for _ in range(rng.randint(1, 3)):
        tokens = rng.choice([_NESTED_TOKEN, _FLAT_TOKEN]).findall(content) or [b""]
        index = rng.randrange(len(tokens))
        tokens[index] = rng.choice(
            [rng.choice(REPLACEMENT_TOKENS), rng.choice(tokens), tokens[index] * 2]
        )
        content = b"".join(tokens)
    return content[: rng.randrange(len(content) + 1)] if rng.random() < 0.1 else content


@pytest.mark.parametrize("name", FILES)
def test_corrupted_file_is_read_or_raises_single_line_error(tmp_path, name):
    rng = random.Random(name)
    path = tmp_path / name
    # Without checksums, corrupted sentences reach the parser.
    content = re.sub(rb"\*\w\w", b"", FILES[name]) if name.endswith(".nmea") else FILES[name]
    for _ in range(ROUND_COUNT):
        path.write_bytes(corrupt_content(content, rng))
        try:
            table = read_traces(path)
            message = ""
        except DrivescapeError as error:
            table = None
            message = str(error)
        assert "\n" not in message
        for fix in table.select(["trace_id", "time", "lat", "lon"]).to_pylist() if table else ():
            assert fix["trace_id"]
            assert fix["lat"] is None or (abs(fix["lat"]) <= 90 and abs(fix["lon"]) <= 180)
