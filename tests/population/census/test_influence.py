"""The leave-one-year-out influence diagnostic."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from ecostudy import select_model, select_models
from tests.support.projects import EXAMPLES, ROOT

LM_REFITS = json.loads((ROOT / "tests/reference/census_influence_values.json").read_text())


def simulate_census(crash=0.0, seed=3):
    """Simulate exponential growth, with growth lowered by `crash` between 2016 and 2017."""
    growth = np.random.default_rng(seed).normal(0.06, 0.06, 29)
    growth[26] -= crash
    return pd.DataFrame({"year": range(1990, 2020), "N": 300 * np.exp(np.r_[0, growth.cumsum()])})


@pytest.mark.parametrize("formula", LM_REFITS)
def test_refits_equal_those_of_lm(formula):
    selection = select_model(
        EXAMPLES / "simulated_herds.csv",
        covariates="snow",
        where="herd=north",
        harvest="cull",
        delay=int("[t-1]" in formula),
        candidates=[formula],
    )
    refits = selection.influence.table.groupby("year")
    assert len(refits) >= 37
    for year, rows in refits:
        actual = rows[["estimate_without", "standard_error_without"]]
        assert_allclose(actual, LM_REFITS[formula][str(year)], rtol=1e-7)
    assert selection.influence.years == []
    assert "depends on" not in selection.summary()


@pytest.mark.parametrize("seed", range(4))
def test_refits_equal_analyses_with_that_count_missing(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"year": range(24), "N": rng.lognormal(5, 0.3, 24)})
    frame["snow"] = rng.normal(size=24)
    frame.loc[rng.choice(24, 2), "N"] = np.nan
    options = {"covariates": "snow", "delay": seed % 3, "candidates": ["lnN + snow"]}
    selection = select_model(frame, **options)
    for year, rows in list(selection.influence.table.groupby("year"))[::4]:
        reduced = select_model(frame.assign(N=frame["N"].mask(frame["year"] == year)), **options)
        expected = reduced.model(selection.chosen_model.candidate.name).fit.coefficients
        assert_allclose(rows["estimate_without"], expected.interval.estimate)
        assert_allclose(rows["standard_error_without"], expected.standard_error)


@pytest.mark.slow
def test_a_crash_year_is_named_in_every_output(tmp_path):
    frame = simulate_census(crash=1.0)
    selection = select_model(frame, criterion="AICc")
    result = selection.influence.most_influential
    assert sorted(selection.influence.years) == [2016, 2017]  # the crash needs both counts
    assert (result.term, result.selected_without) == ("N", "constant")
    assert abs(result.estimate_without) < abs(result.estimate) / 4
    assert f"The chosen model depends on {result.year}." in selection.summary()
    assert selection.as_dict()["influence"]["most_influential"] == result._asdict()
    selection.save(tmp_path)
    saved = pd.read_csv(tmp_path / "influence.csv")
    assert set(saved["year"][saved["influential"]]) == {2016, 2017}

    combined = pd.concat([frame.assign(herd="crashed"), simulate_census().assign(herd="steady")])
    herds = select_models(combined, "herd", criterion="AICc")
    assert herds.table["influential_year"].tolist() == [result.year, pd.NA]
    assert f"crashed ({result.year})" in herds.summary()


def test_a_term_that_one_transition_determines_is_reported():
    frame = simulate_census(crash=1.0).assign(fire=lambda frame: frame["year"] == 2016)
    selection = select_model(frame, covariates="fire", candidates=["fire"])
    assert selection.influence.years == [2016, 2017]
    assert "the coefficient of fire cannot be estimated" in " ".join(selection.summary().split())
    intercepts = selection.influence.table.query("term == 'Intercept'").set_index("year")
    growth = np.diff(np.log(frame["N"]))
    assert intercepts["estimate_without"][2017] == pytest.approx(np.delete(growth, [26, 27]).mean())


def test_a_curve_is_refitted_at_its_estimated_shape():
    frame = pd.read_csv(EXAMPLES / "simulated_herds.csv").query("herd == 'south'")
    selection = select_model(
        frame, covariates="snow", harvest="cull", candidates=["theta_logistic + snow"]
    )
    census, rows = selection.census, selection.influence.table.query("year == 2000")
    assert_allclose(rows["estimate"], selection.coefficients["estimate"][:3], rtol=1e-6)
    power = np.exp((census.log_start_size - np.log(500)) * selection.chosen_model.shape.estimate)
    design = sm.add_constant(np.c_[census.covariates[census.start_indices], power])
    is_included = ~np.isin(census.years[census.start_indices], [1999, 2000])
    expected = sm.OLS(census.growth[is_included], design[is_included]).fit().params
    expected[2] /= 500**selection.chosen_model.shape.estimate
    assert_allclose(rows["estimate_without"], expected)


def test_a_local_model_and_an_exact_fit_have_no_influential_year():
    local = select_model(simulate_census(1.0), candidates=["local"], criterion="LOO")
    assert local.influence.table.empty
    assert local.as_dict()["influence"] == {"years": [], "most_influential": None}
    rain = np.random.default_rng(0).normal(size=12)
    exact = pd.DataFrame({"year": range(12), "N": np.exp(rain.cumsum() - rain), "rain": rain})
    assert select_model(exact, covariates="rain", candidates=["rain"]).influence.years == []
