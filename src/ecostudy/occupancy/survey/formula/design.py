"""From a formula to a design matrix, for the fitted rows and for new ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ecostudy.errors import InputError
from ecostudy.inputs.expressions import Expression, ExpressionError, ExpressionState
from ecostudy.inputs.expressions.values import BasisMatrix, Factor, Level, Logical, to_numbers
from ecostudy.inputs.table.source import format_truncated_list
from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.formula.coding import (
    TermCoding,
    Variable,
    Variables,
    code_terms,
    convert_variable,
    count_columns,
)
from ecostudy.occupancy.survey.formula.submodel_formula import SubmodelFormula
from ecostudy.occupancy.survey.formula.terms import MAX_TERMS
from ecostudy.report.formatting import format_level
from ecostudy.typing import Array

_MAX_UNCHECKED_LEVELS = 5
_MAX_OFFSET_RANGE = 50.0
_MAX_MAGNITUDE = 1e100


class TermBlock(NamedTuple):
    """The columns of one term of a formula."""

    column_indices: list[int]
    lower_order_indices: list[int]  # the columns of the terms that it contains
    indicator_columns: Array  # with an indicator for the reference level too


class DesignColumns(NamedTuple):
    """A formula's design matrix (rows, columns) and offset (rows,), for a set of rows."""

    matrix: Array
    offset: Array  # the sum of its offsets; zeros if it has none


@dataclass(frozen=True)
class _FormulaEvaluator:
    """Evaluates a formula's variables. Its first use fills the fields that have a default."""

    formula: SubmodelFormula
    origin: np.datetime64
    state: ExpressionState = field(default_factory=dict)
    levels: dict[Expression, tuple[Level, ...]] = field(default_factory=dict)
    logicals: set[Expression] = field(default_factory=set)

    def evaluate_variables(self, data: pd.DataFrame, source: str) -> Variables:
        variables: dict[Expression, Variable] = {}
        min_column_count = 0
        for expression in self.formula.expanded.variables:
            with self._report_errors(expression.text, data, source):
                value = expression.evaluate(data, self.state, self.origin)
                variable = convert_variable(value, self.levels.get(expression))
            if isinstance(value, Logical):
                self.logicals.add(expression)
            if isinstance(variable, Factor) and expression not in self.levels:
                _check_level_count(self.formula, expression.text, len(variable.levels))
                self.levels[expression] = variable.levels
            # Bases are checked as they are computed, since many wide ones could exhaust memory.
            min_column_count += count_columns(variable, uses_contrasts=True) - 1
            if isinstance(variable, BasisMatrix) and min_column_count > MAX_TERMS:
                raise self.formula.build_error(f"it makes more than {MAX_TERMS} terms, the limit")
            variables[expression] = variable
        return variables

    def evaluate_offsets(self, data: pd.DataFrame, source: str) -> Array:
        """Return the sum of the offsets in each row."""
        total = np.zeros(len(data))
        for text, argument in self.formula.offsets:
            with self._report_errors(text, data, source):
                value = argument.evaluate(data, self.state, self.origin)
                try:
                    numbers = to_numbers(value).reshape(len(data), 1)
                except ValueError:
                    raise ExpressionError(
                        "offset() takes one column of numbers, as in offset(log(effort))"
                    ) from None
            total += _check_finite(numbers, [text], data, source)[:, 0]
        return total

    @contextmanager
    def _report_errors(self, text: str, data: pd.DataFrame, source: str) -> Iterator[None]:
        try:
            yield
        except ExpressionError as error:
            if error.row_index is None:
                raise self.formula.build_error(f"in {text}, {error}") from None
            row = data.index[error.row_index]
            raise InputError(f"{source}, row {row}: in {text}, {error}") from None


