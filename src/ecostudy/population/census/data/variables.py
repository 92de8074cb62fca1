"""Parse a census covariate, which is a column name or an R expression such as log(snow)."""

import re
from collections.abc import Sequence
from contextlib import suppress

from ecostudy.inputs.expressions import Expression, ExpressionError, parse_expression
from ecostudy.inputs.expressions.nodes import Call
from ecostudy.inputs.table.sheet import Sheet

# A date column needs no backticks here, whatever its name.
_DAY_OF_YEAR = re.compile(r"doy\(((?:[^`()]|\([^`()]*\))+)\)")


def parse_covariate(text: str) -> Expression | None:
    """Parse `text` if it is a function call, or return None. Arithmetic needs I(), as in R."""
    if "(" not in text:
        return None
    if match := _DAY_OF_YEAR.fullmatch(text):
        text = f"doy(`{match[1]}`)"
    expression = parse_expression(text)
    return expression if isinstance(expression.tree, Call) else None


def list_expression_columns(text: str) -> list[str]:
    """List the columns that `text` uses. The list is empty unless `text` is a valid expression."""
    with suppress(ExpressionError):
        if expression := parse_covariate(text):
            return expression.variables
    return []


def list_possible_columns(variables: Sequence[str]) -> list[str]:
    """List `variables`, each of which may name a column, and the columns of their expressions."""
    expression_columns = [name for text in variables for name in list_expression_columns(text)]
    return list(dict.fromkeys([*variables, *expression_columns]))


def list_missing_columns(variables: Sequence[str], sheets: Sequence[Sheet]) -> list[str]:
    """List the possible columns of those `variables` that `sheets` cannot supply."""

    def is_present(name: str) -> bool:
        return any(sheet.find_column(name) for sheet in sheets)

    missing = [
        text
        for text in variables
        if not is_present(text)
        and not all(map(is_present, list_expression_columns(text) or [text]))
    ]
    return [name for name in list_possible_columns(missing) if not is_present(name)]


def split_outside_parentheses(text: str, separator: str) -> list[str]:
    """Split `text` at each `separator` outside parentheses, and strip the parts."""
    parts: list[str] = []
    for part in text.split(separator):
        if parts and parts[-1].count("(") > parts[-1].count(")"):
            parts[-1] += separator + part
        else:
            parts.append(part)
    return [part.strip() for part in parts]
