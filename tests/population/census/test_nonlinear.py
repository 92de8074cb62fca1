"""Curves and the local model on a user's census."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.stats import f

from ecostudy import InputError, select_model
from ecostudy.population.census.inference.derived_parameters import (
    estimate_carrying_capacity,
    estimate_growth_rate,
)
from ecostudy.population.model.family import Transitions
from ecostudy.population.model.local.family import LocalModel
from tests.support.projects import EXAMPLES, SHARED, needs_shared

# Each curve's growth, as a function of N / 500 and its coefficients, and SciPy's initial values.
CURVES = {
    "theta_logistic": (lambda size, a, b, theta: a + b * size**theta, [0.3, -0.3, 2]),
    "hassell": (lambda size, a, b, k: a + b * np.log1p(k * size), [2, -1, 3]),
    "beverton_holt": (lambda size, a, k: a - np.log1p(k * size), [1, 1]),
}
SOLVER_TOLERANCES = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}


def simulate_census(name, coefficients, initial_size=10.0, noise_sd=0.03):
    rng = np.random.default_rng(0)
    sizes, snow = [initial_size], rng.normal(size=40)
    for shock in 0.2 * snow[:-1] + rng.normal(0, noise_sd, 39):
        sizes.append(sizes[-1] * np.exp(CURVES[name][0](sizes[-1] / 500, *coefficients) + shock))
    return pd.DataFrame({"year": range(40), "N": sizes, "snow": snow})


TRUE_COEFFICIENTS = {
    "theta_logistic": [0.4, -0.4, 3],
    "hassell": [2, -1.6, 3],
    "beverton_holt": [1, 2],
}


@pytest.mark.parametrize("name", CURVES)
def test_a_curve_and_its_profile_intervals_equal_scipy(name):
    frame, (curve, start) = simulate_census(name, TRUE_COEFFICIENTS[name]), CURVES[name]
    selection = select_model(frame, covariates="snow", nonlinear=True)
    assert selection.selected["BIC"] == f"{name} + snow"
    model = selection.model(f"{name} + snow")
    size, growth = frame["N"][:-1].to_numpy() / 500, np.diff(np.log(frame["N"]))
    snow = (frame["snow"][:-1] - frame["snow"][:-1].mean()).to_numpy()
    reference = least_squares(
        lambda p: curve(size, *p[1:]) + p[0] * snow - growth, [0, *start], **SOLVER_TOLERANCES
    )
    ranking = selection.candidates.set_index("name")
    assert ranking.loc[f"{name} + snow", "empirical_risk"] == pytest.approx(2 * reference.cost / 39)
    table = model.coefficients.set_index("term")
    assert table.loc["snow", "estimate"] == pytest.approx(reference.x[0], rel=1e-5)
    unit = 1 if name == "theta_logistic" else 500
    assert table["estimate"].iloc[-1] * unit == pytest.approx(reference.x[-1], rel=1e-4)
    if name != "beverton_holt":
        scale = 500 ** reference.x[-1] if name == "theta_logistic" else 1
        assert table["estimate"].iloc[-2] * scale == pytest.approx(reference.x[2], rel=1e-3)

    def compute_f_statistic(count, rate):
        """Compute F for the best curve constrained to have growth `rate` at `count`."""

        def compute_residuals(p):
            shifted = curve(size, 0, *p[1:]) - curve(count / 500, 0, *p[1:]) + rate
            return shifted + p[0] * snow - growth

        constrained = least_squares(
            compute_residuals, np.delete(reference.x, 1), **SOLVER_TOLERANCES
        )
        return (constrained.cost / reference.cost - 1) * (39 - len(reference.x))

    expected = [0, *[f.ppf(0.95, 1, 39 - len(reference.x))] * 2]
    assert_allclose(
        [compute_f_statistic(k, 0) for k in estimate_carrying_capacity(model)[:3]],
        expected,
        atol=0.01,
    )
    assert_allclose(
        [compute_f_statistic(0, r) for r in estimate_growth_rate(model)[:3]], expected, atol=0.01
    )


def test_a_curves_first_forecast_is_close_to_that_of_its_tangent_model():
    frame = simulate_census("theta_logistic", TRUE_COEFFICIENTS["theta_logistic"])
    selection = select_model(frame, covariates="snow", candidates="theta_logistic + snow")
    a, effect, b, theta = selection.coefficients["estimate"]
    size, snow = frame["N"].to_numpy(), frame["snow"].to_numpy()
    design = np.c_[np.ones(40), snow, b * size**theta, b * size**theta * np.log(size)]
    leverage = np.sum((design[-1] @ np.linalg.pinv(design[:-1])) ** 2)
    half_width = np.sqrt(f.ppf(0.95, 1, 35) * (1 + leverage)) * selection.chosen_model.noise_sd
    centre = np.log(size[-1]) + a + effect * snow[-1] + b * size[-1] ** theta
    actual = np.log(selection.forecast.loc[0, ["median", "lower", "upper"]].astype(float))
    assert_allclose(
        actual, [centre, centre - half_width, centre + half_width], atol=0.06 * half_width
    )


def test_an_undetermined_shape_gets_no_estimate():
    frame = simulate_census("theta_logistic", [1, -1, 1], initial_size=500, noise_sd=0.1)[:20]
    selection = select_model(frame, candidates="theta_logistic")
    result = selection.as_dict()
    (shape,) = result["shapes"]
    assert (shape["determined"], shape["estimate"], shape["open_below"]) == (False, None, True)
    assert shape["lower"] == pytest.approx(0.05) and shape["upper"] > 1
    assert selection.coefficients[["estimate", "standard_error"]].isna().all(axis=None)
    assert "The data do not determine theta" in selection.summary()
    assert result["growth_rate"]["at_count"] == pytest.approx(frame["N"][:-1].min())


def simulate_step_census():
    rng, sizes = np.random.default_rng(0), [400.0]
    for shock in rng.normal(0, 0.05, 45):
        sizes.append(sizes[-1] * np.exp((0.3 if sizes[-1] < 500 else -0.5) + shock))
    return pd.DataFrame({"year": range(46), "N": sizes, "snow": rng.normal(size=46)})


def test_local_is_ranked_only_by_nested_leave_one_out():
    frame = simulate_step_census()
    selection = select_model(frame, covariates="snow", nonlinear=True, criterion="FPE")
    log_size, snow = np.log(frame["N"].to_numpy()), frame["snow"].to_numpy()
    growth, errors = np.diff(log_size), []
    for year in range(45):
        training_indices = np.delete(np.arange(45), year)
        data = Transitions(
            log_size[None, training_indices],
            snow[None, None, training_indices],
            growth[None, training_indices],
        )
        fit = LocalModel("FPE", (0,)).fit(data)
        errors.append(growth[year] - fit.predict_growth(log_size[[year]], snow[None, [year]]))
    row = next(row for row in selection.as_dict()["candidates"] if row["name"] == "local")
    assert row["LOO"] == pytest.approx(np.mean(np.square(errors)))
    other_keys = ("parameters", "SRM", "FPE", "SIC", "AICc", "BIC", "weight")
    assert {row[key] for key in other_keys} == {None}


def test_local_can_be_chosen_forecast_checked_and_plotted(tmp_path):
    frame = simulate_step_census()
    selection = select_model(frame, nonlinear=True, criterion="LOO", horizon=2)
    assert [name for name, choice in selection.selected.items() if choice == "local"] == ["LOO"]
    last = frame["N"].iloc[-1]
    expected = last * np.exp(0.3 if last < 500 else -0.5)
    assert selection.forecast["median"][0] == pytest.approx(expected, rel=0.05)
    check = selection.check(10, progress=False)
    assert set(check.table["truth"]) >= {"local", *CURVES}
    rates = check.table.set_index(["truth", "criterion"])["recovered"]
    assert rates["local", "LOO"] > 0.5 and rates["local", "SRM"] == 0
    selection.save(tmp_path, check=check)
    assert "'local' has no coefficients" in (tmp_path / "summary.txt").read_text()
    assert {"census.png", "shapes.csv", "shapes.tex"} <= {path.name for path in tmp_path.iterdir()}


def test_nonlinear_candidates_do_not_change_the_linear_scores():
    options = {"where": "herd=north", "threshold": "snow", "harvest": "cull", "delay": 1}
    path = EXAMPLES / "simulated_herds.csv"
    linear, combined = (select_model(path, nonlinear=flag, **options) for flag in (False, True))
    linear_scores, combined_scores = (
        selection.candidates.set_index("name")[["SRM", "LOO"]] for selection in (linear, combined)
    )
    assert set(combined_scores.index) - set(linear_scores.index) == {
        "local",
        *CURVES,
        *(f"{c} + snow" for c in CURVES),
    }
    assert_allclose(combined_scores.loc[linear_scores.index], linear_scores)
    assert combined.check(2, progress=False).table["failed"].max() == 0
    local = combined.model("local")
    assert np.isfinite(local.fit.compute_mean_growth(np.log([500.0, 900.0])).estimate).all()
    assert np.isfinite(local.simulate_paths(np.random.default_rng(0), 20, 3)).all()


@pytest.mark.parametrize(
    ("candidates", "expected"),
    [
        ("hassell + N", "only covariates can be added to hassell"),
        ("local + snow", "name it alone"),
        ("local", "give criterion='LOO'"),
    ],
)
def test_an_invalid_candidate_is_rejected(candidates, expected):
    with pytest.raises(InputError, match=expected):
        select_model(simulate_step_census(), covariates="snow", candidates=candidates)


@needs_shared
def test_the_ibex_results_match_the_manual():
    selection = select_model(SHARED / "census" / "ibex.txt", covariates="snow", nonlinear=True)
    choices = selection.selected
    assert choices.pop("LOO") == "local"
    assert set(choices.values()) == {"lnN + snow + lnN:snow"}
    assert selection.shapes.set_index("name")["determined"].to_dict() == {
        "beverton_holt + snow": True,
        "hassell + snow": False,
        "theta_logistic + snow": False,
    }
