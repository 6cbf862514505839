"""Reading NMEA 0183 logs. The sentences of one epoch (measurement time) are merged into a fix."""

import datetime as dt
import math
import re
from array import array
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pynmea2

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import mark_run_starts
from drivescape.core.local_time import DAY_S
from drivescape.storage.tables import seconds_to_times
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.compression import read_bytes
from drivescape.traces.formats.recording import Recording, make_source_table
from drivescape.traces.options import ReadingOptions
from drivescape.traces.parsing.dates import UNIX_EPOCH_DATE, unwrap_times_of_day
from drivescape.traces.sniffing import NMEA_ADDRESS, NMEA_SENTENCE

MAX_BYTES = 500_000_000

# The sentence types that have a position, in order of preference, with their other columns.
_COLUMNS_BY_TYPE = {
    "RMC": ("speed_knots", "heading"),
    "GGA": ("hdop",),
    "GNS": ("hdop",),
    "GLL": (),
}
_ZDA_TYPE_INDEX = len(_COLUMNS_BY_TYPE)  # ZDA has a date and no position
_RMC_MODE_FIELD_INDEX = 11
_GLL_MODE_FIELD_INDEX = 6
_HDOP_FIELD_INDEX = 7
_MAX_GAP_S = 600  # within one drive
_POSITION_TOLERANCE_DEG = 2e-5  # sentence types round minutes to different precisions
# A "$" that starts no supported sentence. The group matches if the address is well formed.
_OTHER_SENTENCE = re.compile(rb"\$(?!" + NMEA_ADDRESS + rb")([A-Z][A-Z0-9]{2,}[,*])?")


class _Sentences(NamedTuple):
    """The fields of the valid position and date sentences, with NaN for missing values."""

    type_index: Floats  # in `_COLUMNS_BY_TYPE`, or `_ZDA_TYPE_INDEX`
    time_of_day_s: Floats
    unix_day: Floats
    lat: Floats
    lon: Floats
    speed_knots: Floats
    heading: Floats
    hdop: Floats


class _NoFixSentence(NamedTuple):
    """A position sentence in which the receiver reports that it has no valid fix."""

    next_valid_index: int  # in `_Sentences`
    type_index: int
    time_of_day_s: float


def read_recordings(path: Path, options: ReadingOptions) -> list[Recording]:
    """Read one fix per epoch from `path`, merged from the valid sentences of that epoch."""
    content = read_bytes(path, MAX_BYTES).replace(b"\0", b"")  # this also decodes ASCII in UTF-16
    if not NMEA_SENTENCE.search(content):
        raise DrivescapeError(
            f"{path} has no RMC or GGA sentence. Configure the receiver to log them."
        )
    # A source record is a sentence, or a line that has none.
    other_line_count = sum(b"$" not in line and not line.isspace() for line in BytesIO(content))
    counts = RecordCounts(content.count(b"$") + other_line_count)
    counts.exclude_records(ExclusionReason.NON_SENTENCE, other_line_count)
    for match in _OTHER_SENTENCE.finditer(content):
        counts.exclude_records(
            ExclusionReason.OTHER_MESSAGE if match[1] else ExclusionReason.MALFORMED_SENTENCE
        )
    sentences = _parse_sentences(content, counts)
    has_position = sentences.type_index != _ZDA_TYPE_INDEX
    counts.exclude_records(ExclusionReason.OTHER_MESSAGE, int(np.count_nonzero(~has_position)))
    table = pa.table({})
    if has_position.any():
        time_s = _compute_unix_times_s(sentences, options.date or UNIX_EPOCH_DATE)
        table = _merge_epochs(select_rows(sentences, has_position), time_s[has_position], counts)
    return [Recording(make_source_table(path, table, counts, "fix"))]


