"""Decoding of users' text files."""

import math

lazy from charset_normalizer import from_bytes

# The encodings that editors and Excel write, by priority. UTF-16 requires a byte order mark.
_ENCODINGS = ["utf_16", "ascii", "utf_8", "cp1252"]


def _detect_encoding(content: bytes) -> str:
    """Return the first of _ENCODINGS that decodes `content`. Raise UnicodeError if none does."""
    matches = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False, steps=1
    )
    if not matches:
        raise UnicodeError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def transcode_to_utf8(content: bytes) -> bytes:
    """Return the text `content` encoded as UTF-8."""
    return content if content.isascii() else content.decode(_detect_encoding(content)).encode()
