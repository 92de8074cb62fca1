"""Drop the unreadable rows of a yearly table that lie outside the selected range of years."""

import re

import numpy as np
import pandas as pd

from ecostudy.inputs.parsing import cells, dates
from ecostudy.inputs.table.covariates import parse_years
from ecostudy.inputs.table.sheet import Sheet
from ecostudy.inputs.table.source import format_truncated_list

YearRange = tuple[float, float]  # the first and the last year
ALL_YEARS = (-np.inf, np.inf)


def drop_unreadable_rows(sheet: Sheet, year_column: str, year_range: YearRange) -> Sheet:
    """Drop rows with no readable year that are outside `year_range`, and list them in a note.

    Such a row's year is bounded by its nearest readable neighbours, so nothing is dropped unless
    the readable years are monotonic.
    """
    column = sheet.find_column(year_column)
    if column is None or year_range == ALL_YEARS:
        return sheet
    is_readable = np.array([_is_year_like(cells.as_text(cell).strip()) for cell in column.cells])
    if is_readable.all() or is_readable.sum() < 2:
        return sheet
    row_years = pd.Series(np.nan, index=range(len(is_readable)))
    row_years[is_readable] = np.floor(parse_years(column.take_rows(np.flatnonzero(is_readable))))
    if row_years.dropna().is_monotonic_increasing:
        lower_bounds, upper_bounds = row_years.ffill(), row_years.bfill()
    elif row_years.dropna().is_monotonic_decreasing:
        lower_bounds, upper_bounds = row_years.bfill(), row_years.ffill()
    else:
        return sheet
    is_outside = (
        ~is_readable
        & ((upper_bounds <= year_range[0]) | (lower_bounds >= year_range[1])).to_numpy()
    )
    if is_outside.any():
        sheet.source.add_note(
            f"Rows of {sheet.source.name} that cannot be read, but lie outside the chosen years:"
            f" {format_truncated_list(sheet.rows[is_outside])}."
        )
    return sheet.take_rows(np.flatnonzero(~is_outside))


def _is_year_like(text: str) -> bool:
    """Whether `text` is a number, a date or a winter such as 1988/89."""
    is_date = re.fullmatch(dates.DATE, text.casefold()) is not None
    return is_date or cells.is_number(text) or dates.parse_winter(text) is not None
