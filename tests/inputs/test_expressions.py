"""R expressions over named columns. Expected values are those that R prints."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ecostudy.inputs.expressions import ExpressionError, parse_expression

NA = np.nan
COLUMNS = {
    "a": np.array([-2.0, 0.0, 3.0, NA]),
    "b": np.array([1.0, 2.0, 4.0, -1.0]),
    "burnt": pd.Categorical(["False", "True", None, "True"]),
    "wet": np.array([True, False, True, False]),
    "habitat": pd.Categorical(["wood", "bog", "wood", None]),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-b^2", [-1, -4, -16, -1]),
        ("2^-b^2", [0.5, 2**-4, 2**-16, 0.5]),
        ("-b %% 3", [2, 1, 2, 1]),
        ("2 * b %/% 3", [0, 0, 2, -2]),
        ("!a > 0 & wet", [1, 0, 0, 0]),
        ("a > 0 | b < 0", [0, 0, 1, 1]),
        ("a > 0 & b < 0", [0, 0, 0, NA]),
        ("(a >= 0) + (b > 0)", [1, 2, 2, NA]),
        ("burnt + wet", [1, 1, NA, 1]),
        ("burnt == 'TRUE'", [0, 1, NA, 1]),
        ("ifelse(burnt, b, 0)", [0, 2, NA, -1]),
        ("ifelse(a > 0, log(a), 0)", [0, 0, np.log(3), NA]),
        ("log(b) > 0", [0, 1, 1, NA]),
        ("pmax(a, b, 1.5)", [1.5, 2, 4, NA]),
        ("pmin(a, b, na.rm = T)", [-2, 0, 3, -1]),
        ("habitat != 'bog'", [1, 0, 1, NA]),
        ("habitat %in% c('bog', 'fen')", [0, 1, 0, 0]),
        ("a %in% -2:0", [1, 1, 0, 0]),
        ("a - mean(a)", [NA] * 4),
        ("a - max(a, b, na.rm = TRUE)", [-6, -4, -1, NA]),
        ("round(0.15 + 0 * b, 1) + round(b / 2)", [0.1, 1.1, 2.1, 0.1]),
        ("floor(log(1000 * abs(b), 10))", [3] * 4),
    ],
)
def test_values_match_r(text, expected):
    assert_allclose(parse_expression(text).evaluate_numbers(COLUMNS), expected)


def test_variables_are_listed_in_order_of_use():
    expression = parse_expression("log(`snow depth`, base = 2) * pi + wet.m / doy(melt) + wet.m")
    assert expression.variables == ["snow depth", "wet.m", "melt"]
    assert expression.date_variables == {"melt"}
    assert parse_expression("C(habitat, contr.sum())").variables == ["habitat"]
    assert parse_expression("pi * T", pi_is_a_column=True).variables == ["pi", "T"]
    assert parse_expression("log(x+1)") == parse_expression("log( x + 1 )")


def test_state_keeps_fitted_summaries_for_new_rows():
    expression, state = parse_expression("scale(b) + median(b)"), {}
    fitted = expression.evaluate_numbers(COLUMNS, state)
    assert_allclose(fitted, (COLUMNS["b"] - 1.5) / np.sqrt(13 / 3) + 1.5)
    assert_allclose(expression.evaluate_numbers({"b": COLUMNS["b"][2:3]}, state), fitted[2:3])


def test_day_of_year_restarts_each_year():
    days = {"melt": np.array([1.0, 366.0, NA])}
    actual = parse_expression("doy(melt)").evaluate_numbers(
        days, origin=np.datetime64("2020-12-31")
    )
    assert_allclose(actual, [1, 1, NA])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "ends where a name or a number is expected"),
        ("log(a", r"ends where '\)' is expected"),
        ("snow depth", "'depth' at character 6; .* backticks"),
        ("a<-1", "assignment"),
        ("wet && burnt", "write &"),
        ("0 < a < 1", "cannot be chained"),
        ("sqr(a)", r"did you mean sqrt\(\)"),
        ("__import__('os')", "there is no function"),
        ("np.load('file')", "there is no function"),
        ("mean(a, b)", r"do not match mean\(x, na.rm=\)"),
        ("np.maximum(a, b, b)", "takes 2 argument"),
        ("habitat + 1", "'bog', 'wood'.* is used as a number"),
        ("as.numeric(factor(wet))", "is used as a number"),
        ("a == c(0, 3)", "write x %in%"),
        ("a > '0'", "is used as a number"),
        ("a:b", "multiply with"),
        ("a %in% 1:1e9", "at most 1,000 values"),
        ("ifelse(TRUE, a, b)", "must vary by row"),
        ("C(b, contr.treatment(4))", "name the reference level"),
        ("poly(b, 2)", "several columns"),
        ("poly(b, 1e9)", "integer from 1 to 25"),
        ("mean(b)", "is a constant"),
        ("depth", "no column 'depth'"),
        pytest.param("(" * 51 + "a" + ")" * 51, "nested more than 50", id="parentheses"),
        pytest.param("-" * 5000 + "a", "nested more than 50", id="signs"),
        pytest.param("a+" * 5000 + "a", "10,001 characters", id="length"),
    ],
)
def test_invalid_expression_is_rejected(text, expected):
    with pytest.raises(ExpressionError, match=expected):
        parse_expression(text).evaluate_numbers(COLUMNS)


def test_expressions_at_the_limits_are_evaluated():
    for text, expected in [("abs(" * 50 + "b" + ")" * 50, 1), ("b+" * 4999 + "b", 5000)]:
        assert parse_expression(text).evaluate_numbers(COLUMNS)[0] == expected
