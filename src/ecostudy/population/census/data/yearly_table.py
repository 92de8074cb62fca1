"""Read a census's tables, and reshape each to long format: one series, with one row per year."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ecostudy.errors import InputError
from ecostudy.inputs.formats.header import HeaderScorer
from ecostudy.inputs.formats.readers import TableLike, read_table
from ecostudy.inputs.join import join_sheets, read_joined_table
from ecostudy.inputs.parsing.sentinels import find_sentinel_value
from ecostudy.inputs.table.column import Column, stack_columns
from ecostudy.inputs.table.covariates import parse_years
from ecostudy.inputs.table.sheet import Sheet, check_code_columns
from ecostudy.inputs.table.source import ReadOptions, format_truncated_list
from ecostudy.inputs.year_range import ALL_YEARS, YearRange, drop_unreadable_rows
from ecostudy.interface import format_option
from ecostudy.population.census.data.series_columns import describe_series_columns
from ecostudy.population.census.data.variables import (
    list_expression_columns,
    list_missing_columns,
    list_possible_columns,
)
from ecostudy.typing import Array

_YEAR_HEADING = re.compile(r"(\D*)((?:1[5-9]|20)\d\d)(?:[-/–_.]\d\d(?:\d\d)?)?")
_MIN_YEAR_HEADINGS = 5  # fewer year-like headings do not make a table wide format
_MIN_CALENDAR_YEAR = 1500
_FRACTION_TOLERANCE = 0.005  # in years: a leap day shifts a decimal date by less


def _find_year_headings(names: Sequence[str], variable: str) -> dict[int, int]:
    """Map column index to year, for headings such as 1988, X1988 or N_1988.

    The headings must share a prefix, which is `variable` or a generic one, and at least half of the
    steps between them must be one year in the same direction. Otherwise the result is empty.
    """
    years_by_prefix: dict[str, dict[int, int]] = {}
    for column_index, name in enumerate(names):
        if match := _YEAR_HEADING.fullmatch(name):
            years_by_prefix.setdefault(match[1].strip("._ ").casefold(), {})[column_index] = int(
                match[2]
            )
    for prefix in (variable.casefold(), "", "x", "y", "yr", "year"):
        if len(years_by_prefix.get(prefix, {})) < _MIN_YEAR_HEADINGS:
            continue
        steps = np.diff(list(years_by_prefix[prefix].values()))
        if max((steps == 1).sum(), (steps == -1).sum()) >= max(
            _MIN_YEAR_HEADINGS - 1, len(steps) / 2
        ):
            return years_by_prefix[prefix]
    return {}


def _build_header_scorer(expected_names: Sequence[str]) -> HeaderScorer:
    """Build a function that scores a header row: 2 for year headings, 1 for an expected name."""
    names = {name.casefold() for name in expected_names}

    def score_header(cells: list[str]) -> int:
        if any(_find_year_headings(cells, name) for name in names):
            return 2
        return int(any(cell.casefold() in names for cell in cells))

    return score_header


def read_tables(
    data: TableLike,
    joined: Sequence[TableLike],
    year: str,
    year_aliases: Sequence[str],
    variables: Sequence[str],
    read_options: ReadOptions,
    span: YearRange,
) -> list[Sheet]:
    """Read the table of counts, followed by the joined tables that have their own years.

    A joined table without years is merged into the first. `variables` are the count and then the
    other required columns. `year_aliases` are the names that the column `year` may have in a joined
    table.
    """
    read_options = replace(read_options, defers_row_errors=span != ALL_YEARS)
    main = read_table(data, _build_header_scorer(variables[:1]), read_options)
    others, unused_aliases = [], {alias.casefold() for alias in year_aliases}
    for joined_data in joined:
        missing_columns = list_missing_columns(variables[1:], [main])
        other = read_joined_table(
            joined_data,
            _build_header_scorer(missing_columns or [year, *year_aliases]),
            read_options,
        )
        if alias := next(filter(None, map(other.find_column, year_aliases)), None):
            other = _rename_year_column(other, alias, year)
            unused_aliases.discard(alias.name.casefold())
        if other.find_column(year) or _find_year_headings(other.names, ""):
            others.append(other)
        else:
            _reject_unmatched_years(main, other, year)
            main = join_sheets(main, other, [year], key_option="year")
    if unused_aliases:
        raise main.build_error(
            f"{format_option('year')} names '{min(unused_aliases)}', a column of no joined file"
        )
    return [main, *others]


def _rename_year_column(sheet: Sheet, alias: Column, year: str) -> Sheet:
    """Rename the column `alias` to `year`, and drop any other column of that name."""
    others = [c for c in sheet.columns if c is not alias and c.name.casefold() != year.casefold()]
    return replace(sheet, columns=[replace(alias, name=year), *others])


def _reject_unmatched_years(main: Sheet, other: Sheet, year: str) -> None:
    """Raise `InputError` if joining `other` row by row would misalign its unnamed year column."""
    main_column = main.find_column(year)
    if main_column is None or (main_years := main_column.plain_numbers) is None:
        return
    for column in other.columns:
        values = column.plain_numbers
        if values is None or np.array_equal(values, main_years, equal_nan=True):
            continue
        shared_years = np.intersect1d(np.floor(values), np.floor(main_years))
        is_calendar = (shared_years > _MIN_CALENDAR_YEAR).all()
        if is_calendar and 2 * len(shared_years) > min(len(values), len(np.unique(main_years))):
            raise other.build_error(
                f"there is no column '{year}', but {column.name} holds years; to match rows by it,"
                f" give {format_option('year', f'{year}={column.name}')}"
            )


def filter_rows(sheets: Sequence[Sheet], conditions: Mapping[str, list[str]]) -> list[Sheet]:
    """Apply each of `conditions` to every sheet that has its column."""
    main, *others = sheets
    joined_names = {name for name in conditions if any(other.find_column(name) for other in others)}
    main_conditions = {
        name: values
        for name, values in conditions.items()
        if main.find_column(name) or name not in joined_names
    }
    return [
        main.filter_rows(main_conditions),
        *(
            other.filter_rows(
                {n: values for n, values in conditions.items() if other.find_column(n)}
            )
            for other in others
        ),
    ]


def build_yearly_sheets(
    sheets: Sequence[Sheet], year: str, variables: Sequence[str], span: YearRange
) -> list[Sheet]:
    """Reshape the sheets of one series to long format, and reject malformed rows within `span`."""
    main, *others = sheets
    tables = [_reshape_to_long(main, year, list_possible_columns(variables))]
    for other in others:
        missing_columns = list_missing_columns(variables[1:], tables)
        # An unlabelled row is taken as the first of these, which must not be an expression.
        missing_columns.sort(key=lambda name: bool(list_expression_columns(name)))
        tables.append(_reshape_to_long(other, year, missing_columns) if missing_columns else other)
    names = [name for sheet in (*sheets, *tables) for name in sheet.names]
    check_code_columns(main.source.options, names)
    tables = [drop_unreadable_rows(table, year, span) for table in tables]
    for table in tables:
        table.source.reject_malformed_rows(table.rows)
    return tables


def _reshape_to_long(sheet: Sheet, year: str, variables: Sequence[str]) -> Sheet:
    """Convert a sheet with one column per year to one row per year. A long sheet is unchanged."""
    headings = _find_year_headings(sheet.names, variables[0])
    if not headings or (sheet.find_column(year) and sheet.find_column(variables[0])):
        return sheet
    sheet.source.reject_malformed_rows(sheet.rows)
    labels = [
        column for column_index, column in enumerate(sheet.columns) if column_index not in headings
    ]
    value_columns = {}
    for name in variables:
        variable_headings = _find_year_headings(sheet.names, name) or headings
        row_indices = _find_labelled_rows(labels, name)
        if not len(row_indices) and (name == variables[0] or variable_headings != headings):
            row_indices = np.arange(len(sheet.rows))
        if len(row_indices) > 1:
            placeholder_years = np.zeros(len(row_indices), dtype=int)
            raise sheet.build_error(
                f"the years are columns, and {len(row_indices):,} rows could be {name}"
                + describe_series_columns(labels[::-1], placeholder_years, row_indices)
            )
        if len(row_indices):
            cells = stack_columns(
                name,
                [
                    sheet.columns[column_index].take_rows(row_indices)
                    for column_index in variable_headings
                ],
            )
            value_columns[name] = cells.take_rows(
                pd.Index(variable_headings.values()).get_indexer_for(headings.values())
            )
    row_numbers = value_columns[variables[0]].rows
    sheet.source.add_note(f"The years are columns, and {variables[0]} is row {row_numbers[0]}.")
    year_column = Column(year, pd.array(list(headings.values())), row_numbers, sheet.source)
    return replace(sheet, columns=[year_column, *value_columns.values()], rows=row_numbers)


def _find_labelled_rows(labels: Sequence[Column], name: str) -> Array:
    """Return the indices of the rows labelled `name`, in the first of `labels` that has any."""
    for column in labels:
        is_match = [text.casefold() == name.casefold() for text in column.levels.texts.to_pylist()]
        if any(is_match):
            return np.flatnonzero(column.levels.expand_values(is_match, False, bool))
    return np.array([], dtype=int)


@dataclass(frozen=True)
class YearlyTable:
    """A long-format sheet whose rows are looked up by year.

    Only the rows that an analysis needs are parsed, so an error in another row does not stop it.
    """

    sheet: Sheet
    year: str  # the name of the year column
    variables: Sequence[str]  # a row in which all these columns are empty needs no year

    @cached_property
    def _decimal_years(self) -> Array:
        """Each row's year, or NaN for a row without data."""
        sheet, column = self.sheet, self.sheet.get_column(self.year)
        sheet.reject_totals_rows([column])
        values = parse_years(column)
        undated_indices = np.flatnonzero(np.isnan(values))
        if not len(undated_indices):
            return values
        for value_column in filter(None, map(sheet.find_column, self.variables)):
            if (has_value := value_column.take_rows(undated_indices).levels.codes >= 0).any():
                raise column.build_error(undated_indices[has_value.argmax()], "is missing")
        return values

    @cached_property
    def fraction(self) -> float:
        """The median fractional part of the years: 0.5 for 1990.5, 1991.5 and so on."""
        fractions = np.sort(self._decimal_years[~np.isnan(self._decimal_years)] % 1)
        return round(float(fractions[(len(fractions) - 1) // 2]), 9) if len(fractions) else 0.0

    @cached_property
    def _years(self) -> Array:
        """Each row's year minus `fraction`: an integer, unless the row has another fraction."""
        if not self.fraction:
            return self._decimal_years
        shifted = self._decimal_years - self.fraction
        is_integer = np.abs(shifted - shifted.round()) <= _FRACTION_TOLERANCE
        return np.where(is_integer, shifted.round(), shifted)

    def label_years(self, integer_years: ArrayLike) -> Array:
        """Convert `integer_years` to the table's own years by adding `fraction`."""
        values = np.asarray(integer_years)
        return np.round(values + self.fraction, 9) if self.fraction else values

    def convert_span(self, span: YearRange) -> YearRange:
        """Convert `span` to integer years, so that a start of 1990 or 1990.5 includes 1990.5."""
        return (round(span[0] - self.fraction, 6), span[1])

    def get_year_texts(self, span: YearRange) -> dict[float, str]:
        """Map each year to its cell text, if cells such as 1988/89 or dates are not plain years."""
        column = self.sheet.get_column(self.year)
        indices = np.flatnonzero((self._years >= span[0]) & (self._years <= span[1]))
        labels, numbers = self.label_years(self._years[indices]), column.plain_numbers
        if numbers is not None and (np.abs(numbers[indices] - labels) < 1e-8).all():
            return {}
        return dict(zip(labels.tolist(), column.take_rows(indices).to_strings(), strict=True))

    def find_rows(self, span: YearRange) -> dict[int, int]:
        """Map each integer year within `span` to its row index.

        A year is rejected if it is not an integer, is duplicated, resembles a missing-value code,
        or has two digits in a series that crosses a century.
        """
        sheet, name = self.sheet, self.year
        row_indices = np.flatnonzero((self._years >= span[0]) & (self._years <= span[1]))
        values = self._years[row_indices]
        if (is_invalid := (values % 1 != 0) | (np.abs(values) > 1e9)).any():
            index = row_indices[is_invalid.argmax()]
            expected = "an integer"
            if self.fraction:
                expected = f"at {self.fraction:g} of its year, as the other rows are"
            raise sheet.build_error(
                f"{name} is {self._decimal_years[index]:.10g}, which is not {expected}; rows must"
                " be an integer number of years apart",
                index,
            )
        if (rollover_index := _find_century_rollover(values)) is not None:
            raise sheet.build_error(
                f"{name} goes from {values.max():.0f} to {values[rollover_index]:02.0f}, so"
                " two-digit years wrap round a century; write them in full, as 1999 and 2000",
                row_indices[rollover_index],
            )
        if (code := find_sentinel_value(values, valid_values=[99])) is not None:  # 99 may be 1999
            raise sheet.build_error(
                f"{name} is {code:.15g}, which looks like a code; give the year, or remove the row",
                row_indices[(values == code).argmax()],
            )
        rows: dict[int, int] = {}
        for year, row_index in zip(values.astype(int).tolist(), row_indices.tolist(), strict=True):
            if (first_index := rows.setdefault(year, row_index)) != row_index:
                variable_columns = [sheet.find_column(variable) for variable in self.variables]
                labels = [column for column in sheet.columns if column not in variable_columns]
                raise sheet.build_error(
                    f"year {self.label_years(year)} is given twice;"
                    f" see row {sheet.rows[first_index]}"
                    + describe_series_columns(labels, values, row_indices),
                    row_index,
                )
        return rows

    def read_values[T](
        self, name: str, required_years: range, span: YearRange, parse: Callable[[Column], T]
    ) -> T:
        """Parse the column `name` with `parse`, giving one value for each of `required_years`.

        Outside `span`, an invalid value is treated as missing and recorded in a note.
        """
        column = self.sheet.get_column(name)
        rows = self.find_rows((max(span[0], required_years[0]), min(span[1], required_years[-1])))

        def parse_rows(rows: dict[int, int]) -> T:
            return parse(
                column.take_rows(np.array([rows.get(year, -1) for year in required_years]))
            )

        values = parse_rows(rows)
        for year in required_years:
            if not span[0] <= year <= span[1] and year in self._years:
                try:
                    extended_rows = rows | self.find_rows((year, year))
                    values, rows = parse_rows(extended_rows), extended_rows
                except InputError as error:
                    label = self.label_years(year)
                    column.source.add_note(f"{name} in {label} is taken as missing. ({error})")
        return values

    def build_error(self, message: str, year: int) -> InputError:
        """Build an `InputError` that names the row of `year`."""
        return self.sheet.build_error(message, self.find_rows((year, year))[year])

    def note_unmatched_years(self, required_years: range) -> None:
        """Record a note that lists the `required_years` for which the table has no row."""
        if missing_years := self.label_years(np.setdiff1d(required_years, self._years)).tolist():
            source = self.sheet.source
            source.add_note(
                f"{source.name} has no row for {self.year} {format_truncated_list(missing_years)}."
            )


def find_table(tables: Sequence[YearlyTable], name: str) -> YearlyTable:
    """Return the table that has the column `name`, which must be in exactly one."""
    matching_tables = [table for table in tables if table.sheet.find_column(name)]
    main = tables[0].sheet
    if not matching_tables:
        hint = main.format_column_hint(
            name, [column_name for table in tables for column_name in table.sheet.names]
        )
        raise main.build_error(f"there is no column '{name}'; {hint}")
    if len(matching_tables) > 1 and matching_tables[0].year.casefold() != name.casefold():
        source_names = " and ".join(table.sheet.source.name for table in matching_tables)
        raise main.build_error(f"'{name}' is a column of both {source_names}; rename one")
    return matching_tables[0]


def _find_century_rollover(values: Array) -> int | None:
    """Return the index of the first year of a new century among two-digit years, or None."""
    if len(values) < 3 or values.min() < 0 or values.max() > 99:
        return None
    rollover_step = 100 - values.max() + values.min()  # from the largest year to the smallest
    max_step = np.diff(np.sort(values)).max()
    steps = np.diff(values)
    has_single_drop = (steps < 0).sum() == 1 and steps.min() == rollover_step - 100
    if rollover_step <= 10 and (max_step > max(rollover_step, 10) or has_single_drop):
        return int(values.argmin())
    return None
