"""Detecting a trace file's format from its suffix, or failing that from its content."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.compression import (
    COMPRESSION_SUFFIXES,
    ZIP_ERRORS,
    ZIP_SIGNATURE,
    read_first_bytes,
)
from drivescape.tabular.workbook import WORKBOOK_SUFFIXES, is_workbook
from drivescape.traces.formats.vendors.layouts import matches_snapshot_pattern

ARCHIVE_FORMAT = "archive"
_MDF_FORMAT = "vendors.mdf"
_GTFS_FORMAT = "vendors.gtfs_realtime"
_SIRI_FORMAT = "vendors.siri"
# A format is the name of a module in `traces.formats`. None means that the content determines it.
FORMAT_BY_SUFFIX: dict[str, str | None] = {
    **dict.fromkeys((".csv", ".tsv"), "text"),
    **dict.fromkeys((".txt", ".log", *WORKBOOK_SUFFIXES)),
    **dict.fromkeys((".parquet", ".geoparquet", ".pq"), "arrow"),
    **dict.fromkeys(
        (".geojson", ".json", ".geojsonl", ".geojsons", ".jsonl", ".ndjson"), "geojson"
    ),
    **dict.fromkeys((".gpkg", ".shp"), "geometry"),
    **dict.fromkeys((".kml", ".kmz"), "kml"),
    **dict.fromkeys((".nmea", ".nma"), "nmea"),
    ".gpx": "gpx",
    ".tcx": "tcx",
    ".fit": "fit",
    **dict.fromkeys((".rec", ".wln"), "vendors.lines"),
    ".vbo": "vendors.vbo",
    **dict.fromkeys((".mf4", ".mdf"), _MDF_FORMAT),
    ".pb": _GTFS_FORMAT,
    ".zip": ARCHIVE_FORMAT,
}
# These may contain traces, so they raise an error and are not skipped.
UNSUPPORTED_ARCHIVE_SUFFIXES = (".tar", ".tgz", ".7z", ".rar")
NMEA_ADDRESS = rb"[A-OQ-Z][A-Z](?:RMC|GGA|GNS|GLL|ZDA),"
# The pattern is not anchored, since loggers add prefixes and suffixes to a sentence.
NMEA_SENTENCE = re.compile(rb"\$" + NMEA_ADDRESS + rb"[-\w.,]{0,200}(?:\*[0-9A-Fa-f]{2})?")

_FORMAT_BY_XML_ROOT = {
    b"gpx": "gpx",
    b"kml": "kml",
    b"TrainingCenterDatabase": "tcx",
    b"Siri": _SIRI_FORMAT,
}
_XML_ROOT = re.compile(rb"<(?:\w+:)?(%b)[\s>]" % b"|".join(_FORMAT_BY_XML_ROOT))
_JSON_PREFIX = re.compile(rb'[\s\x1e]*(\[\s*)?\{\s*"')
_FORMAT_BY_SIGNATURE = {
    b"PAR1": "arrow",
    b"SQLite format 3": "geometry",
    b"MDF     ": _MDF_FORMAT,
    b"UnFinMF ": _MDF_FORMAT,
}
_FORMAT_BY_TEXT_PATTERN = {
    rb'\s*(REG;\d+;|\d{4}-\d\d-\d\dT[\d:]+Z\t[^\t\n]*\t\{")': "vendors.lines",
    rb"(?is)\s*(File created .*)?\[header\]\s+satellites": "vendors.vbo",
    # The tag and length of `header`, then those of its first field, a version such as "2.0".
    rb"\n[\x80-\xff]?[\x01-\x7f]\n[\x01-\x08]\d": _GTFS_FORMAT,
}
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe"


def strip_compression_suffix(path: Path) -> Path:
    """Return `path` without a compression suffix such as `.gz`."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSION_SUFFIXES else path


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`, ignoring any compression suffix."""
    return strip_compression_suffix(path).suffix.lower()


def detect_format(path: Path) -> str:
    """Return the name of the module in `traces.formats` that reads `path`, or `ARCHIVE_FORMAT`."""
    suffix = get_format_suffix(path)
    if suffix in UNSUPPORTED_ARCHIVE_SUFFIXES:
        raise DrivescapeError(
            f"Cannot read {path}: {suffix} archives are unsupported. Extract it, or use .zip."
        )
    return FORMAT_BY_SUFFIX.get(suffix) or _detect_format_from_content(path)


def is_feed_snapshot(path: Path, *, include_json: bool = True) -> bool:
    """Return whether `path` is one poll of a live feed, in JSON only with `include_json`."""
    text_formats = (_SIRI_FORMAT, "geojson") if include_json else (_SIRI_FORMAT,)
    with suppress(DrivescapeError, OSError):  # the file's reader reports the error
        if (file_format := detect_format(path)) in text_formats:
            return matches_snapshot_pattern(read_first_bytes(path, 4096))
        return file_format == _GTFS_FORMAT
    return False


def list_dbc_files(path: Path) -> list[Path]:
    """Return the DBC files beside `path` if it is an MDF recording, whose frames they decode."""
    with suppress(DrivescapeError, OSError):  # the file's reader reports the error
        if detect_format(path) == _MDF_FORMAT:
            return sorted(path.parent.glob("[!.]*.dbc", case_sensitive=False))
    return []


def _detect_format_from_content(path: Path) -> str:
    first_bytes = read_first_bytes(path)
    if is_workbook(path, first_bytes):
        return "workbook"
    if first_bytes.startswith(ZIP_SIGNATURE):
        with suppress(*ZIP_ERRORS), zipfile.ZipFile(path) as archive:
            if "doc.kml" in archive.namelist():
                return "kml"
        return ARCHIVE_FORMAT
    if first_bytes[8:12] == b".FIT":
        return "fit"
    for signature, file_format in _FORMAT_BY_SIGNATURE.items():
        if first_bytes.startswith(signature):
            return file_format
    # Removing NUL bytes decodes the ASCII subset of UTF-16, which is all that the patterns need.
    text = first_bytes.replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS)
    if text.lstrip().startswith(b"<") and (match := _XML_ROOT.search(text)):
        return _FORMAT_BY_XML_ROOT[match[1]]
    if _JSON_PREFIX.match(text):
        return "geojson"
    for pattern, file_format in _FORMAT_BY_TEXT_PATTERN.items():
        if re.match(pattern, text):
            return file_format
    return "nmea" if NMEA_SENTENCE.search(text) else "text"