def _parse_sentences(content: bytes, counts: RecordCounts) -> _Sentences:
    """Return the valid position and date sentences in `content`, and count the invalid ones."""
    # If any sentence has a checksum, one without a checksum is truncated.
    has_checksums = re.search(rb"\$[A-Z]{5},[-\w.,]{0,200}\*[0-9A-Fa-f]{2}", content) is not None
    field_count = len(_Sentences._fields)
    values = array("d")
    no_fix_sentences = []
    for match in NMEA_SENTENCE.finditer(content):
        try:
            sentence = pynmea2.parse(match[0].decode(), check=has_checksums)
            if sentence.sentence_type == "ZDA" and not all(sentence.data[:4]):
                counts.exclude_records(
                    ExclusionReason.OTHER_MESSAGE
                )  # the receiver has no date yet
            elif sentence.sentence_type == "ZDA" or _has_valid_fix(sentence):
                values.extend(_extract_fields(sentence))
            else:
                no_fix_sentences.append(
                    _NoFixSentence(len(values) // field_count, *_get_type_and_time(sentence))
                )
                counts.exclude_records(ExclusionReason.NO_FIX_SENTENCE)
        except pynmea2.ChecksumError:
            counts.exclude_records(ExclusionReason.BAD_CHECKSUM)
        except AttributeError, TypeError, ValueError, OverflowError:
            counts.exclude_records(ExclusionReason.MALFORMED_SENTENCE)
    sentences = _Sentences(*np.array(values).reshape(-1, field_count).T)
    is_invalidated = _mark_invalidated_sentences(sentences, no_fix_sentences)
    counts.exclude_records(ExclusionReason.NO_FIX_SENTENCE, int(is_invalidated.sum()))
    return select_rows(sentences, ~is_invalidated)


def _get_type_and_time(sentence: Any) -> tuple[int, float]:
    """Return the type index of `sentence`, and its time of day in seconds or NaN."""
    sentence_type = sentence.sentence_type
    time = sentence.timestamp
    type_index = (
        _ZDA_TYPE_INDEX if sentence_type == "ZDA" else list(_COLUMNS_BY_TYPE).index(sentence_type)
    )
    if not isinstance(time, dt.time):
        return type_index, math.nan
    return type_index, 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6


def _extract_fields(sentence: Any) -> list[float]:
    """Return the values of a valid position or date `sentence`, in the order of `_Sentences`."""
    sentence_type = sentence.sentence_type
    type_index, time_of_day_s = _get_type_and_time(sentence)
    if math.isnan(time_of_day_s):
        raise ValueError(f"{sentence_type} sentence has no valid time")
    date = sentence.datestamp if sentence_type in ("RMC", "ZDA") else None
    unix_day = (date - UNIX_EPOCH_DATE).days if date else math.nan
    if sentence_type == "ZDA":
        return [type_index, time_of_day_s, unix_day, *[math.nan] * 5]
    velocity = (
        (sentence.spd_over_grnd, sentence.true_course) if sentence_type == "RMC" else ("", "")
    )
    has_hdop = "hdop" in _COLUMNS_BY_TYPE[sentence_type]
    hdop = _get_field(sentence, _HDOP_FIELD_INDEX) if has_hdop else ""
    extras = [math.nan if value in (None, "") else float(value) for value in (*velocity, hdop)]
    return [type_index, time_of_day_s, unix_day, sentence.latitude, sentence.longitude, *extras]


def _get_field(sentence: Any, index: int) -> str:
    """Return the raw field of `sentence` at `index`, or an empty string if it is absent."""
    return sentence.data[index] if index < len(sentence.data) else ""


def _has_valid_fix(sentence: Any) -> bool:
    """Return whether `sentence` has a measured or dead-reckoned position.

    Dead reckoning (mode E) is accepted, although the standard sets its status to invalid.
    """
    if not (
        sentence.lat
        and sentence.lon
        and sentence.lat_dir in ("N", "S")
        and sentence.lon_dir in ("E", "W")
    ):
        return False
    if (sentence_type := sentence.sentence_type) == "GGA":
        return sentence.gps_qual not in (None, 0, 7)  # 0 is no fix, and 7 is manual input
    if sentence_type == "GNS":
        return bool(sentence.mode_indicator.strip("NM"))
    mode_index = _RMC_MODE_FIELD_INDEX if sentence_type == "RMC" else _GLL_MODE_FIELD_INDEX
    mode = _get_field(sentence, mode_index)
    return mode == "E" or (sentence.status == "A" and mode not in ("N", "M"))


def _mark_invalidated_sentences(
    sentences: _Sentences, no_fix_sentences: list[_NoFixSentence]
) -> Bools:
    """Return a mask of the `sentences` in whose epoch a more preferred type reports no fix.

    A type that has no valid sentence in the entire log is ignored.
    """
    type_indices = sentences.type_index
    is_invalidated = np.zeros(len(type_indices), bool)
    valid_types = set(np.unique(type_indices).tolist())
    type_count = len(_COLUMNS_BY_TYPE)
    for index, type_index, time_of_day_s in no_fix_sentences:
        if type_index in valid_types:
            window = slice(max(index - type_count, 0), index + type_count)
            has_position = type_indices[window] != _ZDA_TYPE_INDEX
            is_same_epoch = (sentences.time_of_day_s[window] == time_of_day_s) & has_position
            if (type_indices[window][is_same_epoch] > type_index).all():
                is_invalidated[window] |= is_same_epoch
    return is_invalidated


def _compute_unix_times_s(sentences: _Sentences, default_date: dt.date) -> Floats:
    """Return each sentence's Unix time, using the date of the previous or next dated sentence.

    If no sentence has a date, the log starts on `default_date`.
    """
    time_of_day_s = sentences.time_of_day_s
    elapsed_s = unwrap_times_of_day(time_of_day_s)
    dated_rows = np.flatnonzero(~np.isnan(sentences.unix_day))
    if not len(dated_rows):
        return elapsed_s + (default_date - UNIX_EPOCH_DATE).days * DAY_S
    steps_s = np.diff(elapsed_s, prepend=elapsed_s[0])
    drive_index = np.cumsum((steps_s < -1) | (steps_s > _MAX_GAP_S))
    next_indices = np.searchsorted(dated_rows, np.arange(len(elapsed_s)), "right")
    previous_rows, next_rows = (
        dated_rows[np.clip(indices, 0, len(dated_rows) - 1)]
        for indices in (next_indices - 1, next_indices)
    )
    # The next date is used only if it belongs to the same drive and the previous one does not.
    uses_next = (drive_index[previous_rows] != drive_index) & (
        drive_index[next_rows] == drive_index
    )
    rows = np.where(uses_next, next_rows, previous_rows)
    return sentences.unix_day[rows] * DAY_S + time_of_day_s[rows] + (elapsed_s - elapsed_s[rows])


def _merge_epochs(sentences: _Sentences, time_s: Floats, counts: RecordCounts) -> pa.Table:
    """Return one row per fix, with each value from the most preferred sentence that has it."""
    fix_indices = _assign_fix_indices(sentences, time_s)
    order = np.lexsort((sentences.type_index, fix_indices))
    counts.exclude_records(
        ExclusionReason.MERGED, int(np.count_nonzero(np.diff(fix_indices[order]) == 0))
    )

    def merge_field(values: Floats) -> Floats:
        rows = order[~np.isnan(values[order])]
        fixes_with_value, first_indices = np.unique(fix_indices[rows], return_index=True)
        merged = np.full(fix_indices.max() + 1, np.nan)
        merged[fixes_with_value] = values[rows[first_indices]]
        return merged

    names = ["lat", "lon"]
    for type_index, type_columns in enumerate(_COLUMNS_BY_TYPE.values()):
        if type_index in sentences.type_index:
            names += type_columns
    fields = sentences._asdict()
    return pa.table(
        {"time": seconds_to_times(merge_field(time_s))}
        | {name: pa.array(merge_field(fields[name]), from_pandas=True) for name in names}
    )


def _assign_fix_indices(sentences: _Sentences, time_s: Floats) -> Ints:
    """Return each sentence's fix index. A fix has at most one sentence of each type."""
    type_indices = sentences.type_index.astype(np.int64)
    first_rows, group_indices = np.unique(
        _find_epoch_first_rows(time_s, type_indices), return_inverse=True
    )
    # Types may give one epoch different precisions, as in 120000 and 120000.38, so adjacent groups
    # merge if their types are disjoint and their times and positions agree.
    type_masks = np.bincount(group_indices, 1 << type_indices).astype(np.int64)
    time_steps_s, lat_steps, lon_steps = (
        np.abs(np.diff(values[first_rows])) for values in (time_s, sentences.lat, sentences.lon)
    )
    is_same_epoch = (
        (type_masks[1:] & type_masks[:-1] == 0)
        & (time_steps_s < 1)
        & (np.maximum(lat_steps, lon_steps) < _POSITION_TOLERANCE_DEG)
    )
    merged_groups = np.arange(len(first_rows))
    for index in np.flatnonzero(is_same_epoch):
        target_group = merged_groups[index]
        if not type_masks[target_group] & type_masks[index + 1]:
            merged_groups[index + 1] = target_group
            type_masks[target_group] |= type_masks[index + 1]
    _, fix_by_group = np.unique(merged_groups, return_inverse=True)
    return fix_by_group[group_indices]


def _find_epoch_first_rows(time_s: Floats, type_indices: Ints) -> Ints:
    """Group sentences by equal `time_s`, and return the first row of each sentence's group.

    A 5 Hz receiver that writes integer seconds repeats each time. The nth sentences of each type
    with that time then form the nth group.
    """
    time_ms = np.rint(time_s * 1e3).astype(np.int64)
    indices = np.arange(len(type_indices))
    order = np.lexsort((type_indices, time_ms))
    is_first = mark_run_starts(time_ms[order], type_indices[order])
    occurrence = np.empty_like(type_indices)
    occurrence[order] = indices - np.maximum.accumulate(indices * is_first)
    order = np.lexsort((occurrence, time_ms))
    is_first = mark_run_starts(time_ms[order], occurrence[order])
    first_rows = np.empty_like(type_indices)
    first_rows[order] = order[is_first][np.cumsum(is_first) - 1]
    return first_rows
