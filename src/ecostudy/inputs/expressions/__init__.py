"""Parse an R expression and evaluate it over named columns. No user text is run as Python.

    expression = parse_expression("log(snow + 1)")
    expression.variables                                    # ["snow"]
    state: ExpressionState = {}
    fitted = expression.evaluate_numbers({"snow": snow}, state)
    future = expression.evaluate_numbers({"snow": future_snow}, state)

The first evaluation stores in `state` what calls such as `mean(x)` and `scale(x)` compute from the
rows, and later evaluations reuse it. Every error is an `ExpressionError`.
"""

from ecostudy.inputs.expressions.expression import (
    ColumnMapping,
    Expression,
    ExpressionState,
    parse_expression,
)
from ecostudy.inputs.expressions.nodes import ExpressionError

__all__ = ["ColumnMapping", "Expression", "ExpressionError", "ExpressionState", "parse_expression"]
