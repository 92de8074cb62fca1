"""A covariate that is an expression: its input columns, and its evaluation in any year."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ecostudy.inputs.expressions import Expression, ExpressionError, ExpressionState
from ecostudy.typing import Array


@dataclass(frozen=True)
class Variable:
    """One column's values as (years,) arrays, with NaN for a missing value."""

    observed: Array
    continued: Array  # `observed`, with any trend in the year continued
    levels: list[str] | None = None  # of a categorical column, whose values index them

    def format_value(self, index: int) -> str:
        """Format the value at `index` for an error message, as a number or as a level."""
        value = self.continued[index]
        return f"{value:.10g}" if self.levels is None else repr(self.levels[int(value)])


@dataclass(frozen=True)
class Transform:
    """An expression with its input columns.

    The first evaluation stores statistics such as those of scale(x) in `state`, and all later
    evaluations reuse them.
    """

    expression: Expression
    variables: Sequence[Variable]  # in the order of `expression.variables`
    origin: np.datetime64 | None  # dates are expressed as days since this date
    state: ExpressionState = field(default_factory=dict)

    @property
    def observed(self) -> Array:
        """(variables, years): the values in the file."""
        return np.array([variable.observed for variable in self.variables])

    @property
    def continued(self) -> Array:
        """(variables, years): `observed`, with trends continued."""
        return np.array([variable.continued for variable in self.variables])

    def evaluate_rows(self, values: Array) -> Array:
        """Evaluate the expression on (variables, rows) `values`. An incomplete row gives NaN."""
        result = np.full(values.shape[1], np.nan)
        complete_indices = np.flatnonzero(~np.isnan(values).any(axis=0))
        if not len(complete_indices):
            return result
        columns = {
            name: row
            if variable.levels is None
            else pd.Categorical.from_codes(row.astype(int), variable.levels)
            for name, variable, row in zip(
                self.expression.variables, self.variables, values[:, complete_indices], strict=True
            )
        }
        try:
            result[complete_indices] = self.expression.evaluate_numbers(
                columns, self.state, self.origin
            )
        except ExpressionError as error:
            if error.row_index is not None:
                error.row_index = int(complete_indices[error.row_index])
            raise
        return result

    def resample_partly_known(
        self, year_indices: Array, donor_indices: Array, resampled: Array
    ) -> None:
        """Overwrite `resampled` in years with some variables known, resampling only the others.

        `year_indices` is (years,), and `donor_indices` and `resampled` are (years, paths). Where
        the mixed values are outside the expression's domain, the donor year's value is retained.
        """
        values = self.continued
        is_missing = np.isnan(values[:, year_indices])
        for step in np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0)):
            mixed = np.where(
                is_missing[:, step, None],
                values[:, donor_indices[step]],
                values[:, year_indices[step], None],
            )
            result = self.evaluate_rows(mixed)
            np.copyto(resampled[step], result, where=np.isfinite(result))
