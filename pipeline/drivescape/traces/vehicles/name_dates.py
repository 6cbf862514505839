"""Recognising the dates and times in the names of files and traces."""

import datetime as dt
import math
import re

from drivescape.core.local_time import DAY_S

_TIME_OF_DAY = r"[T_ -]?(?!20\d\d[-_.][01]\d[-_.][0-3]\d)[0-2]\d[-_:.]?[0-5]\d(?:[-_:.]?[0-5]\d)?Z?"
# A dashcam follows the time with a clip number, a recording mode and the camera, as in _001F.
_CAMERA = r"[-_ ]?\d*[-_ ]?(?:[NEPM]|[NEPM]?[FRI][HL]?|front|rear)$"
_DATE = re.compile(
    r"(?i)(?<!\d)(?:"
    r"(?:(?P<iso>20\d\d[-_./]?[01]\d[-_./]?[0-3]\d)|(?P<day_first>[0-3]\d[-_.][0-3]\d[-_.]20\d\d)"
    rf"|(?P<short>\d\d[01]\d[0-3]\d))(?:{_TIME_OF_DAY}(?:{_CAMERA})?)?"
    r"|(?P<month>20\d\d[-_./][01]\d)"
    r")(?:[-_./ ]|$)"
    r"|(?:^|[-_ /])day[-_ ]?(?P<day_number>\d+)\b"
)
# The forms that may be a vehicle's number: their `strptime` format, and their length in days.
_AMBIGUOUS_FORMS = {"iso": ("%Y%m%d", 1), "short": ("%y%m%d", 1), "month": ("%Y%m", 31)}
_MAX_TIME_ZONE_OFFSET_S = DAY_S
_MAX_EXPORT_DELAY_S = 31 * DAY_S  # a name may include the day on which the file was exported


def remove_dates(name: str, start_s: float, end_s: float) -> str:
    """Return `name` without its dates. The trace lasts from `start_s` to `end_s`, or they are NaN.

    A number such as 20000520 is a date only if it is near the trace's own dates.
    """

    def replace_date(match: re.Match[str]) -> str:
        if match["day_first"] or match["day_number"] or not (match["iso"] or "0").isdigit():
            return ""
        is_whole_name = match[0] == name.lstrip("/")
        if is_whole_name and match[0] == match["short"]:
            return match[0]
        first_s, last_s = _parse_period_s(match)
        may_be_late = match["iso"] and not is_whole_name
        max_delay_s = _MAX_EXPORT_DELAY_S if may_be_late else _MAX_TIME_ZONE_OFFSET_S
        is_near = start_s - _MAX_TIME_ZONE_OFFSET_S <= last_s and first_s <= end_s + max_delay_s
        return "" if is_near else match[0]

    return _DATE.sub(replace_date, name).strip("/_-. ")


def _parse_period_s(match: re.Match[str]) -> tuple[float, float]:
    """Return the Unix times between which the date in `match` lies, or NaN if it is invalid."""
    form = next(form for form in _AMBIGUOUS_FORMS if match[form])
    date_format, day_count = _AMBIGUOUS_FORMS[form]
    try:
        date = dt.date.strptime(re.sub(r"\D", "", match[form]), date_format)
    except ValueError:
        return math.nan, math.nan
    first_s = dt.datetime.combine(date, dt.time(), dt.UTC).timestamp()
    return first_s, first_s + day_count * DAY_S


def extract_date_key(name: str) -> str:
    """Return the date or day number in `name` as a sortable string, which is empty if absent."""
    for match in _DATE.finditer(name):
        if match["iso"] or match["day_first"] or match["day_number"]:
            numbers = re.findall(r"\d+", match[0])
            if match["day_first"]:
                numbers[:3] = numbers[2::-1]
            return "".join(numbers).zfill(8)
    return ""
