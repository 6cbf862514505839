"""Streaming XML elements with their namespaces removed, which vary by version and vendor."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.accounting import RecordCounts
from drivescape.traces.formats.recording import RawRecord

_MAX_DEPTH = 100
_MAX_TREE_SIZE = 5_000_000  # elements in memory at one time
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.-]+)""")
_LEADING_WHITESPACE = re.compile(rb"(\xef\xbb\xbf)?\s*")


def iterate_elements(
    content: bytes,
    path: Path,
    *,
    root_tag: str,
    record_tags: tuple[str, ...],
    container_tags: tuple[str, ...] = (),
    counts: RecordCounts,
) -> Iterator[tuple[ET.Element, list[ET.Element]]]:
    """Yield each element in `record_tags` or `container_tags` with its ancestors, as it closes.

    The element is then removed from the tree, which bounds memory use. Each element in
    `record_tags` is counted as a source record in `counts`.
    """
    content, encoding = _transcode_declared_encoding(content, path)
    if b"<!ENTITY" in content:  # entities can expand to 100 times the file's size
        raise DrivescapeError(f"{path} defines XML entities, which are unsupported. Remove them.")
    stream = BytesIO(content)
    stream.seek(match.end() if (match := _LEADING_WHITESPACE.match(content)) else 0)
    yielded_tags = (*record_tags, *container_tags)
    ancestors: list[ET.Element] = []
    start_tree_sizes = []  # `tree_size` at the start of each ancestor
    tree_size = 0
    try:
        for event, element in ET.iterparse(
            stream, ("start", "end"), ET.XMLParser(encoding=encoding)
        ):
            if event == "start":
                element.tag = element.tag.rpartition("}")[2]
                if not ancestors and element.tag != root_tag:
                    format_name = root_tag.upper() if root_tag.islower() else root_tag
                    raise DrivescapeError(
                        f"{path} is not {format_name}: its root element is <{element.tag}>."
                    )
                if element.tag in record_tags:
                    counts.source_count += 1
                ancestors.append(element)
                start_tree_sizes.append(tree_size)
                tree_size += 1
                if len(ancestors) > _MAX_DEPTH or tree_size > _MAX_TREE_SIZE:
                    raise DrivescapeError(f"{path} has XML elements too deep or too large to read.")
                continue
            ancestors.pop()
            start_tree_size = start_tree_sizes.pop()
            if element.tag in yielded_tags:
                yield element, ancestors
                ancestors[-1].remove(element)
                tree_size = start_tree_size
    except (ET.ParseError, LookupError, ValueError) as error:
        raise DrivescapeError(
            f"{path} is not well-formed XML ({error}). If it is truncated, export it again."
        ) from error


def _transcode_declared_encoding(content: bytes, path: Path) -> tuple[bytes, str | None]:
    """Return `content`, in UTF-8 if it declares another encoding, and the encoding to parse it in.

    Expat does not support multi-byte encodings such as Shift_JIS and GBK.
    """
    match = _DECLARED_ENCODING.match(content)
    if not match or (encoding := match[1].decode()).lower().startswith("utf"):
        return content, None
    try:
        return content.decode(encoding).encode(), "utf-8"
    except (LookupError, UnicodeError) as error:
        raise DrivescapeError(
            f"{path} is not well-formed XML in its declared encoding ({error}). Save it as UTF-8."
        ) from error


def get_text(element: ET.Element | None) -> str | None:
    """Return the trimmed text of `element`, or None if it is absent or blank."""
    return None if element is None else (element.text or "").strip() or None


def collect_texts(element: ET.Element) -> RawRecord:
    """Return the first non-blank text for each tag in `element` and its descendants."""
    texts: RawRecord = {}
    for descendant in element.iter():
        if descendant.text and (text := descendant.text.strip()):
            texts.setdefault(descendant.tag, text)
    return texts
