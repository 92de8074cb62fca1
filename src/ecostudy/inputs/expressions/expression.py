"""`Expression`: a checked syntax tree, the columns that it uses, and its evaluation."""

import inspect
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from ecostudy.inputs.expressions.functions import FACTOR_FUNCTIONS, FUNCTIONS, METHODS
from ecostudy.inputs.expressions.nodes import (
    Boolean,
    Call,
    Chain,
    ExpressionError,
    Name,
    Node,
    Number,
    String,
    Unary,
)
from ecostudy.inputs.expressions.operators import apply_binary, apply_unary
from ecostudy.inputs.expressions.parser import parse_tree
from ecostudy.inputs.expressions.values import (
    Factor,
    FunctionContext,
    Logical,
    Value,
    convert_column,
    to_numbers,
)
from ecostudy.typing import Array

type ColumnMapping = Mapping[str, Array | pd.Categorical] | pd.DataFrame
type ExpressionState = dict[Call, dict[str, Any]]

_ALTERNATIVES = {
    "s": "smooth terms are not supported; bs(x, df=4) gives a spline of fixed size",
    "ns": "write ns() as cr(x, df=4, constraints='center')",
    "as.Date": "leave out as.Date(); a column of dates is read as days",
    "yday": "write the day of the year as doy(date)",
    "is.na": "is.na() is not supported, since a row that lacks a covariate is left out",
    "offset": "add each offset as a term of its own: x + offset(log(effort))",
}


def parse_expression(text: str, pi_is_a_column: bool = False) -> Expression:
    """Parse `text`, and check its function names and their parameters."""
    return Expression(parse_tree(text, pi_is_a_column))


@dataclass(frozen=True)
class Expression:
    """An R expression over named columns. Two that differ only in whitespace are equal."""

    tree: Node

    def __post_init__(self) -> None:
        for call in self._calls:
            _check_call(call)

    @cached_property
    def _calls(self) -> list[Call]:
        return [node for node in self.tree.walk() if isinstance(node, Call)]

    @property
    def text(self) -> str:
        """The expression as typed."""
        return self.tree.text

    @property
    def column_name(self) -> str | None:
        """The column's name if the expression is just a column, and otherwise None."""
        return self.tree.name if isinstance(self.tree, Name) else None

    @cached_property
    def variables(self) -> list[str]:
        """The names of the columns used, in order of first use."""
        return list(dict.fromkeys(node.name for node in self.tree.walk() if isinstance(node, Name)))

    @property
    def factor_variables(self) -> set[str]:
        """The columns that are passed directly to factor() or a function like it."""
        return self._find_first_arguments(FACTOR_FUNCTIONS)

    @property
    def date_variables(self) -> set[str]:
        """The columns that must hold dates."""
        return self._find_first_arguments(["doy"])

    @property
    def depends_on_other_rows(self) -> bool:
        """Whether a row's value depends on the rows evaluated with it, despite `state`."""
        return any(call.function in METHODS for call in self._calls)

    def _find_first_arguments(self, functions: Collection[str]) -> set[str]:
        calls = (call for call in self._calls if call.function in functions)
        arguments = (dict(call.keywords).get("x", call.children[0]) for call in calls)
        return {argument.name for argument in arguments if isinstance(argument, Name)}

    def evaluate(
        self,
        columns: ColumnMapping,
        state: ExpressionState | None = None,
        origin: np.datetime64 | None = None,
    ) -> Value:
        """Evaluate over `columns`, which hold numbers, booleans or categories of equal length.

        `state` is filled by the first evaluation and reused by later ones. Dates are given as days
        since `origin`, which only doy() needs.
        """
        evaluator = _TreeEvaluator(columns, {} if state is None else state, origin)
        # An invalid operation gives NaN, as in R, and the caller reports its row.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return evaluator.evaluate_node(self.tree)

    def evaluate_numbers(
        self,
        columns: ColumnMapping,
        state: ExpressionState | None = None,
        origin: np.datetime64 | None = None,
    ) -> Array:
        """As `evaluate`, for one float per row: 1 for TRUE, 0 for FALSE and NaN for NA."""
        numbers = to_numbers(self.evaluate(columns, state, origin))
        if not numbers.ndim:
            raise ExpressionError(f"{self.text} is a constant, not a value for each row")
        return numbers


@cache
def _get_signature(function: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[function])


def _convert_keywords(call: Call) -> dict[str, Node]:
    """Map R keyword names to Python parameter names, such as na.rm to na_rm."""
    return {keyword.replace(".", "_"): value for keyword, value in call.keywords}


def _check_call(call: Call) -> None:
    """Reject an unknown function, or arguments that do not match its signature."""
    name = call.function
    if name not in FUNCTIONS:
        close_matches = get_close_matches(name, FUNCTIONS, n=1, cutoff=0.75)
        hint = (
            f"did you mean {close_matches[0]}()?"
            if close_matches
            else "docs/formulas.md lists them"
        )
        raise ExpressionError(_ALTERNATIVES.get(name, f"there is no function {name}(); {hint}"))
    signature = _get_signature(name)
    try:
        signature.bind(None, *call.arguments, **_convert_keywords(call))
    except TypeError:
        parameters = [
            "..."
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            else parameter.name.replace("na_rm", "na.rm").replace("Boundary_", "Boundary.")
            + ("=" if parameter.kind is parameter.KEYWORD_ONLY else "")
            for parameter in list(signature.parameters.values())[1:]
        ]
        raise ExpressionError(
            f"the arguments of {call.text} do not match {name}({', '.join(parameters)})"
        ) from None


@dataclass(frozen=True)
class _TreeEvaluator:
    """Evaluates a syntax tree recursively over `columns`."""

    columns: ColumnMapping
    state: ExpressionState
    origin: np.datetime64 | None

    def evaluate_node(self, node: Node) -> Value:
        match node:
            case Number():
                return np.array(node.value)
            case Boolean():
                return Logical(np.array(node.value, dtype=float))
            case String():
                return Factor(np.array(0), (node.value,))
            case Name():
                if node.name not in self.columns:
                    raise ExpressionError(f"there is no column {node.name!r}")
                return convert_column(self.columns[node.name])
            case Unary():
                return apply_unary(node.operator, self.evaluate_node(node.operand))
            case Chain():
                value = self.evaluate_node(node.first)
                for operator, operand in node.steps:
                    value = apply_binary(operator, value, self.evaluate_node(operand))
                return value
        assert isinstance(node, Call)
        arguments = [self.evaluate_node(argument) for argument in node.arguments]
        keywords = {
            key: self.evaluate_node(value) for key, value in _convert_keywords(node).items()
        }
        context = FunctionContext(self.state.setdefault(node, {}), self.origin)
        return FUNCTIONS[node.function](context, *arguments, **keywords)