@dataclass(frozen=True)
class Design:
    """A formula's design matrix, with the levels and transforms of the fitted rows."""

    formula: SubmodelFormula
    data: pd.DataFrame
    terms: list[str]  # the name of each column
    matrix: Array
    offset: Array
    origin: np.datetime64  # of any dates, which `data` holds as days
    evaluator: _FormulaEvaluator
    codings: list[TermCoding]  # of each of `formula.terms`

    @property
    def is_plain_sum(self) -> bool:
        """Whether each term is just a numeric column."""
        return not self.evaluator.levels and all(
            len(term) == 1 and term[0].column_name is not None for term in self.formula.terms
        )

    @property
    def blocks(self) -> list[TermBlock]:
        """The column block of every term except the intercept."""
        values = self.evaluator.evaluate_variables(self.data, "")
        terms = list(zip(self.formula.term_sets, self.term_columns, strict=True))
        return [
            TermBlock(
                columns,
                [index for other_term, indices in terms if other_term < term for index in indices],
                coding.compute_indicator_columns(values),
            )
            for (term, columns), coding in zip(terms, self.codings, strict=True)
            if columns
        ]

    @cached_property
    def term_columns(self) -> list[list[int]]:
        """The column indices of each of `formula.terms`."""
        counts = (len(coding.column_indices) for coding in self.codings)
        ends = accumulate(counts, initial=int(self.formula.has_intercept))
        return [list(range(start, end)) for start, end in pairwise(ends)]

    @property
    def dependent_term(self) -> str | None:
        return self.formula.dependent_term

    def is_factor(self, name: str) -> bool:
        return name in self.formula.categorical or self.data[name].dtype == "category"

    def add_intercept(self) -> Design:
        """Return the design of the same formula with an intercept."""
        formula = replace(self.formula, text=f"{self.formula.text} + 1")
        return build_design(formula, self.data, "", self.origin)

    def iterate_shifted_matrices(self) -> Iterator[Array]:
        """Yield the matrix with each numeric covariate shifted in turn, where that is defined."""
        for name, values in self.data.select_dtypes("number").items():
            if name in self.formula.categorical:
                continue
            # The shift is of the order of the values, so that its powers exceed rounding error.
            shifted_data = assign_column(self.data, name, values + 0.7 * values.abs().max())
            try:
                variables = self.evaluator.evaluate_variables(shifted_data, "")
            except InputError:  # outside a spline's range
                continue
            yield _stack_columns(self.formula, self.codings, variables, len(shifted_data))

    def compute_matrix(self, data: pd.DataFrame, source: str) -> Array:
        """Compute the design matrix for the new rows `data`, which have no missing values."""
        return self.compute_columns(data, source).matrix

    def compute_columns(self, data: pd.DataFrame, source: str) -> DesignColumns:
        """Compute the design matrix and the offset for the new rows `data`."""
        if self.dependent_term:
            raise self.formula.build_error(
                f"{self.dependent_term} depends on the other rows, so it cannot be computed for"
                " new ones; use center(x), scale(x) or mean(x), which keep their fitted values"
            )
        data = data[self.formula.variables].copy()
        for name in self.formula.variables:
            fitted = self.data[name]
            is_text = isinstance(fitted.dtype, pd.CategoricalDtype)
            if is_text or name in self.formula.categorical:
                is_unseen = ~data[name].isin(fitted.unique())
                if is_unseen.any():
                    levels = ", ".join(map(format_level, sorted(fitted.unique())))
                    raise InputError(
                        f"{source}, row {data.index[is_unseen][0]}: {name} is"
                        f" '{format_level(data[name][is_unseen].iloc[0])}', a level that the fit"
                        f" has not seen ({levels})"
                    )
            if is_text:
                data[name] = pd.Categorical(data[name], fitted.cat.categories, fitted.cat.ordered)
        variables = self.evaluator.evaluate_variables(data, source)
        matrix = _stack_columns(self.formula, self.codings, variables, len(data))
        _check_finite(matrix, self.terms, data, source)
        return DesignColumns(matrix, self.evaluator.evaluate_offsets(data, source))


