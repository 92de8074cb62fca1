"""Infer a column's type, and parse it as numbers, dates, times, years or categories."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ecostudy.inputs.parsing import cells, dates
from ecostudy.inputs.parsing.sentinels import (
    MISSING_LEVEL_CODE,
    SENTINEL_DATES,
    find_sentinel_date,
)
from ecostudy.inputs.parsing.spelling import (
    compute_spelling_key,
    merge_compatible_forms,
    normalise_text,
)
from ecostudy.inputs.table.column import Column
from ecostudy.inputs.table.source import DATE_ORDERS
from ecostudy.interface import format_option
from ecostudy.typing import Array

type ParsedValues = Array | pd.Categorical  # floats, dates or categories
# Up to this many levels such as 1/4 and 1/2 are categories. More are dates without a year.
_MAX_FRACTION_LEVELS = 5
_DATE_DTYPE = "datetime64[us]"


def parse_covariate_column(column: Column, is_categorical: bool = False) -> ParsedValues:
    """Parse `column` as numbers or dates if most cells are such, and otherwise as categories.

    The majority rule makes a typo in a numeric column an error that names its row. With
    `is_categorical`, the result is numbers only if every cell is numeric, and is never dates.
    """
    if isinstance(column.cells, pd.Categorical) or column.cells.dtype.kind == "b":
        return parse_categories(column)
    if is_categorical:
        if column.plain_numbers is None:
            is_number = cells.match_pattern(column.levels.texts, cells.ANY_NUMBER)
            if not is_number.all():
                return parse_categories(column)
        numbers = column.mask_missing_codes(column.parse_numbers())
        if (numbers <= -99).any():
            _reject_sentinel_levels(_mask_coded_levels(column))
        return numbers
    if (values := _parse_temporal(column)) is not None:
        return values
    return parse_quantity(column) if _is_numeric(column) else parse_categories(column)


def parse_quantity(
    column: Column, reference_values: Array | None = None, allow_compact_dates: bool = True
) -> Array:
    """Parse `column` as floats or dates.

    `reference_values` are valid values of the same variable, used in detecting missing-value codes.
    `allow_compact_dates` determines whether 20210522 is a date or a number.
    """
    if (values := _parse_temporal(column)) is not None:
        return values
    values = column.to_numbers(reference_values=reference_values)
    compact_dates = _parse_compact_dates(column, values) if allow_compact_dates else None
    return values if compact_dates is None else compact_dates


def _parse_compact_dates(column: Column, values: Array) -> Array | None:
    """Convert `values` to dates if most are YYYYMMDD numbers, and otherwise return None."""
    compact_dates = dates.parse_compact_dates(values)
    if compact_dates is None:
        return None
    if (is_invalid := np.isnat(compact_dates) & ~np.isnan(values)).any():
        raise column.build_error(
            int(is_invalid.argmax()),
            f"is {values[is_invalid.argmax()]:.15g}, which is not a date as the others are;"
            f" if it marks a missing date, give it to {format_option('missing')}",
        )
    return _mask_sentinel_dates(column, compact_dates)


def parse_years(column: Column) -> Array:
    """Parse `column` as years: numbers unchanged, a winter's first year, or a date's year."""
    days = None
    if column.plain_numbers is not None:
        days = _parse_compact_dates(column, column.parse_numbers())
        if days is None:
            return column.parse_numbers()
    elif column.cells.dtype.kind == "M" or _is_majority_match(column, dates.DATE):
        days = _parse_dates(column)
    if days is not None:
        column.source.add_note(f"{column.name} is a date, of which the year is used.")
        return pd.DatetimeIndex(days).year.to_numpy(dtype=float)
    if not cells.match_pattern(column.levels.texts, dates.WINTER).any():
        return column.parse_numbers()
    column.source.add_note(f"In {column.name}, a winter such as 1988/89 counts as 1988.")
    return _parse_levels(
        column,
        lambda text: int(text) if text.isdecimal() else dates.parse_winter(text),
        "which is neither a year nor a winter such as 1988/89",
    )


def parse_categories(column: Column) -> pd.Categorical:
    """Parse `column` as a factor, with its declared order of levels or else R's default order."""
    column = _mask_coded_levels(column)
    texts = merge_compatible_forms(list(map(normalise_text, column.levels.texts.to_pylist())))
    if isinstance(column.cells, pd.Categorical):
        declared_levels = (
            normalise_text(cells.as_text(category).strip()) for category in column.cells.categories
        )
        ranks = {text: rank for rank, text in enumerate(declared_levels)}
        levels = sorted(dict.fromkeys(texts), key=lambda text: ranks.get(text, len(ranks)))
    else:
        _reject_sentinel_levels(column)
        texts = [text.title() if text.casefold() in ("true", "false") else text for text in texts]
        levels = cells.sort_levels(dict.fromkeys(texts))
    codes = column.levels.expand_values(pd.Index(levels).get_indexer(texts), -1, np.int32)
    _reject_similar_levels(column, levels, codes)
    return pd.Categorical.from_codes(codes, levels, validate=False)


