"""Code the terms of a formula as columns, by the rules of R's `model.matrix()`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ecostudy.inputs.expressions import Expression, ExpressionError
from ecostudy.inputs.expressions.factors import compute_contrast_matrix
from ecostudy.inputs.expressions.values import (
    BasisMatrix,
    Factor,
    Level,
    Logical,
    Value,
    to_factor,
    to_numbers,
)
from ecostudy.occupancy.survey.formula.terms import MAX_TERMS, ExpandedFormula, Term
from ecostudy.typing import Array

# The value of one expression of a formula, in each row.
type Variable = Array | Factor | BasisMatrix
type Variables = Mapping[Expression, Variable]

_ALIAS_TOLERANCE = 1e-9  # on the squared sine of the angle between a column and earlier ones


class VariableCoding(NamedTuple):
    """The columns that one variable contributes to one term."""

    expression: Expression
    labels: list[str]
    matrix: Array | None  # (levels, columns) for a factor


@dataclass(frozen=True)
class TermCoding:
    variables: list[VariableCoding]
    column_indices: Sequence[int]  # into the products of the variables' columns

    @property
    def labels(self) -> list[str]:
        """As in R, the first variable's columns vary fastest."""
        combinations = product(*(variable.labels for variable in reversed(self.variables)))
        labels = [":".join(reversed(combination)) for combination in combinations]
        return [labels[index] for index in self.column_indices]

    def compute_columns(self, values: Variables) -> Array:
        blocks = [_expand_variable(values[item.expression], item.matrix) for item in self.variables]
        return _multiply_columns(blocks)[:, self.column_indices]

    def compute_indicator_columns(self, values: Variables) -> Array:
        """The term's columns with an indicator for every level, so that none is the reference."""
        return _multiply_columns(
            [
                _expand_variable(
                    values[item.expression],
                    None if item.matrix is None else np.eye(len(item.matrix)),
                )
                for item in self.variables
            ]
        )


def convert_variable(value: Value, levels: tuple[Level, ...] | None) -> Variable:
    """Make a logical a factor, as R does. `levels` are a factor's fitted ones, for new rows."""
    if isinstance(value, BasisMatrix):
        return value
    variable = to_factor(value) if isinstance(value, Factor | Logical) else to_numbers(value)
    if not (variable.codes if isinstance(variable, Factor) else variable).ndim:
        raise ExpressionError("it is a constant, not a value for each row")
    if not isinstance(variable, Factor):
        return variable
    if levels is not None:
        return variable.recode_levels(levels)
    has_fixed_levels = isinstance(value, Logical) or variable.kind == "factor"
    return variable if has_fixed_levels else variable.drop_unused_levels()


def count_columns(variable: Variable, uses_contrasts: bool) -> int:
    if isinstance(variable, Factor):
        return len(variable.levels) - uses_contrasts
    return len(variable.labels) if isinstance(variable, BasisMatrix) else 1


def code_terms(
    formula: ExpandedFormula, values: Variables, logicals: set[Expression]
) -> list[TermCoding]:
    """Choose the columns of each term. `logicals` are the variables that are conditions."""
    order = sorted(range(len(formula.terms)), key=lambda index: len(formula.terms[index]))
    contrasted = _choose_contrasts(formula, [formula.terms[index] for index in order], values)
    counts = [
        prod(count_columns(values[item], item in contrasted[term]) for item in term)
        for term in formula.terms
    ]
    if (total := formula.has_intercept + sum(counts)) > MAX_TERMS:
        raise ExpressionError(f"it makes {total:,} terms, and the limit is {MAX_TERMS}")
    codings = [
        [
            _code_variable(item, values[item], item in contrasted[term], item in logicals)
            for item in term
        ]
        for term in formula.terms
    ]
    is_unaliased = _find_unaliased_columns(
        [codings[i] for i in order], values, formula.has_intercept
    )
    masks = dict(zip(order, is_unaliased, strict=True))
    return [
        TermCoding(coding, np.flatnonzero(masks[index]).tolist())
        for index, coding in enumerate(codings)
    ]


