"""Future covariates: trends in the year are continued, and extrapolation is marked."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from ecostudy import InputError, select_model, select_models
from ecostudy.population.census.data.trend import continue_trend

YEARS = np.arange(1996, 2026)  # the last five are forecast
SCALED = (YEARS - 2008) / 7.36


@pytest.fixture
def census():
    """Growth falls by 0.015 a year."""
    rng = np.random.default_rng(0)
    growth = 0.17 - 0.015 * np.arange(24) + rng.normal(0, 0.02, 24)
    counts = 300 * np.exp(np.r_[0, growth.cumsum()])
    return pd.DataFrame({"year": YEARS[:25], "N": counts, "snow": rng.uniform(1, 9, 25)})


def add_future_rows(census, **columns):
    return census.merge(pd.DataFrame({"year": YEARS, **columns}), how="outer")


def test_the_forecast_follows_the_fitted_trend(census):
    selection = select_model(census, covariates="year", candidates=["year"])
    fit = sm.OLS(np.diff(np.log(census["N"])), sm.add_constant(YEARS[:24])).fit()
    expected = census["N"].iloc[-1] * np.exp(fit.predict(sm.add_constant(YEARS[24:29])).cumsum())
    assert_allclose(selection.forecast["median"], expected, rtol=0.005)
    assert selection.forecast["covariates"].tolist() == ["given", *["continued"] * 4]
    assert selection.forecast["outside"].tolist() == ["year"] * 5
    summary = " ".join(selection.summary().split())
    assert "beyond the fitted range of year (1996 to 2019)" in summary
    assert "extrapolated in" in summary


@pytest.mark.parametrize(
    ("columns", "tolerance"),
    [
        ({"t": 2030 - YEARS}, 1e-6),
        ({"t": SCALED.astype(np.float32)}, 1e-4),
        ({"t": SCALED.round(2)}, 0.005),
        ({"t": SCALED.round(1)}, 0.05),
        ({"t": pd.to_datetime([f"{year}-05-01" for year in YEARS])}, 0.005),
        ({"t": YEARS, "t2": YEARS**2}, 1e-6),
        ({"t": SCALED.round(3), "t2": (SCALED**2).round(3)}, 0.005),
    ],
)
@pytest.mark.parametrize("lag", [0, 2, -1])
def test_a_continued_trend_equals_its_future_rows(census, columns, tolerance, lag):
    complete = add_future_rows(census, **columns).drop([5, 6, 13])
    options = {"covariates": list(columns), "candidates": [" + ".join(columns)], "lag": lag}
    options |= {"quasi_extinction": 150, "horizon": 4}
    expected = select_model(complete, **options)
    for frame in (complete.query("year <= 2020"), complete.query("year not in (2021, 2023)")):
        actual = select_model(frame, **options)
        limits = ["median", "lower", "upper"]
        assert_allclose(actual.forecast[limits], expected.forecast[limits], rtol=tolerance)
        assert_allclose(
            actual.quasi_extinction["probability"],
            expected.quasi_extinction["probability"],
            atol=5 * tolerance,
        )


def test_quasi_extinction_follows_the_decline(census):
    selection = select_model(census, covariates="year", quasi_extinction=census["N"].iloc[-1] / 2)
    assert selection.quasi_extinction["probability"].iloc[-1] > 0.9


def test_simulations_for_the_check_continue_the_trend_through_gaps(census):
    absent = census.drop(range(14, 20))
    uncounted = census.assign(N=absent["N"])
    actual, expected = (select_model(frame, covariates="year") for frame in (absent, uncounted))
    series = [
        selection.chosen_model.simulate_series(np.random.default_rng(0), 20).log_size
        for selection in (actual, expected)
    ]
    assert_allclose(*series)
    checks = [selection.check(20, progress=False).table for selection in (actual, expected)]
    pd.testing.assert_frame_equal(*checks)


def test_a_missing_trend_value_is_not_imputed_for_the_fit(census):
    census["t"] = np.where(census["year"] == 2000, np.nan, census["year"])
    assert select_model(census, covariates="t").census.excluded_years == {2000: "no t"}


def test_a_trend_resumes_from_the_last_value_of_a_scenario():
    values = np.r_[np.arange(10), 9, np.nan, 9, np.nan, np.nan]
    assert_allclose(continue_trend(values, 10)[10:], [9, 9, 9, 10, 11])


def test_random_values_steps_and_constants_are_not_trends():
    rng = np.random.default_rng(0)
    samples = [rng.normal(size=size) for size in rng.integers(6, 40, 300)]
    samples += [np.repeat([0.0, 1.0], 10), np.repeat([1.0, 2.0, 3.0, 4.0], 10), np.ones(10)]
    for sample in samples:
        values = np.r_[sample, np.nan]
        assert_array_equal(continue_trend(values, len(sample)), values)


def test_a_noisy_trend_is_drawn_with_a_warning(census):
    census["warming"] = census["year"] + census["snow"]
    selection = select_model(census, covariates="warming", candidates=["warming"])
    assert selection.forecast["covariates"].iloc[-1] == "drawn"
    assert "draws warming (r = 0.9" in selection.summary()


def test_a_given_value_outside_the_fitted_range_is_marked(census, tmp_path):
    census.loc[24, "snow"] = 5
    future = pd.DataFrame({"year": [2021, 2022], "snow": [20, 5]})
    frame = pd.concat([census, future])
    selection = select_model(frame, covariates=["snow", "year"], candidates=["snow"])
    assert selection.forecast["extrapolated"].tolist() == [False, True, False, False, False]
    assert selection.as_dict()["forecast"][1]["outside"] == "snow"
    assert "The forecast is extrapolated in 2022, beyond" in selection.summary()
    combined = pd.concat([frame.assign(herd="a"), census.assign(herd="b")])
    herds = select_models(combined, "herd", covariates="snow", candidates=["snow"])
    assert herds.table["forecast_extrapolated"].tolist() == [True, False]
    assert herds.summary().count("†") == 2


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("log(year - 1990)", np.log(YEARS - 1990)),
        ("I((year - 2008)^3)", (YEARS - 2008) ** 3),
        ("I(year > 2008)", (YEARS > 2008) * 1),
        ("pmin(year, 2022)", np.minimum(YEARS, 2022)),
        ("scale(year)", (YEARS - YEARS[:24].mean()) / YEARS[:24].std(ddof=1)),
    ],
)
def test_an_expression_of_the_year_is_evaluated_in_future_years(census, expression, values):
    actual = select_model(census, covariates=expression, candidates=[expression])
    expected = select_model(add_future_rows(census, x=values), covariates="x", candidates=["x"])
    assert_allclose(actual.coefficients["estimate"], expected.coefficients["estimate"])
    assert_allclose(actual.forecast["median"], expected.forecast["median"])


def test_only_the_unknown_variable_of_an_expression_is_drawn(census):
    """The product is the same in every path, and is nearly the continued trend."""
    census["one"] = 1 + census["snow"] * 1e-9
    census.loc[::2, "one"] += 1e-9
    name = "I(one * (year - 2000))"
    actual = select_model(census, covariates=name, candidates=[name])
    expected = select_model(census, covariates="year", candidates=["year"])
    assert_allclose(actual.forecast["median"], expected.forecast["median"], rtol=1e-4)

    name = "I(snow * (year - 2008))"
    selection = select_model(census, covariates=name, candidates=[name], horizon=2)
    intercept, slope = selection.coefficients["estimate"]
    log_counts = selection.chosen_model.simulate_paths(np.random.default_rng(0), 4000, 2)
    mean_growth = intercept + slope * census["snow"][:24].mean() * (2021 - 2008)
    assert np.diff(log_counts).mean() == pytest.approx(mean_growth, abs=0.01)


def test_a_trend_that_leaves_the_domain_of_an_expression_is_rejected(census):
    with pytest.raises(InputError, match=r"in 2023, where year is 2023, .* lower `horizon`"):
        select_model(census, covariates="log(2022.5 - year)")