def reject_similar_ids(column: Column) -> None:
    """Reject IDs that differ only in case or punctuation, which would split a site in two."""
    codes, texts = column.levels
    is_plain = pc.and_(pc.ascii_is_alnum(texts), pc.equal(pc.ascii_upper(texts), texts))
    if column.cells.dtype.kind in "iuf" or pc.all(is_plain, min_count=0).as_py():
        return
    keys = pc.replace_substring_regex(pc.utf8_lower(texts), r"[\p{P}\p{Z}]+", "")
    if len(pc.unique(keys)) < len(keys):
        _reject_similar_levels(column, texts.to_pylist(), codes)


def _reject_similar_levels(column: Column, levels: list[str], codes: Array) -> None:
    """Reject two levels that differ only in case or punctuation, at the rarer one's first row."""
    valid_values = column.select_codes(column.source.options.valid_values)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    spellings: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable"):
        level = levels[code]
        common_spelling = spellings.setdefault(compute_spelling_key(level), level)
        if common_spelling != level and not {level.casefold(), common_spelling.casefold()} & {
            *valid_values
        }:
            has_same_letters = level.casefold() == common_spelling.casefold()
            raise column.build_error(
                int((codes == code).argmax()),
                f"is {level!r} here and {common_spelling!r} elsewhere, which differ only in"
                f" {'letter case' if has_same_letters else 'punctuation or spacing'}; spell a level"
                f" one way, or if they are meant to differ, give {format_option('real', level)}",
            )


def _reject_sentinel_levels(column: Column) -> None:
    """Reject a level such as -99 that the user has declared neither missing nor valid."""
    column.reject_undeclared_levels(
        cells.match_pattern(column.levels.texts, MISSING_LEVEL_CODE),
        f"which looks like a missing-value code; give it to {format_option('missing')} if the value"
        f" is missing, or else to {format_option('real')}",
    )


def _is_majority_match(column: Column, pattern: str) -> bool:
    """Whether over half of the sampled cells match the regex `pattern`."""
    return 2 * cells.match_pattern(column.text_sample, pattern).sum() > len(column.text_sample)


def _is_numeric(column: Column) -> bool:
    if column.plain_numbers is not None or not len(column.levels.texts):
        return True
    return _is_majority_match(column, cells.ANY_NUMBER)


def _parse_levels(column: Column, parse: Callable[[str], float | None], cause: str) -> Array:
    """Apply `parse` to each level and return one float per row. None is rejected with `cause`."""
    values = np.array([parse(text) for text in column.levels.texts.to_pylist()], dtype=float)
    column.reject_levels(np.isnan(values), cause)
    return column.levels.expand_values(values, np.nan, float)


def _mask_coded_levels(column: Column) -> Column:
    """Set declared numeric codes, such as −99, to missing in a non-numeric column."""
    codes = cells.parse_numeric_codes(column.select_codes(column.source.options.missing_codes))
    if not codes:
        return column
    texts = column.levels.texts
    is_coded = cells.match_pattern(texts, cells.NUMBER["."])
    is_coded[is_coded] = np.isin(cells.parse_floats(texts.filter(is_coded), "."), codes)
    is_missing = column.levels.expand_values(is_coded, False, bool)
    return column.take_rows(np.where(is_missing, -1, np.arange(len(is_missing))))


def _parse_temporal(column: Column) -> Array | None:
    """Parse dates as datetime64, and times or winters as floats. Return None for other types."""
    if column.cells.dtype.kind == "M":
        return _parse_dates(column)
    if column.cells.dtype.kind == "m":
        column.source.add_note(f"{column.name} is a time, in hours.")
        return np.asarray(column.cells, dtype="timedelta64[us]") / np.timedelta64(1, "h")
    if _is_numeric(column):
        return None
    column = _mask_coded_levels(column)
    if _is_majority_match(column, dates.DATE):
        return _parse_dates(column)
    yearless_pattern = dates.DATE_WITHOUT_YEAR
    if len(column.levels.texts) > _MAX_FRACTION_LEVELS:
        yearless_pattern += r"|[0-3]?\d/[0-3]?\d|[0-3]?\d\.[01]?\d\."
    if _is_majority_match(column, yearless_pattern):
        column.reject_levels(
            cells.match_pattern(column.levels.texts, yearless_pattern),
            "a date without a year; write it in full, as 2021-05-22, or if these are levels, write"
            f" C({column.name}) in the formula",
        )
    if _is_majority_match(column, f"{dates.TIME_OF_DAY}|{dates.HOUR_ONLY}"):
        column.source.add_note(f"{column.name} is a time, in hours: 6:30 is 6.5.")
        return _parse_levels(column, dates.parse_hours, "which is not a time of day")
    if _is_majority_match(column, dates.WINTER):
        # Classes such as 10-11 and months such as 2021-05 look much the same.
        start_years = map(dates.parse_winter, column.text_sample.to_pylist())
        if all(year is not None and year > 1000 for year in start_years):
            return parse_years(column)
    return None