def _choose_contrasts(
    formula: ExpandedFormula, sorted_terms: list[Term], values: Variables
) -> dict[Term, set[Expression]]:
    """For each term, the factors that are coded by contrasts, not by an indicator for each level.

    Those are the ones without which the term is empty or is contained in an earlier term. Without
    an intercept, the first factor of the first term that has one gets indicators all the same.
    """
    factors = [item for item in formula.variables if isinstance(values[item], Factor)]
    factor_set = set(factors)
    contrasted: dict[Term, set[Expression]] = {}
    earlier: list[set[Expression]] = [set()]
    for term in sorted_terms:
        members = set(term)
        margins = {item: members - {item} for item in members & factor_set}
        contrasted[term] = {item for item in margins if any(map(margins[item].issubset, earlier))}
        earlier.append(members)
    if not formula.has_intercept:
        for term, factor in product(sorted_terms, factors):
            if factor in term:
                contrasted[term].discard(factor)
                break
    return contrasted


def _code_variable(
    expression: Expression, variable: Variable, uses_contrasts: bool, is_condition: bool
) -> VariableCoding:
    matrix, suffixes = None, [""]
    if isinstance(variable, BasisMatrix):
        suffixes = [f"[{label}]" for label in variable.labels]
    elif isinstance(variable, Factor) and not uses_contrasts:
        matrix = np.eye(len(variable.levels))
        suffixes = [f"[{level}]" for level in variable.levels]
    elif isinstance(variable, Factor):
        matrix, level_suffixes = compute_contrast_matrix(variable)
        suffixes = [""] if is_condition else level_suffixes
    name = expression.column_name or expression.text
    return VariableCoding(expression, [name + suffix for suffix in suffixes], matrix)


def _expand_variable(variable: Variable, coding_matrix: Array | None) -> Array:
    if isinstance(variable, Factor):
        assert coding_matrix is not None
        missing_row = np.full(coding_matrix.shape[1], np.nan)
        return np.vstack([coding_matrix, missing_row])[variable.codes]
    return variable.matrix if isinstance(variable, BasisMatrix) else variable[:, None]


def _multiply_columns(blocks: list[Array]) -> Array:
    """Row-wise Kronecker product, in which the first block's columns vary fastest."""
    with np.errstate(all="ignore"):
        return reduce(
            lambda left, right: (right[:, :, None] * left[:, None]).reshape(len(left), -1), blocks
        )


def _find_unaliased_columns(
    terms: list[list[VariableCoding]], values: Variables, has_intercept: bool
) -> list[Array]:
    """For each term, a mask of the columns that are not combinations of earlier ones in all data.

    R's coding of `g:h` has such a column, for which `glm()` reports NA. Each column is a tensor
    product of one vector per variable, so their Gram matrix is the elementwise product of the
    variables' Gram matrices, and needs no rows.
    """
    shapes = [[len(item.labels) for item in term] for term in terms]
    ends = np.cumsum([has_intercept, *map(prod, shapes)], dtype=int)
    is_unaliased = np.ones(ends[-1], dtype=bool)
    if any(_spans_intercept(item, values[item.expression]) for term in terms for item in term):
        vectors: dict[Expression, Array] = {}
        for term, shape, start, end in zip(terms, shapes, ends[:-1], ends[1:], strict=True):
            indices = np.unravel_index(np.arange(end - start), shape, order="F")
            for item, column_indices in zip(term, indices, strict=True):
                constant, columns = _represent_columns(item, values[item.expression])
                if item.expression not in vectors:
                    vectors[item.expression] = np.tile(constant, (ends[-1], 1))
                vectors[item.expression][start:end] = columns.T[column_indices]
        gram = np.ones((ends[-1], ends[-1]))
        for rows in vectors.values():
            unit_rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
            gram *= unit_rows @ unit_rows.T
        for index in range(len(gram)):  # Cholesky elimination that skips zero pivots
            is_unaliased[index] = gram[index, index] > _ALIAS_TOLERANCE
            if is_unaliased[index]:
                gram -= np.outer(gram[index], gram[index] / gram[index, index])
    return np.split(is_unaliased, ends)[1:-1]


def _spans_intercept(coding: VariableCoding, variable: Variable) -> bool:
    if coding.matrix is not None:
        return len(coding.matrix) == len(coding.labels)
    return isinstance(variable, BasisMatrix) and variable.spans_intercept


def _represent_columns(coding: VariableCoding, variable: Variable) -> tuple[Array, Array]:
    """Vectors with the same linear dependencies as a constant and as the variable's columns."""
    count = len(coding.labels)
    if coding.matrix is not None:
        return np.ones(len(coding.matrix)), coding.matrix
    if _spans_intercept(coding, variable):
        return np.ones(count), np.eye(count)
    identity = np.eye(count + 1)
    return identity[0], identity[:, 1:]
