"""Find the columns that identify the series of a table in which years repeat."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecostudy.inputs.table.column import Column
from ecostudy.inputs.table.source import format_truncated_list
from ecostudy.interface import format_option, select_wording
from ecostudy.typing import Array

_MAX_SEARCHED_COLUMNS = 200
_MAX_PAIRED_COLUMNS = 8
_MAX_REMAINING_DUPLICATES = 0.1  # as a proportion of the duplicate years


class _Grouping(NamedTuple):
    """A partition of the rows into series by the values of `columns`."""

    columns: tuple[Column, ...]
    codes: Array  # each row's series index

    @property
    def series_count(self) -> int:
        return int(self.codes.max()) + 1


def describe_series_columns(columns: Sequence[Column], years: Array, indices: Array) -> str:
    """Build the remedy for an error message about duplicate `years` in the rows at `indices`."""
    grouping = _find_grouping(columns, years, indices)
    if grouping is None:
        return (
            ". If the file holds several series, choose one with"
            f" {format_option('where', 'COLUMN=VALUE')}"
        )
    names = [column.name for column in grouping.columns]
    selected = [column.take_rows(indices) for column in grouping.columns]
    values = "; ".join(
        format_truncated_list(column.levels.texts.to_pylist(), 5) for column in selected
    )
    conditions = [f"{name}=VALUE" for name in names]
    selection = select_wording(
        command_line=" ".join(format_option("where", condition) for condition in conditions),
        python=format_option("where", *conditions),
    )
    split = select_wording(
        command_line=" ".join(format_option("by", name) for name in names),
        python=f"select_models({format_option('by', *names)})",
    )
    message = (
        f". {' and '.join(names)} {'tells' if len(names) == 1 else 'tell'} the series apart"
        f" ({values}); choose one with {selection}, or analyse each with {split}"
    )
    if (is_duplicate := _find_duplicates(years, grouping.codes)).any():
        row = selected[0].rows[is_duplicate.argmax()]
        message += f". Row {row} is also a duplicate within its own series"
    return message


def _find_duplicates(years: Array, codes: Array) -> Array:
    """Return a mask of the rows that repeat an earlier row's year and series code."""
    return pd.DataFrame({"year": years, "series": codes}).duplicated().to_numpy()


def _find_grouping(columns: Sequence[Column], years: Array, indices: Array) -> _Grouping | None:
    """Find the column or pair with the fewest series that resolves nearly all duplicate years."""
    year_count = len(np.unique(years))
    max_duplicates = _MAX_REMAINING_DUPLICATES * (len(years) - year_count)
    max_series = len(years) if year_count == 1 else max(len(years) // 2, 2)
    singles = [
        _Grouping((column,), pd.factorize(column.cells.take(indices).astype(str), False, False)[0])
        for column in columns[:_MAX_SEARCHED_COLUMNS]
        if column.name
    ]
    singles = sorted(
        (grouping for grouping in singles if grouping.series_count > 1),
        key=lambda grouping: grouping.series_count,
    )
    pairs = [
        _Grouping(a.columns + b.columns, pd.factorize(a.codes * b.series_count + b.codes)[0])
        for a, b in combinations(singles[:_MAX_PAIRED_COLUMNS], 2)
    ]
    for grouping in sorted(singles + pairs, key=lambda grouping: grouping.series_count):
        if grouping.series_count > max_series:
            break
        if _find_duplicates(years, grouping.codes).sum() <= max_duplicates:
            return grouping
    return None
