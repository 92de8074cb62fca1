"""Detect undeclared missing-value codes (sentinels, such as −9999) and rows of totals."""

from collections.abc import Sequence

import numpy as np

from ecostudy.typing import Array

TOTAL_LABEL = r"(?:grand |sub-? ?)?(?:totals?|totaal|totale|totaux|gesamt|summe) ?:?"
# This matches both a subtotal, "Total north", and a site name, "Total Bay".
CONTAINS_TOTAL_LABEL = rf"(?:.* )?{TOTAL_LABEL}(?: .*)?"
MISSING_LEVEL_CODE = r"-9{2,}(?:\.0+)?"
# Values that databases and spreadsheets store for a missing date.
SENTINEL_DATES = np.array(
    ["0001-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01", "9999-12-31"], "M8[D]"
)
_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_COMMON_CODES = [*_NINES, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 888, 8888, 998, 9998, 32767]
_SENTINEL_VALUES = np.sort(
    [*_COMMON_CODES, *(-code for code in _COMMON_CODES), -9, -32768, 65535, -(2.0**31)]
)
_NODATA_THRESHOLD = 1e30  # GIS rasters encode NoData as the largest float32, about 3.4e38
_MIN_REFERENCE_COUNT = 4  # non-sentinel values needed for the outlier test


def _is_sentinel(values: Array) -> Array:
    # A binary search has less overhead than np.isin.
    nearest = _SENTINEL_VALUES.take(_SENTINEL_VALUES.searchsorted(values), mode="clip")
    return (values == nearest) | (np.abs(values) > _NODATA_THRESHOLD)


def find_sentinel_value(values: Array, valid_values: Sequence[float] | Array) -> float | None:
    """Return a common missing-value code that is an outlier in `values`, or None.

    Codes in `valid_values` are treated as data.
    """
    extremes = (np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan))
    if not _is_sentinel(np.array(extremes)).any():
        return None
    is_sentinel = _is_sentinel(values) & ~np.isin(values, valid_values)
    reference_values = values[~is_sentinel & ~np.isnan(values)]
    if len(reference_values) < _MIN_REFERENCE_COUNT:
        return None
    return next(
        (code for code in np.unique(values[is_sentinel]) if _is_outlier(code, reference_values)),
        None,
    )


def _is_outlier(code: float, reference_values: Array) -> bool:
    """Whether `code` has an implausible sign or is far outside the range of `reference_values`."""
    minimum, maximum = reference_values.min(), reference_values.max()
    distance = max(minimum - code, code - maximum)
    if code < 0 <= minimum or (code <= -99 and code < 5 * minimum):
        return True
    if distance <= (maximum - minimum) * (1 if abs(code) > 100 else 2):
        return False
    if 0 < maximum < code < 1000:
        # In a skewed column the largest value is often some multiple of the next.
        return code / maximum > min(maximum / np.median(reference_values[reference_values > 0]), 10)
    return True


def find_sentinel_date(dates: Array, valid_values: Sequence[str]) -> np.datetime64 | None:
    """Return a sentinel date that is an outlier in `dates`, or None.

    Its distance from the other dates must exceed both ten years and their range. ISO dates in
    `valid_values` are treated as data.
    """
    sentinels = [
        day for day in SENTINEL_DATES if str(day) not in valid_values and (dates == day).any()
    ]
    if not sentinels:
        return None
    reference_dates = dates[~np.isin(dates, sentinels) & ~np.isnat(dates)]
    if len(reference_dates) < _MIN_REFERENCE_COUNT:
        return None
    threshold = max(reference_dates.max() - reference_dates.min(), np.timedelta64(3650, "D"))
    return next(
        (
            day
            for day in sentinels
            if max(reference_dates.min() - day, day - reference_dates.max()) > threshold
        ),
        None,
    )


def find_totals_row(counts: Array) -> int | None:
    """Return the index of the last or first row if it is the sum of the others, or else None.

    `counts` has shape (rows, columns). To exclude coincidences, the row must have a value above 1,
    and the other rows must have at least `columns + 2` positive cells.
    """
    for row_index in (len(counts) - 1, 0):
        row_values = np.nan_to_num(counts[row_index])
        is_sum = row_values.max() > 1 and (2 * row_values == np.nansum(counts, axis=0)).all()
        if is_sum and (counts > 0).sum() - (row_values > 0).sum() >= 2 + len(row_values):
            return row_index
    return None
