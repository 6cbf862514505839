"""Parsing calendar dates, and assigning days to times of day."""

import datetime as dt
import re

import numpy as np
import pyarrow.compute as pc

from drivescape.core.arrays import Floats, Ints
from drivescape.core.local_time import DAY_S
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import Cells, SourceTable
from drivescape.traces.options import format_option

UNIX_EPOCH_DATE = dt.date(1970, 1, 1)

_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)
# These formats apply to a date whose separators have been replaced by spaces.
_UNAMBIGUOUS_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%Y %b %d"),
    *(f"{order} {year}" for order in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")),
)
_DAY_FIRST_FORMATS = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST_FORMATS = ("%m %d %Y", "%m %d %y")
_SHORT_YEAR_FIRST_FORMATS = ("%y %m %d",)


def parse_dates(
    cells: Cells, day_first: bool | None, source_table: SourceTable, column: str
) -> Ints:
    """Return the dates in `cells` as days since 1970-01-01, with 0 for null.

    One field order must match every date. Raises `DrivescapeError`, citing `column`, if none does
    or if several do with different results.
    """
    unique_cells = pc.unique(cells).drop_null()
    date_indices = pc.index_in(cells, unique_cells).fill_null(len(unique_cells)).to_numpy()
    dates = unique_cells.to_pylist()
    orders = _list_candidate_orders(dates, day_first, source_table)
    candidates = [
        [_parse_date(date, (*_UNAMBIGUOUS_FORMATS, *order)) for date in dates] for order in orders
    ]
    valid_candidates = [
        candidate
        for order, candidate in zip(orders, candidates, strict=True)
        if not source_table.resolve_fact(
            Fact.HAS_DATE_FORMAT_MISMATCH, None in candidate, variant=str(order)
        )
    ]
    if not valid_candidates:
        # A candidate without failures was rejected by another chunk, so it is ranked last.
        closest = min(candidates, key=lambda candidate: candidate.count(None) or len(dates) + 1)
        raise source_table.make_cell_error(
            int(np.argmax(date_indices == closest.index(None))) if None in closest else 0,
            column,
            "has no date in a supported format that fits the other rows. Correct it, or set a "
            f"format such as {format_option('time_format', '%d%m%y %H:%M:%S')}.",
        )
    days = np.array(valid_candidates, np.int64).reshape(len(valid_candidates), len(dates))
    if (is_ambiguous := (days != days[0]).any(axis=0)).any():
        raise source_table.make_cell_error(
            int(np.argmax(date_indices == is_ambiguous.argmax())),
            column,
            "could have the day or the month first. Set day_first (--day-first or "
            "--month-first) or time_format (--time-format).",
        )
    return np.append(days[0], 0)[date_indices]


def _list_candidate_orders(
    dates: list[str], day_first: bool | None, source_table: SourceTable
) -> list[tuple[str, ...]]:
    """Return the `strptime` formats of each field order that numeric `dates` may have."""
    if day_first is not None:
        return [_DAY_FIRST_FORMATS if day_first else _MONTH_FIRST_FORMATS]
    has_undotted_date = any(date.count(".") < 2 for date in dates)
    if not source_table.resolve_fact(Fact.HAS_UNDOTTED_DATE, has_undotted_date):
        return [_DAY_FIRST_FORMATS]  # no locale writes month.day.year
    return [_DAY_FIRST_FORMATS, _MONTH_FIRST_FORMATS, _SHORT_YEAR_FIRST_FORMATS]


def _parse_date(date: str, formats: tuple[str, ...]) -> int | None:
    """Return `date` as days since 1970-01-01 in the first of `formats` that matches, or None."""
    text = " ".join(re.findall(r"\d+|[^\W\d]+", _WEEKDAY.sub("", date)))
    for date_format in formats:
        # `strptime` would read 090404 as the year 904.
        if date_format == "%Y%m%d" and len(text) != len("YYYYMMDD"):
            continue
        try:
            parsed = dt.datetime.strptime(text, date_format)  # noqa: DTZ007
        except ValueError:
            continue
        return (parsed.date() - UNIX_EPOCH_DATE).days
    return None


def unwrap_times_of_day(seconds_of_day: Floats) -> Floats:
    """Return `seconds_of_day` as seconds since the first midnight, adding a day per rollover."""
    seconds = seconds_of_day.copy()
    has_time = ~np.isnan(seconds)
    # Only a jump of over 18 hours is a rollover. A shorter one is a gap or an unsorted row.
    seconds[has_time] = np.unwrap(seconds[has_time], discont=0.75 * DAY_S, period=DAY_S)
    return seconds - DAY_S * (seconds[has_time].min(initial=0) // DAY_S)