def assign_column(data: pd.DataFrame, name: str, values: Any) -> pd.DataFrame:
    """Like `DataFrame.assign`, which cannot take a column named self."""
    data = data.copy(deep=False)
    data[name] = values
    return data


def _stack_columns(
    formula: SubmodelFormula, codings: list[TermCoding], variables: Variables, row_count: int
) -> Array:
    intercept = np.ones((int(formula.has_intercept), row_count))
    # Stacked as rows and transposed, so that each column is copied to contiguous memory.
    return np.vstack([intercept, *(coding.compute_columns(variables).T for coding in codings)]).T


def _check_finite(matrix: Array, names: list[str], data: pd.DataFrame, source: str) -> Array:
    if not np.abs(matrix).max() < _MAX_MAGNITUDE:
        row, column = np.argwhere(~(np.abs(matrix) < _MAX_MAGNITUDE))[0]
        raise InputError(
            f"{source}, row {data.index[row]}: {names[column]} is not a finite, usable number"
        )
    return matrix


def _check_text_column(formula: SubmodelFormula, name: str, values: pd.Series) -> None:
    """Reject a text column with too few or too many levels, or with nearly one per row."""
    level_count = len(values.cat.categories)
    max_level_count = max(_MAX_UNCHECKED_LEVELS, len(values) * 2 / 3)
    if name not in formula.categorical and level_count > max_level_count:
        raise formula.build_error(
            f"{name} is text with {level_count:,} levels in {len(values):,} rows"
            f" ({format_truncated_list(values.unique(), 3)}), nearly one for each. If it is a"
            f" measurement, write it as bare numbers; if the levels are meant, as C({name})"
        )
    _check_level_count(formula, name, level_count)


def _check_level_count(formula: SubmodelFormula, name: str, level_count: int) -> None:
    if level_count > MAX_TERMS:
        raise formula.build_error(
            f"{name} has {level_count:,} levels; the limit is {MAX_TERMS} terms"
        )
    if level_count < 2:
        raise formula.build_error(f"{name} has only one level in the rows that can be fitted")


def build_survey_design(formula: SubmodelFormula, survey: Survey) -> Design:
    """Build the design of `formula` on the survey's site or visit covariates."""
    data = survey.site_covariates if formula.submodel == SUBMODELS[0] else survey.visit_covariates
    if data.columns.tolist() != formula.variables:
        data = data[formula.variables]
    return build_design(formula, data, survey.source, survey.date_origin)


def build_design(
    formula: SubmodelFormula, data: pd.DataFrame, source: str, origin: np.datetime64
) -> Design:
    """Build the design of `formula` on `data`. `source` names the file in error messages."""
    for name, dtype in data.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            data = assign_column(data, name, data[name].cat.remove_unused_categories())
            _check_text_column(formula, name, data[name])
    evaluator = _FormulaEvaluator(formula, origin)
    variables = evaluator.evaluate_variables(data, source)
    try:
        codings = code_terms(formula.expanded, variables, evaluator.logicals)
    except ExpressionError as error:
        raise formula.build_error(str(error)) from None
    names = ["Intercept"] * formula.has_intercept
    names += [label for coding in codings for label in coding.labels]
    matrix = _stack_columns(formula, codings, variables, len(data))
    _check_finite(matrix, names, data, source)
    offset = evaluator.evaluate_offsets(data, source)
    if not formula.has_intercept and not matrix.any():
        raise formula.build_error("it has no intercept, and its terms are zero in every row")
    if formula.offsets and np.ptp(offset) > _MAX_OFFSET_RANGE:
        raise formula.build_error(
            f"its offset runs from {offset.min():g} to {offset.max():g}, which on the logit scale"
            " fixes most probabilities at 0 or 1; did you mean offset(log(…))?"
        )
    return Design(formula, data, names, matrix, offset, origin, evaluator, codings)
