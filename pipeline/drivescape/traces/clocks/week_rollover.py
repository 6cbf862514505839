"""Correcting the GPS week rollover, which shifts dates by 1,024 weeks."""

import datetime as dt
import re
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Floats
from drivescape.core.groups import mark_run_starts
from drivescape.core.local_time import DAY_S, is_dated
from drivescape.traces.parsing.dates import UNIX_EPOCH_DATE

ROLLOVER_WARNING = (
    "some dates are before 2008, which suggests a receiver's start-up date or the GPS week "
    "rollover. They are read as written. If they are 1,024 weeks too early, set date (--date) to "
    "the approximate true date."
)

_ROLLOVER_DAYS = 1024 * 7
# Dates in this range are never shifted. It ends at the third rollover of the week number.
_FIRST_TRUSTED_DAY = (dt.date(2012, 1, 1) - UNIX_EPOCH_DATE).days
_LAST_TRUSTED_DAY = (dt.date(2038, 11, 20) - UNIX_EPOCH_DATE).days
_FIRST_TYPICAL_DAY = (dt.date(2008, 1, 1) - UNIX_EPOCH_DATE).days
_MAX_PERIOD_GAP_DAYS = 366
_MAX_REFERENCE_GAP_DAYS = 31
_DATE_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_.]?([01]\d)[-_.]?([0-3]\d)")


class WeekRollover(NamedTuple):
    """The periods of a file's dates, in days since 1970, and the correction of each."""

    first_day: Floats
    shift_days: Floats

    @classmethod
    def from_days(cls, days: Floats, file_name: str, date: dt.date | None) -> Self:
        """Split the sorted `days` of a file into periods, and find those that rolled over.

        A period is shifted only if that moves it next to other dates of the file, to a date in
        `file_name`, or to within a year of `date`.
        """
        is_first = np.diff(days, prepend=-np.inf) > _MAX_PERIOD_GAP_DAYS
        first_day, last_day = days[is_first], days[np.roll(is_first, -1)]
        direction = (last_day < _FIRST_TRUSTED_DAY) * 1.0 - (first_day > _LAST_TRUSTED_DAY)
        shift_days = _ROLLOVER_DAYS * direction * is_dated(first_day * DAY_S)
        is_trusted = direction == 0
        references = [
            *((day, _MAX_REFERENCE_GAP_DAYS) for day in first_day[is_trusted]),
            *((day, _MAX_REFERENCE_GAP_DAYS) for day in last_day[is_trusted]),
            *((day, _MAX_REFERENCE_GAP_DAYS) for day in _parse_name_days(file_name)),
            *([((date - UNIX_EPOCH_DATE).days, _MAX_PERIOD_GAP_DAYS)] if date else []),
        ]
        start_day, end_day = first_day + shift_days, last_day + shift_days
        is_confirmed = np.zeros(len(first_day), bool)
        for day, max_gap_days in references:
            is_confirmed |= (start_day - max_gap_days <= day) & (day <= end_day + max_gap_days)
        for first, last in zip(first_day[is_trusted], last_day[is_trusted], strict=True):
            is_confirmed |= (first <= start_day) & (start_day <= last)
        return cls(first_day, shift_days * is_confirmed)

    def correct_times(self, time_s: Floats) -> None:
        """Shift `time_s`, which are times of the file, in place."""
        if self.shift_days.any():
            period = np.searchsorted(self.first_day * DAY_S, time_s, "right") - 1
            time_s += self.shift_days[period] * DAY_S


def list_days(time_s: Floats) -> Floats:
    """Return the sorted distinct days of `time_s`, counted from 1970-01-01.

    Only the first and the last are returned if they are certainly in one period.
    """
    extremes_s = np.array(
        [np.fmin.reduce(time_s, initial=np.nan), np.fmax.reduce(time_s, initial=np.nan)]
    )
    is_one_period = extremes_s[1] - extremes_s[0] < (_MAX_PERIOD_GAP_DAYS - 1) * DAY_S
    days = np.floor((extremes_s if is_one_period else time_s) / DAY_S)
    days = np.unique(days[mark_run_starts(days)])
    return days[~np.isnan(days)]


def has_suspect_dates(time_s: Floats) -> bool:
    """Return whether any of `time_s` is so early that a rollover is the likelier explanation."""
    return bool(is_dated(time_s[time_s < _FIRST_TYPICAL_DAY * DAY_S]).any())


def _parse_name_days(file_name: str) -> list[int]:
    """Return the dates in `file_name`, such as 2024-05-07, as days since 1970-01-01."""
    days = []
    for fields in _DATE_IN_NAME.findall(file_name):
        with suppress(ValueError):
            days.append((dt.date(*map(int, fields)) - UNIX_EPOCH_DATE).days)
    return days
