"""Detecting the XML extensions of editors and Overpass that osmium ignores or rejects."""

import bz2
import gzip
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import unescape
from pathlib import Path
from typing import Any

from drivescape.core.errors import DrivescapeError

# These generators write standard OSM XML, so their files, which tend to be large, are not scanned.
_STANDARD_GENERATOR = re.compile("osmium|osmosis|osmconvert|planet|cgimap", re.IGNORECASE)
_OPEN_FUNCTION_BY_SUFFIX: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
_BLOCK_BYTES = 1 << 20
_DELETED_OBJECT = re.compile(rb"""<(node|way|relation)(\s[^<]*?)\baction=["']delete["']([^<]*)""")
_ID_ATTRIBUTE = re.compile(rb"""\sid=["'](-?\d+)""")
_NODE_REFERENCE_WITH_LOCATION = re.compile(rb"<nd\s[^<l]*lat=")
# Overpass's `out center`, and the member coordinates of `out geom`. Osmium rejects both.
_UNSUPPORTED_ELEMENT = re.compile(rb"<(?:center |nd lat=(?![^<]*ref=)|nd/>)[^<]*")
_ERROR_REMARK = re.compile(rb"<remark>([^<]*error[^<]*)")


@dataclass
class FormatExtensions:
    """The optional or non-standard features that an OSM file uses."""

    # By object type: the ids that an editor marked with action="delete".
    deleted_ids: dict[str, list[int]] = field(
        default_factory=lambda: {"node": [], "way": [], "relation": []}
    )
    has_locations_on_ways: bool = False
    has_unsupported_elements: bool = False


def scan_xml_extensions(path: Path, generator: str) -> FormatExtensions:
    """Return the extensions in the XML file at `path`, which the program `generator` wrote.

    Raise DrivescapeError if the file is an Overpass response that ended with an error.
    """
    extensions = FormatExtensions()
    if _STANDARD_GENERATOR.search(generator):
        return extensions
    for block in _iterate_blocks(path):
        if b"<remark>" in block and (match := _ERROR_REMARK.search(block)):
            remark = " ".join(unescape(match[1].decode(errors="replace")).split())
            raise DrivescapeError(
                f"{path} is incomplete. Overpass reported: {remark.rstrip('.')}. "
                "Run the query again with a longer timeout or a smaller area."
            )
        if b"delete" in block:
            for object_type, before_action, after_action in _DELETED_OBJECT.findall(block):
                ids = _ID_ATTRIBUTE.findall(before_action + after_action)
                extensions.deleted_ids[object_type.decode()] += map(int, ids[:1])
        if not extensions.has_unsupported_elements:
            extensions.has_unsupported_elements = bool(_UNSUPPORTED_ELEMENT.search(block))
        if not extensions.has_locations_on_ways:
            extensions.has_locations_on_ways = bool(_NODE_REFERENCE_WITH_LOCATION.search(block))
    return extensions


def strip_unsupported_elements(path: Path, output_path: Path) -> None:
    """Copy `path` to `output_path` as uncompressed XML, without the elements osmium rejects."""
    with output_path.open("wb") as stream:
        stream.writelines(_UNSUPPORTED_ELEMENT.sub(b"", block) for block in _iterate_blocks(path))


def _iterate_blocks(path: Path) -> Iterator[bytes]:
    """Yield the decompressed content of `path` in blocks that split no XML tag.

    Each block ends before a "<", which cannot occur in an attribute value.
    """
    remainder = b""
    with _OPEN_FUNCTION_BY_SUFFIX.get(path.suffix.lower(), open)(path, "rb") as stream:
        while chunk := stream.read(_BLOCK_BYTES):
            block, separator, tail = (remainder + chunk).rpartition(b"<")
            remainder = separator + tail
            yield block
    yield remainder
