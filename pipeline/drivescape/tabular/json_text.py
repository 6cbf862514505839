"""Reading a JSON file that contains one document or a sequence of documents."""

import json
import re
from pathlib import Path
from typing import Any

from drivescape.core.errors import DrivescapeError
from drivescape.core.runtime import pause_gc
from drivescape.core.text import transcode_to_utf8
from drivescape.tabular.compression import read_bytes

# RFC 8142 starts each document with a record separator, 0x1E.
_DOCUMENT_SEPARATOR = re.compile(r"[\s\x1e\ufeff]*")
# Each array or object uses about 100 bytes of memory, however short it is in the file.
_MIN_BYTES_PER_CONTAINER = 25


def read_json(path: Path, limit_bytes: int) -> list[Any]:
    """Return the one or more JSON documents in `path`, whose size must be within `limit_bytes`."""
    content = read_bytes(path, limit_bytes)
    if content.count(b"[") + content.count(b"{") > limit_bytes // _MIN_BYTES_PER_CONTAINER:
        raise DrivescapeError(
            f"{path} has too many JSON arrays and objects to load into memory. Split it."
        )
    documents: list[Any] = []
    decoder = json.JSONDecoder()
    end = 0
    try:
        text = transcode_to_utf8(content).decode()
        del content
        with pause_gc():
            while (start := _skip_separators(text, end)) < len(text) or not documents:
                document, end = decoder.raw_decode(text, start)
                documents.append(document)
    except RecursionError as error:
        raise DrivescapeError(f"Cannot read {path}: it is nested too deeply.") from error
    except ValueError as error:
        raise DrivescapeError(f"{path} is not valid JSON: {error}") from error
    return documents


def _skip_separators(text: str, offset: int) -> int:
    """Return the offset in `text` after any document separators that start at `offset`."""
    match = _DOCUMENT_SEPARATOR.match(text, offset)
    return match.end() if match else offset
