"""Record accounting: each source record is either read or excluded for a stated reason."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from itertools import islice

from drivescape.core.errors import DrivescapeError

_LOG = logging.getLogger(__name__)
_MAX_LISTED_SOURCES = 3
_MAX_LISTED_LABELS = 10
_MAX_LABEL_LENGTH = 60
_NULL_TIME_NOTE = "The rows are kept, with a null time."


class ExclusionReason(Enum):
    """The reason why a source record is excluded from the result.

    Each value is a tuple of warning fragments: the noun for the record, a qualifier and a remedy.
    """

    # These exclusions lose no data, so they are not reported.
    HEADER = "row", "of column names or units", ""
    BLANK = "row", "with no values", ""
    MERGED = "record", "merged into another", ""
    OTHER_MESSAGE = "message", "of a type that has no position", ""
    OTHER_FILE = "file", "of a type that has no records", ""

    PREAMBLE = "line", "above the table", ""
    COMMENT = "comment line", "starting with #", ""
    FOOTER = "row", "of totals below the table", ""
    HIDDEN_SHEET = "row", "in hidden sheets", "Unhide a sheet to read it."
    HEADERLESS_SHEET = "row", "in sheets without the expected header row", ""
    ATTRIBUTE_LAYER = "row", "in layers without geometry", ""
    UNREAD_FEATURE = "feature", "that GDAL skips as deleted, invalid or not linked", ""
    NO_GEOMETRY = "feature", "without geometry", ""
    POLYGON = "polygon coordinate list", "in KML placemarks", ""
    EXTERNAL_LINK = "network link", "to other files", "Pass those files as inputs."
    EMPTY_POSITION = "track point", "with an empty position", ""
    REDUNDANT_POINT = (
        "point",
        "accompanying a track or line",
        "Save points separately to read them.",
    )
    UNTIMED_POINT = "point", "without a time", ""
    REDUNDANT_LINE = "position", "of lines or routes accompanying the recorded fixes", ""
    NESTED_RECORD = "position record", "nested in fixes or too deeply", "Save them separately."
    NON_OBJECT = "list item", "other than JSON objects", ""
    TIMELINE_SUMMARY = "Timeline segment", "without a path, such as visits", ""
    TIMELINE_PATH_POINT = "path point", "within 90 s of a measured position", ""
    NON_ROAD_ACTIVITY = "Timeline position", "of movement other than in a road vehicle", ""
    TAKEOUT_FILE = "Takeout file", "that Records.json supersedes", "Pass a file by name to read it."
    NON_POSITION_MESSAGE = "message", "other than position reports", ""
    MALFORMED_LINE = "line", "with missing or malformed fields", ""
    NON_RECORD_MESSAGE = "FIT message", "with a position but not of type 'record'", ""
    NO_FIX_SENTENCE = "NMEA sentence", "for which the receiver reports no valid fix", ""
    BAD_CHECKSUM = "NMEA sentence", "with a wrong or missing checksum", ""
    MALFORMED_SENTENCE = "NMEA sentence", "with missing or malformed fields", ""
    NON_SENTENCE = "line", "without an NMEA sentence", ""
    RESULT_FILE = "file", "of Drivescape results", "Pass a file by name to read it."
    UNKNOWN_SUFFIX = "file", "with an unknown suffix", "Pass a file by name to read it."
    HIDDEN_FILE = "hidden file", "with the suffix of a trace", "Pass a file by name to read it."
    SCORE_FILE = "file", "of scores that also has positions", "Pass a file by name to read it."
    UNSUPPORTED_ENTRY = "directory item", "in no supported format", ""
    DUPLICATE_MEMBER = "archive member", "with the same name and content as another", ""
    UNREAD_MEMBER = "archive member", "that GDAL does not open", "Extract the archive."
    OUTSIDE_MAP = "POI", "outside the map", ""
    OTHER_THEME = "file", "of an Overture theme other than places", ""
    CLOSED = "POI", "marked as permanently closed", ""
    LOW_CONFIDENCE = (
        "POI",
        "with a confidence below the minimum",
        "Set it with `min_confidence` (--min-confidence).",
    )
    EXCLUDED_CATEGORY = "POI", "that the taxonomy excludes", ""
    UNKNOWN_CATEGORY = (
        "POI",
        "with no category in the taxonomy",
        "Map the categories under `places:` in a `taxonomy` file (--taxonomy).",
    )

    # These apply to a row's timestamp. The row is kept, so they are not part of the record balance.
    OUTLYING_TIME = "timestamp", "with a start-up date or an outlying value", _NULL_TIME_NOTE
    REPEATED_HOUR = (
        "timestamp",
        "in the repeated hour at the end of summer time, where the row order is inconclusive",
        _NULL_TIME_NOTE,
    )
    SKIPPED_HOUR = (
        "timestamp",
        "in the skipped hour at the start of summer time",
        f"{_NULL_TIME_NOTE} Check the time zone.",
    )
    ESTIMATED_TIME = (
        "timestamp",
        "with a start-up date or an outlying value",
        "The new times follow from the adjacent fixes.",
    )
    WEEK_ROLLOVER = "timestamp", "by 1,024 weeks, for the GPS week rollover", ""
    MISSING_SECONDS = (
        "timestamp",
        "without seconds",
        "Each minute's fixes are spread evenly over it.",
    )


_LOSSLESS_REASONS = (
    ExclusionReason.HEADER,
    ExclusionReason.BLANK,
    ExclusionReason.MERGED,
    ExclusionReason.OTHER_MESSAGE,
    ExclusionReason.OTHER_FILE,
)
_CORRECTION_REASONS = (
    ExclusionReason.ESTIMATED_TIME,
    ExclusionReason.WEEK_ROLLOVER,
    ExclusionReason.MISSING_SECONDS,
)

# Record counts by reason and label. A label names a sheet, layer, file or category, or is empty.
type Exclusions = Counter[tuple[ExclusionReason, str]]


@dataclass
class RecordCounts:
    """The total and excluded record counts of one source.

    A reader computes `source_count` independently of parsing, and adds to `excluded` wherever it
    skips a record. It must not derive an excluded count from the number of rows that it returns.
    """

    source_count: int = 0
    excluded: Exclusions = field(default_factory=Counter)

    def exclude_records(
        self, reason: ExclusionReason, record_count: int = 1, label: str = ""
    ) -> None:
        """Count `record_count` records as excluded for `reason`, under the optional `label`."""
        if record_count:
            self.excluded[reason, label] += int(record_count)

    def verify_counts(self, source: object, row_count: int) -> Exclusions:
        """Return the exclusions that lose data, after checking that the counts balance.

        Raises `DrivescapeError` unless `source_count` equals `row_count` plus the excluded records.
        """
        if self.source_count != row_count + self.excluded.total():
            raise DrivescapeError(
                f"Cannot account for every record of {source}: it has {self.source_count:,}, of "
                f"which {row_count:,} were read and {self.excluded.total():,} were excluded for "
                "a known reason. Export it in another format, such as CSV, and report this error."
            )
        return Counter(
            {
                (reason, label): record_count
                for (reason, label), record_count in self.excluded.items()
                if reason not in _LOSSLESS_REASONS
            }
        )


def log_exclusions(sources: Iterable[tuple[object, Exclusions]]) -> None:
    """Log one warning per exclusion reason. `sources` pairs each source with its exclusions."""
    for message in format_exclusions(sources):
        _LOG.warning("%s", message)


def format_exclusions(sources: Iterable[tuple[object, Exclusions]]) -> list[str]:
    """Return one message per reason, with counts summed over `sources`, which may repeat."""
    totals: dict[ExclusionReason, dict[str, Counter[str]]] = defaultdict(
        lambda: defaultdict(Counter)
    )
    for source, exclusions in sources:
        for (reason, label), record_count in exclusions.items():
            totals[reason][str(source)][label] += record_count
    return [
        _format_warning(reason, totals[reason]) for reason in ExclusionReason if reason in totals
    ]


def _format_warning(reason: ExclusionReason, counts_by_source: Mapping[str, Counter[str]]) -> str:
    """Return the warning for `reason`, given the record counts by source and label."""
    noun, qualifier, remedy = reason.value
    total = sum(labels.total() for labels in counts_by_source.values())
    entries = [
        source + _format_labels(labels, includes_total=len(counts_by_source) > 1)
        for source, labels in islice(counts_by_source.items(), _MAX_LISTED_SOURCES)
    ]
    if omitted_count := len(counts_by_source) - len(entries):
        entries.append(f"and {omitted_count:,} more")
    verb = "Corrected" if reason in _CORRECTION_REASONS else "Excluded"
    summary = f"{verb} {total:,} {noun}{'s' * (total != 1)} {qualifier}"
    return f"{summary}: {', '.join(entries)}. {remedy}".rstrip()


def _format_labels(labels: Counter[str], *, includes_total: bool) -> str:
    """Return the most frequent `labels` in parentheses, or the total if all are empty."""
    if set(labels) == {""}:
        return f" ({labels.total():,})" if includes_total else ""
    entries = [
        repr(label[:_MAX_LABEL_LENGTH]) + (f": {count:,}" if count > 1 else "")
        for label, count in labels.most_common(_MAX_LISTED_LABELS)
    ]
    if omitted_count := len(labels) - len(entries):
        entries.append(f"and {omitted_count:,} more")
    return f" ({', '.join(entries)})"


def log_warnings(sources: Iterable[tuple[object, Iterable[str]]]) -> None:
    """Log each distinct message in `sources` once, with its first source and the source count."""
    sources_by_message: dict[str, dict[object, None]] = defaultdict(dict)
    for source, messages in sources:
        for message in messages:
            sources_by_message[message][source] = None
    for message, (first_source, *other_sources) in sources_by_message.items():
        suffix = f" and {len(other_sources):,} more" if other_sources else ""
        _LOG.warning("%s%s: %s", first_source, suffix, message)
