"""Evaluating the time conditions of conditional speed limits, in three-valued logic."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

_HOUR_RANGE = re.compile(r"(?<![\w:])(\d\d?) ?- ?(\d\d?)(?: ?h)?(?![\w:])")  # such as 22-6
_DATE_WORD = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|week", re.IGNORECASE)


class LimitCondition(NamedTuple):
    """A conjunction of terms and its location. `lat` and `lon` determine sunrise and sunset."""

    text: str
    time_zone: str
    country: str | None
    lat: float
    lon: float


@lru_cache(maxsize=1 << 16)
def evaluate_condition(condition: LimitCondition, unix_minute: int | None) -> bool | None:
    """Return whether `condition` is true at `unix_minute`.

    Return None if `unix_minute` is None or the result depends on an unknown term, such as `wet`.
    """
    if unix_minute is None:
        return None
    time = datetime.fromtimestamp(60 * unix_minute, ZoneInfo(condition.time_zone))
    results = [_evaluate_schedules(schedules, time) for schedules in _parse_terms(condition)]
    return False if False in results else None if None in results else True


def _evaluate_schedules(schedules: list[Any], time: datetime) -> bool | None:
    """Return the value that all `schedules` have at `time`, or None if there is no such value."""
    results = set()
    for schedule in schedules:
        # A comment, such as "when children are present", is an additional, unknown condition.
        _, comment = schedule.state(time)
        is_unknown = schedule.is_unknown(time) or comment
        results.add(False if schedule.is_closed(time) else None if is_unknown else True)
    return results.pop() if len(results) == 1 else None


@lru_cache(maxsize=1024)
def _parse_terms(condition: LimitCondition) -> list[list[Any]]:
    """Return the possible `OpeningHours` schedules of each term, or none if it is not a schedule.

    A term with holidays that have no calendar yields two schedules: one in which no day is such a
    holiday, and one in which every day is.
    """
    # The package's type stubs omit its exceptions.
    from opening_hours import OpeningHours, ParserError, UnknownCountryError  # type: ignore[attr-defined]

    country = None
    unknown_holiday_pattern = r"\b[SP]H\b"
    with suppress(UnknownCountryError):
        if condition.country and "PH" in condition.text:
            OpeningHours("PH", country=condition.country)
            country = condition.country
            unknown_holiday_pattern = r"\bSH\b"
    time_zone = ZoneInfo(condition.time_zone)
    schedules_by_term = []
    for term in condition.text.split(" AND "):
        text = term if _DATE_WORD.search(term) else _HOUR_RANGE.sub(r"\1:00-\2:00", term)
        variants = {text, re.sub(unknown_holiday_pattern, "Mo-Su", text)}
        position = (condition.lat, condition.lon) if re.search("sun[rs]|dusk|dawn", text) else None
        try:
            schedules = [
                OpeningHours(variant, time_zone, country, position, auto_country=False)
                for variant in variants
            ]
        except ParserError:
            schedules = []
        schedules_by_term.append(schedules)
    return schedules_by_term