def _parse_dates(column: Column) -> Array:
    """Parse `column` as datetime64 in local time, discarding any time zone."""
    if column.cells.dtype.kind == "M":
        values = pd.DatetimeIndex(column.cells).tz_localize(None).to_numpy(dtype=_DATE_DTYPE)
        return _mask_sentinel_dates(column, values)
    try:
        level_dates = pc.cast(column.levels.texts, pa.timestamp("us"))
    except pa.ArrowInvalid:
        level_dates = _parse_formatted_dates(column)
    return _mask_sentinel_dates(
        column, column.levels.expand_values(level_dates, "NaT", _DATE_DTYPE)
    )


def _mask_sentinel_dates(column: Column, values: Array) -> Array:
    """Replace dates declared as missing with NaT, and reject an undeclared sentinel date.

    Codes are compared as dates, so 1900-01-01 matches that date in any format.
    """
    options = column.source.options
    codes = [dates.parse_date(code, "ymd") for code in column.select_codes(options.missing_codes)]
    values = np.where(
        np.isin(values, np.array(codes, _DATE_DTYPE)), np.datetime64("NaT", "us"), values
    )
    if (day := find_sentinel_date(values, column.select_codes(options.valid_values))) is not None:
        raise column.build_sentinel_error(int((values == day).argmax()), str(day))
    return values


def find_dates(column: Column) -> Array | None:
    """Parse dates leniently, for a column that the model may not use. Return None for other types.

    Invalid dates and sentinels become NaT. An ambiguous order of day and month is resolved in
    favour of the fewest distinct months.
    """
    if column.cells.dtype.kind == "M":
        values = pd.DatetimeIndex(column.cells).tz_localize(None).to_numpy(dtype=_DATE_DTYPE)
    elif column.plain_numbers is not None:
        values = dates.parse_compact_dates(column.plain_numbers)
        if values is None and re.search(dates.DATE_HEADING, column.name, re.IGNORECASE):
            values = dates.convert_serial_dates(column.plain_numbers)
    elif _is_majority_match(column, dates.DATE):
        try:
            level_dates = np.asarray(pc.cast(column.levels.texts, pa.timestamp("us")))
        except pa.ArrowInvalid:
            level_dates = min(
                _parse_date_candidates(column)[1],
                key=lambda days: (np.isnat(days).sum(), len(np.unique(days.astype("M8[M]")))),
            )
        values = column.levels.expand_values(level_dates, "NaT", _DATE_DTYPE)
    else:
        return None
    if values is None:
        return None
    codes = [
        dates.parse_date(code, "ymd")
        for code in column.select_codes(column.source.options.missing_codes)
    ]
    is_sentinel = np.isin(values, np.concatenate([SENTINEL_DATES, np.array(codes, _DATE_DTYPE)]))
    return np.where(is_sentinel, np.datetime64("NaT", "us"), values)


def _parse_date_candidates(column: Column) -> tuple[list[str], list[Array]]:
    """Return the possible date orders and, for each, the date of every level (NaT if invalid)."""
    if column.source.options.date_order:
        orders = [column.source.options.date_order]
    elif _is_majority_match(column, r"\d\d-\d\d-\d\d(?: .*)?"):
        orders = list(DATE_ORDERS)
    else:
        orders = ["dmy", "mdy"]
    texts = column.levels.texts.to_pylist()
    return orders, [
        np.array([dates.parse_date(text, order) for text in texts], _DATE_DTYPE) for order in orders
    ]


def _parse_formatted_dates(column: Column) -> Array:
    """Return the date of each level, in the one order of day and month that is valid for all."""
    orders, candidates = _parse_date_candidates(column)
    best_candidate = min(candidates, key=lambda candidate: np.isnat(candidate).sum())
    column.reject_levels(
        np.isnat(best_candidate),
        "which is not a date, or has its day and month swapped; if it marks a missing date,"
        f" give it to {format_option('missing')}",
    )
    for candidate in candidates:
        if not np.isnat(candidate).any():
            column.reject_levels(
                candidate != best_candidate,
                "and no date in the column determines the order of day and month; give"
                f" {' or '.join(format_option('date_order', order) for order in orders)}",
            )
    return best_candidate
