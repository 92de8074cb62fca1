"""Read a census's covariates as numbers, and continue those that are trends in the year."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecostudy.errors import InputError
from ecostudy.inputs.expressions import Expression, ExpressionError
from ecostudy.inputs.parsing import cells, dates
from ecostudy.inputs.table.column import Column
from ecostudy.inputs.table.covariates import ParsedValues, parse_covariate_column, parse_quantity
from ecostudy.inputs.table.source import format_truncated_list
from ecostudy.inputs.year_range import YearRange
from ecostudy.interface import format_option
from ecostudy.population.census.data.transform import Transform, Variable
from ecostudy.population.census.data.trend import continue_trend
from ecostudy.population.census.data.variables import parse_covariate
from ecostudy.population.census.data.yearly_table import YearlyTable, find_table
from ecostudy.typing import Array


class CovariateValues(NamedTuple):
    """The values of all covariates. Arrays are (years, covariates), with NaN where missing."""

    observed: Array
    continued: Array  # `observed`, with trends continued
    levels: dict[str, list[str]]  # categorical covariate → its levels coded 0 and 1
    transforms: dict[str, Transform]  # for each covariate that is an expression


@dataclass(frozen=True)
class CovariateReader:
    """Reads covariates, which are columns or expressions, from the tables of one series."""

    tables: Sequence[YearlyTable]  # the first has the counts
    count_column: str
    years: range  # the covariate year of each transition, in the census and then the forecast
    transition_count: int  # in the census, including the excluded transitions
    span: YearRange  # the range of years whose counts are used

    def read_covariates(self, names: Sequence[str]) -> CovariateValues:
        """Read or evaluate each covariate in `names`, for every year in `years`."""
        observed, continued = np.empty((2, len(self.years), len(names)))
        levels, transforms = {}, {}
        for index, name in enumerate(names):
            if expression := self._find_expression(name):
                transforms[name] = self._read_transform(name, expression)
                variable = self._evaluate_transform(name, transforms[name])
            else:
                variable = self._read_column(name)
            observed[:, index], continued[:, index] = variable.observed, variable.continued
            if variable.levels is not None:
                levels[name] = variable.levels
        return CovariateValues(observed, continued, levels, transforms)

    def _find_expression(self, name: str) -> Expression | None:
        """Parse `name` as an expression, or return None. A column of that name takes precedence."""
        if any(table.sheet.find_column(name) for table in self.tables):
            return None
        try:
            expression = parse_covariate(name)
        except ExpressionError as error:
            raise self._build_name_error(name, f"as an expression, {error}") from None
        if expression is None and re.search(r"[\w)] ?[*/^+<>]|[=!]=", name):
            raise self._build_name_error(name, f"to compute it, write I({name})")
        return expression

    def _build_name_error(self, name: str, detail: str) -> InputError:
        sheet = self.tables[0].sheet
        hint = sheet.format_column_hint(
            name, [other for table in self.tables for other in table.sheet.names]
        )
        return sheet.build_error(f"there is no column '{name}' ({hint}); {detail}")

    def _build_variable(self, values: ParsedValues) -> Variable:
        """Convert `values` to level codes if categorical, and otherwise continue any trend."""
        if isinstance(values, pd.Categorical):
            codes = np.where(values.codes < 0, np.nan, values.codes)
            return Variable(codes, codes, levels=values.categories.tolist())
        return Variable(values, continue_trend(values, self.transition_count + 1))

    def _read_column(self, name: str) -> Variable:
        """Read the column `name`. Dates are converted to days since an origin."""
        table = find_table(self.tables, name)
        values = table.read_values(name, self.years, self.span, _parse_two_level_covariate)
        if values.dtype.kind != "M":
            return self._build_variable(values)
        origin = dates.compute_origin([values])
        note = f"{dates.describe_origin(name, origin)} doy({name}) is its day of the year."
        table.sheet.get_column(name).source.add_note(note)
        return self._build_variable(dates.compute_days_since(origin, values))

    def _read_transform(self, name: str, expression: Expression) -> Transform:
        """Validate the `expression` of the covariate `name`, and read the columns that it uses."""
        sheet = self.tables[0].sheet
        if not expression.variables:
            raise sheet.build_error(f"the covariate {name} uses no column")
        if expression.depends_on_other_rows:
            raise sheet.build_error(
                f"in the covariate {name}, write a method such as x.mean() as mean(x)"
            )
        columns = []
        for column_name in expression.variables:
            if sheet.find_column(column_name) is sheet.get_column(self.count_column):
                raise sheet.build_error(
                    f"the covariate {name} uses the counts, which a forecast must feed back; omit"
                    " it, since the candidates have N and lnN, and"
                    f" {format_option('nonlinear', True)} adds curves"
                )
            table = find_table(self.tables, column_name)
            columns.append(table.read_values(column_name, self.years, self.span, _parse_variable))
            if column_name in expression.date_variables and columns[-1].dtype.kind != "M":
                raise table.sheet.build_error(
                    f"doy() takes a column of dates, which {column_name} is not"
                )
        date_columns = [values for values in columns if values.dtype.kind == "M"]
        origin = dates.compute_origin(date_columns) if date_columns else None
        variables = []
        for column_name, values in zip(expression.variables, columns, strict=True):
            if origin is not None and values.dtype.kind == "M":
                # An annual date is nearly linear in the year, but expressions use what varies
                # about that line, such as its day of the year. So it is resampled.
                days = dates.compute_days_since(origin, values)
                variables.append(Variable(days, days))
                if column_name not in expression.date_variables:
                    sheet.source.add_note(dates.describe_origin(column_name, origin))
            else:
                variables.append(self._build_variable(values))
        return Transform(expression, variables, origin)

    def _evaluate_transform(self, name: str, transform: Transform) -> Variable:
        """Evaluate the covariate `name` in every year, and reject or mask non-finite values.

        Trends are continued in the input columns, so that I(year^2) and I(year > 2005) are exact.
        """
        inputs = transform.continued
        try:
            transform.evaluate_rows(transform.observed[:, : self.transition_count])
            values = transform.evaluate_rows(inputs)
        except ExpressionError as error:
            raise self._build_value_error(name, transform, error.row_index, f": {error}") from None
        is_observed = ~np.isnan(transform.observed).any(axis=0)
        is_invalid = ~np.isfinite(values) & ~np.isnan(inputs).any(axis=0)
        for index in np.flatnonzero(is_invalid).tolist():
            value_error = self._build_value_error(name, transform, index, " is not a finite number")
            if is_observed[index] and not self.span[0] <= self.years[index] <= self.span[1]:
                self.tables[0].sheet.source.add_note(f"{name} is taken as missing. ({value_error})")
            elif is_observed[index] or index >= self.transition_count:
                raise value_error
        values[is_invalid] = np.nan
        continued = continue_trend(values, self.transition_count + 1)
        return Variable(np.where(is_observed, values, np.nan), continued)

    def _build_value_error(
        self, name: str, transform: Transform, index: int | None, detail: str
    ) -> InputError:
        """Build the error for the covariate `name` in the year at `index`, or in no one year."""
        table = find_table(self.tables, transform.expression.variables[0])
        if index is None:
            return table.sheet.build_error(f"the covariate {name}{detail}")
        year = self.years[index]
        pairs = zip(transform.expression.variables, transform.variables, strict=True)
        inputs = " and ".join(
            f"{column} is {variable.format_value(index)}" for column, variable in pairs
        )
        message = f"in {table.label_years(year)}, where {inputs}, the covariate {name}{detail}"
        if np.isnan(transform.observed[:, index]).any():
            return table.sheet.build_error(
                f"{message}. That continues a trend; give future values, or lower"
                f" {format_option('horizon')}"
            )
        return table.build_error(message, year)


def _parse_variable(column: Column) -> ParsedValues:
    """Parse a column that an expression uses. All-numeric categories are read as numbers."""
    values = parse_covariate_column(column)
    if isinstance(values, pd.Categorical) and all(map(cells.is_number, values.categories)):
        return parse_quantity(column)
    return values


def _parse_two_level_covariate(column: Column) -> ParsedValues:
    """Parse a covariate column as numbers, dates, or a factor with at most two levels."""
    values = parse_covariate_column(column)
    if not isinstance(values, pd.Categorical):
        return values
    if any(map(cells.is_number, values.categories)):
        return parse_quantity(column)
    if len(values.categories) > 2:
        rarest_code = int(np.bincount(values.codes[values.codes >= 0]).argmin())
        raise column.build_error(
            int((values.codes == rarest_code).argmax()),
            f"is {values.categories[rarest_code]!r}, one of {len(values.categories):,} levels"
            f" ({format_truncated_list(values.categories, 5)}), but a census covariate must be"
            " numeric or have two levels; correct it, or give a covariate for each level but one,"
            f" such as I({column.name} == {values.categories[-1]!r})",
        )
    return values
