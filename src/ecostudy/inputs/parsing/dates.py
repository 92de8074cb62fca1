"""Parse dates, times of day and winters such as 1988/89, and convert dates to day counts."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

import numpy as np

from ecostudy.typing import Array

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DAY_AND_MONTH = rf"{_DAY}[-/. ]*{MONTH}|{MONTH}[-/. ]*{_DAY}"
_YEAR = r"(?:\d{4}|\d\d)"
_CALENDAR_DATE = (
    rf"\d{{4}}[-/.](?:\d\d?|{MONTH})[-/.]\d\d?"
    rf"|\d\d?[-/.]\d\d?[-/.]{_YEAR}"
    rf"|{_DAY}[-/. ]*{MONTH}[-/., ]*{_YEAR}"
    rf"|{MONTH}[-/. ]*{_DAY}[-/., ]+{_YEAR}"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME_ZONE = r"(?: ?(?:z|utc|gmt|[+-]\d\d:?\d\d))?"

TIME_OF_DAY = r"(\d\d?)[:h](\d\d)(?::(\d\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?"
DATE = rf"{_WEEKDAY}({_CALENDAR_DATE})(?:(?:t|,? +)({TIME_OF_DAY}){_TIME_ZONE})?"
DATE_HEADING = "date|datum|fecha"
DATE_WITHOUT_YEAR = _DAY_AND_MONTH
HOUR_ONLY = r"(\d\d?) ?([ap]\.?m\.?)"
WINTER = rf"({_YEAR}) ?[-/–_] ?({_YEAR}|\d)"


def parse_hours(text: str) -> float | None:
    """Parse a time as hours since midnight (6:30 pm is 18.5), or return None if it is invalid."""
    match = re.fullmatch(TIME_OF_DAY, re.sub(rf"^{HOUR_ONLY}$", r"\1:00\2", text.casefold()))
    if not match:
        return None
    hour, minute, second = int(match[1]), int(match[2]), float(match[3] or 0)
    if hour > (12 if match[4] else 24) or minute > 59 or second >= 61:
        return None
    if match[4]:
        hour = hour % 12 + (12 if match[4] == "p" else 0)
    return hour + minute / 60 + second / 3600


def parse_date(text: str, order: str) -> datetime | None:
    """Parse a date with an optional time, or return None if it is invalid.

    `order` is "dmy", "mdy" or "ymd", and applies only where `text` does not determine the order.
    """
    match = re.fullmatch(DATE, text.casefold())
    if not match:
        return None
    fields = re.findall(rf"\d+|{'|'.join(_MONTHS)}", match[1])
    if len(fields[0]) == 4:
        order = "ymd"
    elif fields[0] in _MONTHS:
        order = "mdy"
    elif fields[1] in _MONTHS:
        order = "dmy"
    elif order == "ymd" and len(fields[2]) == 4:
        return None
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    time = parse_hours(match[2]) if match[2] else 0.0
    if time is None:
        return None
    try:
        full_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
        month_number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
        return datetime(full_year, month_number, int(day)) + timedelta(hours=time)
    except ValueError, OverflowError:
        return None


def parse_winter(text: str) -> int | None:
    """Return the first year of a winter such as 1988/89, or None if `text` is not one."""
    match = re.fullmatch(WINTER, text)
    if match and (int(match[1]) + 1 - int(match[2])) % 10 ** len(match[2]) == 0:
        return int(match[1])
    return None


def parse_compact_dates(values: Array) -> Array | None:
    """Convert YYYYMMDD numbers to dates, with NaT for invalid ones.

    Returns None unless most of `values` are dates from 1800 to 2100.
    """
    in_range_count = np.count_nonzero((values >= 1800_01_01) & (values <= 2100_12_31))
    is_present = ~np.isnan(values)
    if 2 * in_range_count <= np.count_nonzero(is_present):
        return None
    unique_values, codes = np.unique(values[is_present], return_inverse=True)
    texts = (
        f"{value // 10_000:.0f}-{value // 100 % 100:.0f}-{value % 100:g}" for value in unique_values
    )
    unique_dates = [parse_date(text, "ymd") for text in texts]
    if 2 * unique_dates.count(None) >= len(unique_dates):
        return None
    dates = np.full(len(values), "NaT", dtype="datetime64[us]")
    dates[is_present] = np.array(unique_dates, dtype=dates.dtype)[codes]
    return dates


def convert_serial_dates(values: Array) -> Array | None:
    """Convert spreadsheet serial dates, or return None unless all are from 1968 to 2064."""
    if not ((values >= 25_000) & (values <= 60_000))[~np.isnan(values)].all():
        return None
    return np.datetime64("1899-12-30", "us") + np.floor(values).astype("timedelta64[D]")


def compute_origin(columns: Iterable[Array]) -> np.datetime64:
    """Return the 31 December before the earliest date in `columns`.

    Within the first year, days since this origin equal the day of the year.
    """
    column_minima = (np.nanmin(dates) for dates in columns if not np.isnat(dates).all())
    earliest_date = min(column_minima, default=np.datetime64("1970"))
    return earliest_date.astype("datetime64[Y]") - np.timedelta64(1, "D")


def compute_days_since(origin: np.datetime64, dates: Array) -> Array:
    return (dates - origin) / np.timedelta64(1, "D")


def compute_day_of_year(origin: np.datetime64, days: Array) -> Array:
    """Convert `days` since `origin` to the day of the year, where 1 January is 1."""
    dates = origin + np.floor(days).astype("timedelta64[D]")
    return (dates - dates.astype("datetime64[Y]")) / np.timedelta64(1, "D") + 1


def describe_origin(name: str, origin: np.datetime64) -> str:
    """Return the note that tells the user how the date column `name` is converted to days."""
    first_day = origin + np.timedelta64(1, "D")
    return f"{name} is a date, counted in days from {origin}, so that {first_day} is 1."
