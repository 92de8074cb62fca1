"""Offsets, model tables and averages against the values of unmarked_comparisons.R."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ecostudy import compare_occupancy, fit_occupancy
from tests.support.projects import EXAMPLES, ROOT, SHARED, needs_shared

UNMARKED = json.loads((ROOT / "tests/reference/unmarked_comparisons.json").read_text())
OBSERVED = {"willow_tit": "y", "crossbill": "det", "weta": "D", "salamander": "y"}
SURVEYS = ["example", *(pytest.param(name, marks=needs_shared) for name in OBSERVED)]
COLUMNS = ["probability", "standard_error", "lower", "upper"]


def get_survey_arguments(name):
    if name == "example":
        return EXAMPLES / "simulated_survey.csv", "y"
    return SHARED / f"surveys/{name}.csv", OBSERVED[name]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["direct", "em"])
@pytest.mark.parametrize("name", SURVEYS)
def test_offsets_visit_factors_and_no_intercept_match_unmarked(name, method):
    new_rows = pd.DataFrame(UNMARKED[name]["new"])
    for reference in UNMARKED[name]["single"]:
        fit = fit_occupancy(
            *get_survey_arguments(name),
            reference["occupancy"],
            reference["detection"],
            method=method,
        )
        assert fit.status == "converged"
        assert fit.log_likelihood == pytest.approx(reference["log_likelihood"], abs=1e-5)
        assert_allclose(fit.coefficients["estimate"], reference["estimates"], atol=1e-4)
        assert_allclose(fit.covariance, reference["covariance"], atol=1e-4, rtol=1e-4)
        occupied = fit.as_dict()["occupied_sites"]["estimate"]
        assert occupied == pytest.approx(reference["occupied_sites"], abs=1e-3)
        for submodel, expected in reference["predicted"].items():
            assert_allclose(fit.predict(new_rows, submodel)[COLUMNS], expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", SURVEYS)
def test_model_tables_and_averaged_predictions_match_unmarked(name):
    reference = UNMARKED[name]
    formulas = reference["occupancy"], reference["detection"]
    comparison = compare_occupancy(*get_survey_arguments(name), *formulas, criterion="AIC")
    expected = pd.DataFrame(reference["models"]).sort_values("AIC")
    pd.testing.assert_frame_equal(
        comparison.models[expected.columns],
        expected.set_axis(comparison.models.index),
        atol=1e-5,
        rtol=0,
    )
    for submodel, values in reference["averaged"].items():
        actual = comparison.predict(pd.DataFrame(reference["new"]), submodel)[COLUMNS]
        values = np.array(values)
        assert_allclose(actual.iloc[:, :2], values[:, :2], atol=1e-5)
        # unmarked averages the models' limits, which leaves out how far the models disagree.
        assert (actual["upper"] - actual["lower"] > values[:, 3] - values[:, 2] - 0.01).all()

    k, site_count = expected["K"], len(comparison.survey.site_ids)
    aicc = (expected["AIC"] + 2 * k * (k + 1) / (site_count - k - 1)).sort_values()
    weight = np.exp((aicc.min() - aicc) / 2)
    table = compare_occupancy(*get_survey_arguments(name), *formulas).models
    assert_allclose(table[["AICc", "weight"]].T, [aicc, weight / weight.sum()], atol=1e-5)
