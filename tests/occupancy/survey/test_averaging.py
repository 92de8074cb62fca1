"""Averaged coefficients and summed weights, against the values of unmarked_averages.R."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ecostudy import compare_occupancy
from ecostudy.occupancy.survey.comparison.term_averages import INCOMPARABLE
from tests.support.projects import EXAMPLES, ROOT

R_VALUES = json.loads((ROOT / "tests/reference/unmarked_averages.json").read_text())
SURVEY = pd.read_csv(EXAMPLES / "simulated_survey.csv")
SURVEY = SURVEY.assign(km=SURVEY["elev"] / 1000).assign(
    **{f"day{visit}": SURVEY[f"date{visit}"] / 100 for visit in (1, 2, 3)}
)
NUMBERS = ["estimate", "standard_error", "lower", "upper"]


@pytest.mark.parametrize("expected", R_VALUES, ids=lambda values: f"c-hat {values['c_hat']}")
def test_averages_equal_those_of_unmarked_s_fits(expected):
    formulas = "km * habitat", "day + I(day^2)"
    comparison = compare_occupancy(SURVEY, "y", *formulas, subsets=True, c_hat=expected["c_hat"])
    actual = comparison.averaged_coefficients
    coefficients = pd.DataFrame(expected["coefficients"]).drop(columns="name")
    assert_allclose(actual[coefficients.columns], coefficients, rtol=2e-3, atol=1e-4)
    assert (actual["upper"] - actual["estimate"] >= 1.959 * actual["standard_error"]).all()
    assert (actual["estimate"] - actual["lower"] >= 1.959 * actual["standard_error"]).all()
    weights = pd.DataFrame(expected["term_weights"]).set_index(["part", "term"]).sort_index()
    actual_weights = comparison.term_weights.set_index(["part", "term"]).sort_index()
    pd.testing.assert_frame_equal(actual_weights, weights, atol=1e-5)


def test_the_average_of_one_model_is_that_model():
    comparison = compare_occupancy(SURVEY, "y", "km + habitat + offset(km / 2)", "visit - 1")
    assert_allclose(
        comparison.averaged_coefficients[NUMBERS], comparison.best.coefficients[NUMBERS]
    )
    assert comparison.term_weights["term"].tolist() == ["km", "habitat", "visit"]


def test_spellings_of_one_term_are_averaged_together():
    expected, actual = (
        compare_occupancy(SURVEY, "y", ["km * habitat + I(km^2)", formula], ["day"])
        for formula in ("km * habitat + I(km^2) + I(km^3)", "habitat * km + I(km ^ 2) + I(km^3)")
    )
    assert len(actual.term_weights) == len(expected.term_weights) == 6
    assert_allclose(
        actual.averaged_coefficients[NUMBERS].sort_values("estimate"),
        expected.averaged_coefficients[NUMBERS].sort_values("estimate"),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("formulas", "comparable_terms"),
    [(["km + habitat", "km + habitat - 1"], ["km"]), (["km", "offset(km)"], ["Intercept"])],
)
def test_a_coefficient_with_two_meanings_is_not_averaged(formulas, comparable_terms):
    table = compare_occupancy(SURVEY, "y", formulas).averaged_coefficients
    table = table[table["part"] == "occupancy"]
    assert table.dropna()["term"].tolist() == comparable_terms
    assert (table["note"] == np.where(table["estimate"].isna(), INCOMPARABLE, "")).all()


def test_a_diverging_coefficient_is_not_averaged():
    survey = SURVEY.copy()
    survey.loc[survey["habitat"] == "scrub", ["y1", "y2", "y3"]] *= 0
    table = compare_occupancy(survey, "y", "km + habitat", subsets=True).averaged_coefficients
    assert table["term"][table["estimate"].isna()].tolist() == ["habitat[T.scrub]"]


def test_the_summary_and_the_json_hold_the_averages():
    comparison = compare_occupancy(SURVEY, "y", "km + habitat", "day", subsets=True)
    data = comparison.as_dict()
    for name in ("averaged_coefficients", "term_weights"):
        pd.testing.assert_frame_equal(pd.DataFrame(data[name]), getattr(comparison, name))
    assert f"{comparison.averaged_coefficients['estimate'][1]:.3f}" in comparison.summary()
    assert "Summed weight" in comparison.summary()
    assert "Summed weight" not in compare_occupancy(SURVEY).summary()
