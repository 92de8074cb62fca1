"""Delays, removals, the derived parameters, the residual test and quasi-extinction."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import t

from ecostudy import InputError, select_model
from ecostudy.population.census.inference.derived_parameters import (
    estimate_carrying_capacity,
    estimate_growth_rate,
)
from ecostudy.population.census.inference.residuals import run_breusch_godfrey_test
from tests.support.projects import EXAMPLES, ROOT

LM_REFERENCE = json.loads((ROOT / "tests/reference/census_lm_values.json").read_text())


@pytest.fixture
def north():
    return pd.read_csv(EXAMPLES / "simulated_herds.csv").query("herd == 'north'")


def simulate_cycles(year_count=100, lag_1=1.4, lag_2=-0.75, noise_sd=0.3):
    """Simulate a census whose ln N is an AR(2) process about ln 1000."""
    path = [0.0, 0.0]
    for shock in np.random.default_rng(0).normal(0, noise_sd, year_count):
        path.append(lag_1 * path[-1] + lag_2 * path[-2] + shock)
    return pd.DataFrame({"year": range(year_count), "N": 1000 * np.exp(path[2:])})


def build_census(log_sizes):
    return pd.DataFrame({"year": range(len(log_sizes)), "N": np.exp(log_sizes)})


@pytest.mark.parametrize("timing", LM_REFERENCE)
def test_estimates_and_scores_equal_those_of_lm(north, timing):
    harvest = {} if timing == "none" else {"harvest": "cull", "harvest_timing": timing}
    formulas = ["constant", "snow", "N + snow", "lnN + snow + lnN:snow"]
    selection = select_model(north, covariates="snow", delay=1, candidates=formulas, **harvest)
    ranking = selection.candidates.set_index("name")
    assert set(ranking.index) == set(LM_REFERENCE[timing])
    for name, expected in LM_REFERENCE[timing].items():
        model = selection.model(name)
        for key in ("AICc", "delta_AICc", "weight"):
            assert ranking.loc[name, key] == pytest.approx(expected[key], rel=1e-7)
        assert_allclose(run_breusch_godfrey_test(model), expected["residual_test"], rtol=1e-6)
        value_count = 1 if model.is_density_term_nonsignificant else 3  # without or with the limits
        columns = ["estimate", "standard_error", "lower", "upper"][: value_count + 1]
        expected_coefficients = np.array(expected["coefficients"])[:, : value_count + 1]
        assert_allclose(model.coefficients[columns], expected_coefficients, rtol=1e-7)
        assert_allclose(
            estimate_growth_rate(model)[:value_count],
            expected["growth_rate"][:value_count],
            rtol=1e-7,
        )
        if capacity := expected["carrying_capacity"]:
            assert_allclose(
                estimate_carrying_capacity(model)[:value_count], capacity[:value_count], rtol=1e-7
            )
    assert not selection.chosen_model.is_density_term_nonsignificant


def test_a_missing_carrying_capacity_is_explained():
    rng = np.random.default_rng(3)
    walk = build_census(5 + rng.normal(0, 0.2, 30).cumsum())
    assert select_model(walk, candidates="constant").as_dict()["carrying_capacity"] == {
        **dict.fromkeys(["estimate", "lower", "upper"]),
        "note": "the model has no density dependence",
    }
    nonsignificant = select_model(walk, candidates="lnN").carrying_capacity
    assert (
        nonsignificant.estimate > 0
        and np.isnan(nonsignificant.upper)
        and "not significant" in nonsignificant.note
    )
    sizes = [1000.0]
    for shock in rng.normal(0, 0.005, 20):
        sizes.append(sizes[-1] * np.exp(-0.05 - 0.0002 * sizes[-1] + shock))
    declining = select_model(build_census(np.log(sizes)), candidates="N")
    assert "declines at every count" in declining.summary()


def test_the_residual_test_detects_cycles_and_a_delay_removes_them():
    frame = simulate_cycles()
    undelayed = select_model(frame, candidates="lnN")
    assert undelayed.residual_test.autocorrelation > 0.4
    assert "Try delay=2" in undelayed.as_dict()["residual_test"]["advice"]
    delayed = select_model(frame, delay=2)
    assert delayed.selected["SRM"] == "lnN + lnN[t-1]"
    assert delayed.as_dict()["residual_test"]["advice"] is None
    # A cycle of four years shows only at the second lag.
    test = select_model(simulate_cycles(lag_1=0, lag_2=-0.7)).residual_test
    assert abs(test.autocorrelation) < 0.15 and test.p_value < 1e-6


@pytest.mark.parametrize("gap", [False, True])
def test_forecasts_feed_the_delay_back(gap):
    frame = simulate_cycles(400)
    if gap:
        frame.loc[398, "N"] = np.nan
    selection = select_model(frame, delay=1, candidates="lnN + lnN[t-1]", horizon=12)
    a, b, c = selection.coefficients["estimate"]
    path = list(np.log(frame["N"]))
    if gap:
        path[398] = a + (1 + b) * path[397] + c * path[396]
    for _ in range(12):
        path.append(a + (1 + b) * path[-1] + c * path[-2])
    assert_allclose(np.log(selection.forecast["median"]), path[400:], atol=0.04)


def test_an_explosive_competing_model_does_not_truncate_the_forecast():
    selection = select_model(simulate_cycles(noise_sd=0.5), delay=1, horizon=15)
    assert selection.model("N + N[t-1]").is_explosive
    assert not selection.chosen_model.is_explosive
    assert len(selection.forecast) == 15


def test_simulated_series_follow_the_fitted_delay_and_removals(north):
    selection = select_model(north, covariates="snow", delay=1, harvest="cull")
    model = selection.model("N + N[t-1] + snow")
    log_size, (snow, lagged_log_size), growth = model.simulate_series(
        np.random.default_rng(0), 2000
    )
    a, b, c, d = model.estimates
    noise = growth - (a + b * np.exp(log_size) + c * np.exp(lagged_log_size) + d * snow)
    assert_allclose([noise.mean(), noise.std()], [0, model.noise_sd], atol=1e-3)
    assert_allclose(lagged_log_size[:, 1], log_size[:, 0])
    row = north.iloc[selection.census.start_indices[1]]
    assert_allclose(log_size[:, 1] - log_size[:, 0] - growth[:, 0], np.log(1 - row.cull / row.N))


@pytest.mark.parametrize("copy", [lambda n: n, lambda n: np.log10(n).round(3)])
def test_a_lagged_count_as_a_covariate_is_rejected(copy):
    frame = simulate_cycles().assign(before=lambda f: copy(f["N"].shift(2)))
    with pytest.raises(InputError, match=r"before repeats the count 2 years earlier.*delay=2"):
        select_model(frame, covariates="before")


def simulate_steady_herd(timing, future_culls):
    """Simulate 20% yearly growth with negligible noise; return the census and its future counts.

    The rows after year 14 have only removals.
    """
    rng = np.random.default_rng(0)
    culls, counts = np.r_[rng.integers(100, 200, 15), future_culls], [1000.0]
    for year in range(len(culls) - 1):
        rate = 1.2 * np.exp(rng.normal(0, 1e-5))
        removals = culls[year + (timing == "before-count")]
        counts.append(
            (counts[-1] - removals) * rate
            if timing == "after-count"
            else counts[-1] * rate - removals
        )
    frame = pd.DataFrame({"year": range(len(culls)), "N": counts, "cull": culls})
    return frame.assign(N=frame["N"][:15]), np.array(counts[15:])


@pytest.mark.parametrize("timing", list(LM_REFERENCE)[1:])
def test_forecasts_subtract_planned_removals_and_extinction_is_permanent(timing):
    frame, expected = simulate_steady_herd(timing, [500, 0, 900, 20_000, 0, 0])
    options = {"harvest_timing": timing, "horizon": 6, "quasi_extinction": 1, "real": 20_000}
    selection = select_model(frame, harvest="cull", candidates="constant", **options)
    assert selection.growth_rate.estimate == pytest.approx(np.log(1.2), abs=1e-4)
    assert_allclose(selection.forecast["median"], expected.clip(0), rtol=1e-3)
    assert_allclose(selection.quasi_extinction["probability"], expected < 0)
    assert set(selection.forecast["removals"]) == {"given"}
    predicted = selection.chosen_model.leave_one_out
    assert_allclose(predicted["predicted_count"], predicted["count"], rtol=1e-3)


def test_missing_removals_are_resampled_as_proportions():
    frame = build_census(5 + 0.1 * np.arange(20) + np.random.default_rng(0).normal(0, 1e-4, 20))
    frame = frame.assign(cull=frame["N"] / 4)
    frame.loc[[7, 19], "cull"] = np.nan
    selection = select_model(frame, harvest="cull", candidates="constant")
    assert selection.census.excluded_years == {7: "no cull"}
    assert_allclose(selection.forecast["median"], np.exp(5 + 0.1 * np.arange(20, 25)), rtol=1e-3)
    assert set(selection.forecast["removals"]) == {"drawn"}


def test_quasi_extinction_equals_a_direct_simulation():
    rng = np.random.default_rng(1)
    frame = build_census(5 + rng.normal(0, 0.2, 16).cumsum())
    growth, last_count = np.diff(np.log(frame["N"])), frame["N"].iloc[-1]
    table = select_model(
        frame, candidates="constant", quasi_extinction=0.8 * last_count
    ).quasi_extinction
    noise_sd = growth.std(ddof=1)
    first_probability = t.cdf((np.log(0.8) - growth.mean()) / (noise_sd * np.sqrt(1 + 1 / 15)), 14)
    assert table["probability"][0] == pytest.approx(first_probability, abs=4 * table["mcse"][0])
    noise_sds = noise_sd * np.sqrt(14 / rng.chisquare(14, (200_000, 1)))
    steps = rng.normal(rng.normal(growth.mean(), noise_sds / np.sqrt(15)), noise_sds, (200_000, 5))
    running_minimum = np.minimum.accumulate(steps.cumsum(axis=1), axis=1)
    assert_allclose(table["probability"], (running_minimum < np.log(0.8)).mean(axis=0), atol=0.02)
    assert "already below" in select_model(frame, quasi_extinction=2 * last_count).summary()


def test_the_risk_is_averaged_over_models_only_if_density_terms_are_nonsignificant():
    frame = build_census(5 + np.random.default_rng(3).normal(0, 0.2, 30).cumsum())
    options = {"quasi_extinction": 0.8 * frame["N"].iloc[-1]}
    random_walk = select_model(frame, **options).forecast_result
    assert len(random_walk.model_names) > 1 and random_walk.risk_model_names == ["constant"]
    nonsignificant = select_model(frame, candidates="lnN", **options).quasi_extinction
    assert (nonsignificant["lowest"] < nonsignificant["highest"]).all()
    assert_allclose(
        nonsignificant["probability"], (nonsignificant["lowest"] + nonsignificant["highest"]) / 2
    )


@pytest.mark.parametrize(
    ("cull", "options", "expected"),
    [
        (-3, {}, "row 5: cull is -3 in 1991, but removals cannot be negative"),
        (2000, {}, "row 5: cull is 2000 in 1991, which leaves none.*harvest_timing="),
        ("some", {}, "row 5: cull is 'some', which is not a number"),
        (1, {"harvest": "N"}, "a column of their own"),
        (1, {"harvest": "cul"}, "did you mean 'cull'"),
        (1, {"harvest_timing": "after"}, "did you mean 'after-count'"),
        (1, {"harvest": None, "harvest_timing": "after-count"}, "give `harvest`"),
        (1, {"delay": 11}, "from 0 to 10"),
        (1, {"delay": 8, "last_year": 1996}, "only 2 pairs.*8 counted years before them"),
        (1, {"candidates": "N + N[t-1]"}, "needs `delay`"),
        (1, {"quasi_extinction": 0}, "above zero"),
    ],
)
def test_invalid_removals_or_delays_are_rejected(north, cull, options, expected):
    north = north.astype(object)
    north.loc[5, "cull"] = cull
    with pytest.raises(InputError, match=expected):
        select_model(north, **{"harvest": "cull", **options})
