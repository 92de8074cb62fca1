"""Ranking, coefficients, forecasts, the Dennis–Taper test and the errors of `select_model`."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import linregress, t

from ecostudy import InputError, select_model
from tests.support.projects import EXAMPLES, SHARED, needs_shared, run_ecostudy

FILE = EXAMPLES / "simulated_census.csv"


@pytest.fixture
def census():
    return pd.read_csv(FILE)


def build_transitions(census, lag=0):
    growth = np.log(census["N"].shift(-1) / census["N"])
    return census.assign(
        growth=growth, lnN=np.log(census["N"]), snow=census["snow"].shift(lag)
    ).dropna()


@pytest.mark.slow
@pytest.mark.parametrize("lag", [0, 2, -1])
def test_every_candidate_equals_statsmodels_on_the_same_years(census, lag):
    selection = select_model(
        census.sample(frac=1, random_state=0),
        covariates="snow",
        lag=lag,
        threshold="snow",
        threshold_value=120,
        marginality=False,
    )
    data = build_transitions(census, lag).assign(high=lambda frame: frame["snow"] >= 120)
    assert (selection.transition_count, len(selection.candidates)) == (len(data), 41)
    for row in selection.candidates.itertuples():
        terms, _, form = row.name.replace("constant", "1").partition(" | ")
        if form:
            split = [
                f"I({term.replace(':', '*')} * {side})"
                for term in terms.split(" + ")
                if term != "1"
                for side in ("high", "~high")
            ]
            terms = " + ".join(split + ["high"] * ("two" in form))
        ols = smf.ols(f"growth ~ {terms}", data).fit()
        assert row.parameters == len(ols.params)
        assert row.empirical_risk == pytest.approx(ols.ssr / len(data))
        k, q = row.parameters + 1, len(data)
        deviance = -2 * ols.llf
        assert pytest.approx(deviance + 2 * k * q / (q - k - 1)) == row.AICc
        assert pytest.approx(deviance + k * np.log(q)) == row.BIC
        assert pytest.approx(np.mean(ols.get_influence().resid_press ** 2)) == row.LOO


def test_coefficients_and_the_first_forecast_equal_statsmodels(census):
    selection = select_model(census, covariates="snow", candidates="N + snow")
    ols = smf.ols("growth ~ N + snow", build_transitions(census)).fit()
    assert_allclose(selection.coefficients.iloc[:, 1:], np.c_[ols.params, ols.bse, ols.conf_int()])
    prediction = ols.get_prediction(census.tail(1)).summary_frame().iloc[0]
    expected = census["N"].iloc[-1] * np.exp(prediction[["mean", "obs_ci_lower", "obs_ci_upper"]])
    assert_allclose(
        selection.forecast.loc[0, ["median", "lower", "upper"]].astype(float), expected, rtol=0.01
    )
    assert selection.forecast["covariates"].tolist() == ["given"] + ["drawn"] * 4


def simulate_random_walk(seed):
    steps = np.random.default_rng(seed).normal(0, 0.2, 21)
    return pd.DataFrame({"year": range(21), "N": 100 * np.exp(steps.cumsum())})


def test_dennis_taper_has_nominal_size_and_detects_density_dependence(census):
    p_values = np.array(
        [
            select_model(simulate_random_walk(seed), bootstrap=199, seed=seed).density_test.p_value
            for seed in range(300)
        ]
    )
    assert 0.01 < np.mean(p_values <= 0.05) < 0.1
    test = select_model(census).density_test
    assert test.statistic == pytest.approx(
        smf.ols("growth ~ N", build_transitions(census)).fit().tvalues["N"]
    )
    assert test.p_value < 0.05


def test_the_check_is_seeded_and_reports_recovery_and_false_positive_rates(census):
    selection = select_model(census, covariates="snow", candidates=["constant", "snow", "N + snow"])
    check = selection.check(300, progress=False)
    pd.testing.assert_frame_equal(check.table, selection.check(300, progress=False).table)
    rates = check.table.set_index(["truth", "criterion"])
    assert rates.loc[("N + snow", "SRM"), "recovered"] > 0.95
    assert (
        0
        < rates.loc[("snow", "SRM"), "density_dependent"]
        < rates.loc[("snow", "FPE"), "density_dependent"]
    )
    assert "fairly reliable" in check.conclusion


def test_simulated_walks_continue_through_gaps():
    frame = simulate_random_walk(1)
    frame.loc[[5, 6, 14], "N"] = np.nan
    model = select_model(frame).model("constant")
    log_size = model.simulate_series(np.random.default_rng(0), 20_000).log_size
    elapsed = model.census.start_indices
    assert_allclose(log_size.var(axis=0), model.noise_sd**2 * elapsed, rtol=0.05, atol=1e-12)
    drift = model.estimates[0] * elapsed
    assert_allclose(log_size.mean(axis=0), np.log(frame["N"][0]) + drift, atol=0.03)


@pytest.mark.slow
def test_the_dennis_taper_p_value_equals_a_reference_loop():
    frame, rng = simulate_random_walk(4), np.random.default_rng(0)
    frame.loc[9, "N"] = np.nan
    data, is_counted = build_transitions(frame.assign(snow=0)), frame["N"].notna().to_numpy()

    def compute_t_value(log_size):
        size, growth = np.where(is_counted, np.exp(log_size), np.nan)[:-1], np.diff(log_size)
        is_transition = is_counted[:-1] & is_counted[1:]
        line = linregress(size[is_transition], growth[is_transition])
        return line.slope / line.stderr

    steps = rng.normal(data["growth"].mean(), data["growth"].std(), (3000, 21))
    simulated = np.array([compute_t_value(path) for path in steps.cumsum(axis=1)])
    test = select_model(frame, bootstrap=20_000).density_test
    assert test.p_value == pytest.approx(np.mean(simulated <= test.statistic), abs=0.03)


def test_default_candidates_keep_main_effects(census):
    names = set(select_model(census, covariates="snow").candidates["name"])
    assert names == {"constant", "snow"} | {
        terms.format(n)
        for n in ("N", "lnN")
        for terms in ("{0}", "{0} + snow", "{0} + snow + {0}:snow")
    }
    frame = census.assign(
        **{name: np.sin(census["year"] * (i + 1)) for i, name in enumerate("abc")}
    )
    assert len(select_model(frame, covariates=["snow", *"abc"]).candidates) == 2**4 + 2 * 3**4
    assert len(select_model(frame, covariates=[*"abc"], max_terms=2).candidates) == 7 + 2 * 4


def simulate_accelerating_growth():
    noise = np.random.default_rng(0).normal(0, 0.005, 25)
    sizes = [100.0]
    for shock in noise:
        sizes.append(sizes[-1] * np.exp(0.0002 * sizes[-1] + shock))
    return pd.DataFrame({"year": range(26), "N": sizes})


def test_growth_that_rises_with_n_is_listed_but_not_chosen():
    selection = select_model(simulate_accelerating_growth(), horizon=30)
    ranking = selection.candidates.set_index("name")
    assert ranking["BIC"].idxmin() != "constant"
    assert set(selection.selected.values()) == {"constant"}
    assert ranking.loc["N", "note"] == "growth rises with N"
    assert "N †" in selection.summary()
    assert selection.forecast["upper"].max() < 2000
    rates = selection.check(200, progress=False).table
    assert set(rates["truth"]) == {"constant"}
    with pytest.raises(InputError, match="none can be chosen"):
        select_model(simulate_accelerating_growth(), candidates="N")


def test_the_sign_of_density_is_taken_at_the_mean_covariate(census):
    data = build_transitions(census)
    for shift in (0, 1e4, -1e4):
        frame = census.assign(snow=census["snow"] + shift)
        ranking = select_model(frame, covariates="snow").candidates.set_index("name")
        slopes = smf.ols("growth ~ N * snow", data).fit().params
        assert slopes["N"] + slopes["N:snow"] * data["snow"].mean() < 0
        assert ranking.loc["N + snow + N:snow", "note"] == ""


def test_a_forecast_ends_where_paths_explode():
    frame = simulate_random_walk(2).assign(N=lambda f: f["N"] * np.exp(0.5 * f["year"]))
    selection = select_model(frame, horizon=40)
    assert 5 < len(selection.forecast) < 15
    assert selection.forecast["upper"].max() <= 1000 * frame["N"].max()
    assert (
        f"ends before {21 + len(selection.forecast)}" in selection.as_dict()["forecast_ends_early"]
    )


def test_failed_simulations_count_against_recovery():
    # The fitted overcompensation is so strong that many simulated series go extinct.
    frame = pd.DataFrame({"year": range(80), "N": np.resize([900, 2, 60, 150, 1, 30, 400], 80)})
    check = select_model(frame, candidates="N").check(100, progress=False)
    row = check.table.iloc[0]
    assert row["failed"] > 5
    assert row["recovered"] == pytest.approx(1 - row["failed"] / 100)
    assert "Do not rely" in check.conclusion


def test_nonsignificant_density_terms_get_no_interval():
    walks = (simulate_random_walk(seed) for seed in range(50))
    frame = next(walk for walk in walks if 0.15 < select_model(walk).density_test.p_value < 0.3)
    selection = select_model(frame, criterion="FPE", horizon=10)
    assert selection.chosen_model.candidate.is_density_dependent
    assert selection.coefficients[["lower", "upper"]].isna().all(axis=None)
    assert "intervals are not reported" in selection.summary()
    # A random walk's limits, with error in the drift and the variance.
    growth = build_transitions(frame.assign(snow=0))["growth"]
    half_width = t.ppf(0.975, 19) * growth.std() * np.sqrt(10 + 100 / 20)
    expected_limits = (
        np.log(frame["N"].iloc[-1]) + 10 * growth.mean() + np.array([-half_width, half_width])
    )
    limits = np.log(selection.forecast.iloc[-1][["lower", "upper"]].astype(float))
    assert limits["lower"] < expected_limits[0] + 0.1
    assert limits["upper"] > expected_limits[1] - 0.1


def test_candidates_that_cannot_be_fitted_are_listed(census):
    ranking = select_model(
        census.assign(twice=2 * census["snow"]), covariates=["snow", "twice"]
    ).candidates.set_index("name")
    assert "collinear" in ranking.loc["snow + twice", "note"]
    assert "too many" in select_model(census[:6], threshold="snow").candidates["note"].iloc[-1]


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("N", "0", "row 7: N is 0 in 1986"),
        ("N", "-3", "row 7: N is -3 in 1986"),
        ("N", "c. 400", "row 7: N is 'c. 400', which is not a number"),
        ("year", "1985", "row 7: year 1985 is given twice; see row 6"),
        ("year", "1986.5", "not an integer"),
        ("year", "", "row 7: year is missing"),
        ("year", "198600", "exceed the limit"),
    ],
)
def test_an_invalid_cell_is_rejected_with_its_row(census, tmp_path, column, value, expected):
    census = census.astype(object)
    census.loc[5, column] = value
    census.to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(InputError, match=expected):
        select_model(tmp_path / "bad.csv")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"covariates": "snwo"}, "did you mean 'snow'"),
        ({"threshold": "snow", "threshold_value": 999}, "every year in one regime"),
        ({"last_year": 1983}, "only 2 pairs"),
        ({"covariates": list("abcdefghijklmnopqrstuvwxyz")}, "limit of 50,000 candidates"),
        ({"criterion": "SMR"}, "did you mean 'SRM'"),
        ({"candidates": "N + rain"}, "'rain' is not a term"),
    ],
)
def test_an_invalid_option_is_rejected(census, options, expected):
    with pytest.raises(InputError, match=expected):
        select_model(census, **options)


@pytest.mark.slow
def test_the_command_prints_saves_and_reports_errors(tmp_path):
    command = ["census", FILE, "--year", "year", "--count", "N", "--covariates", "snow"]
    text = " ".join(run_ecostudy(*command, "--check", 50, "--out", tmp_path).split())
    assert "1997 (no count the next year); 1998 (no count)" in text
    assert "snow in 1981 with 1981 → 1982" in text
    assert "Checking" in text
    assert {"census.png", "candidates.csv", "check.csv", "result.json"} <= {
        p.name for p in tmp_path.iterdir()
    }
    result = json.loads(run_ecostudy(*command, "--json", "--out", tmp_path))
    assert not (tmp_path / "check.csv").exists()
    assert result["transitions"] == 37
    for criterion, name in result["selected"].items():
        eligible = [row for row in result["candidates"] if not row["note"]]
        assert min(eligible, key=lambda row, key=criterion: row[key])["name"] == name
    (tmp_path / "check.csv").write_text("mine")
    assert "not from an earlier analysis" in run_ecostudy(
        *command, "--check", 9, "--out", tmp_path, expected_status=2
    )
    assert (
        run_ecostudy("census", "absent.csv", expected_status=2)
        == "ecostudy: cannot read absent.csv: No such file or directory\n"
    )
    assert "FILE is required" in run_ecostudy(
        "census", "--candidates", "N", "N + " * 99, expected_status=2
    )


@needs_shared
@pytest.mark.parametrize(
    ("name", "count", "covariate", "expected"),
    [
        ("ibex.txt", "N", "snow", 44),
        ("soay_sheep.txt", "N", "NAO_djfm", None),
        ("muskox.txt", "N", "snowdepth_may", 25),
        ("bison.csv", "count.mean", "wint.removal", 32),
    ],
)
def test_real_censuses_give_the_same_result_from_a_file_and_a_frame(
    name, count, covariate, expected
):
    path = SHARED / "census" / name
    frame = pd.read_csv(path, sep=None, engine="python")
    selection = select_model(path, count=count, covariates=covariate)
    assert selection.transition_count == (expected or len(frame) - 1)
    assert selection.as_dict() == select_model(frame, count=count, covariates=covariate).as_dict()


def test_the_year_can_be_a_trend_and_an_index(census):
    selection = select_model(census.set_index("year"), covariates="year", candidates="year")
    ols = smf.ols("growth ~ year", build_transitions(census)).fit()
    assert_allclose(selection.coefficients["estimate"], ols.params)
