"""Nonlinear generators and candidates, and local models, in studies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ecostudy import InputError
from ecostudy.engine.design.config import load_config
from tests.reference.nonlinear_models import forecast_local
from tests.support.projects import EXAMPLES, ROOT, build_ricker_study
from tests.support.studies import build_presentation, get_presented_table, run_serially

LOCAL_KIND = "ecostudy.population.study.local_models:STUDY"
# Risk ÷ noise variance from a separate program, with 4,000 series: FPE, SIC, LOO, SRM, Ricker.
REFERENCE = {
    ("R", 20): [1.50, 1.68, 1.43, 1.28, 1.09],
    ("R", 100): [1.43, 1.55, 1.37, 1.10, 1.02],
    ("gompertz", 20): [1.85, 2.01, 1.54, 1.26, 1.13],
    ("gompertz", 100): [1.37, 1.50, 1.25, 1.09, 1.03],
    ("theta_logistic", 20): [2.66, 2.72, 2.61, 2.23, 4.47],
    ("theta_logistic", 100): [1.40, 1.46, 1.33, 1.32, 3.67],
    ("step", 20): [3.22, 3.29, 2.43, 2.35, 3.41],
    ("step", 100): [1.57, 1.65, 1.52, 1.45, 3.23],
}
STEEP_GRID = {
    "model": "theta_logistic",
    "theta": 3,
    "growth_rate": 0.5,
    "initial_size": "equilibrium",
    "noise_sd": 0.15,
    "series_length": 12,
}


@pytest.mark.parametrize(
    ("model", "equation"),
    [
        ("theta_logistic_I", lambda n, x: 0.6 * (1 - n**3) + 0.2 * x[0]),
        ("hassell", lambda n, x: 0.6 - 3 * np.log1p(np.expm1(0.2) * n)),
        ("hassell_II", lambda n, x: 0.6 - 3 * np.log1p(np.expm1(0.2) * n) + 0.2 * (x[0] + x[1])),
        ("beverton_holt_I", lambda n, x: 0.6 - np.log1p(np.expm1(0.6) * n) + 0.2 * x[0]),
        ("step", lambda n, x: np.where(n < 1, 0.6, -1.8)),
    ],
)
def test_generators_follow_their_equations(model, equation):
    grid = {"model": [model, "hassell_I"], "growth_rate": 0.6, "theta": 3, "covariate_effect": 0.2}
    grid |= {"initial_size": 5, "noise_sd": 1e-9, "series_length": 15}
    data = run_serially(build_ricker_study(grid=grid, replicates=1)).replay(0, 0)
    expected = equation(np.exp(data["log_count"][:-1]) / 60, data["covariates"][:-1].T)
    assert_allclose(np.diff(data["log_count"]), expected, atol=1e-7)


def test_each_nonlinear_model_is_recognised_at_low_noise():
    names = ["theta_logistic_I", "hassell_I", "beverton_holt_I"]
    grid = {"model": names, "theta": 1.5, "growth_rate": 1.2, "covariate_effect": 0.3}
    grid |= {"initial_size": 2, "noise_sd": 0.002, "series_length": 60}
    candidates = ["R", "RI", "hassell", *names]
    overall = run_serially(
        build_ricker_study(candidates=candidates, criteria=["SRM", "LOO"], grid=grid)
    )["overall"]
    assert (overall.query("criterion == 'SRM'")["rate"] > 0.9).all()
    assert (overall["rate"] > 0.5).all()
    beverton_holt = overall.query("model == 'beverton_holt_I'")
    assert_allclose(beverton_holt["too_large"], 1 - beverton_holt["rate"])  # Hassell nests it


def predict_local_reference(criterion, size, growth, state):
    return forecast_local(criterion, size, np.empty((len(size), 0)), growth, [state])[0]


def predict_ricker_reference(criterion, size, growth, state):
    return np.polyval(np.polyfit(size, growth, 1), state)


def compute_loo_mse(forecast, criterion, size, growth):
    predicted = [
        forecast(criterion, np.delete(size, step), np.delete(growth, step), size[step])
        for step in range(len(size))
    ]
    return np.mean((growth - predicted) ** 2)


def test_local_and_global_models_are_compared_by_nested_leave_one_out():
    keys = {"criteria": ["SRM", "LOO"], "grid": STEEP_GRID, "replicates": 15, "discard": "none"}
    results = run_serially(build_ricker_study(candidates=["local", "R"], **keys))
    rows = results.rows()
    for row in rows.itertuples():
        data = results.replay(0, row.replicate)
        size, growth = np.exp(data["log_count"]), np.diff(data["log_count"])
        predictors = {"R": predict_ricker_reference, "local": predict_local_reference}
        errors = {
            name: compute_loo_mse(predict, row.criterion, size[:-1], growth)
            for name, predict in predictors.items()
        }
        assert row.selected == min(errors, key=errors.get)
        forecast = np.log(size[-1]) + predictors[row.selected](
            row.criterion, size[:-1], growth, size[-1]
        )
        assert row.risk == pytest.approx(np.mean((data["future_log_size"] - forecast) ** 2), 1e-5)
    assert set(rows["selected"]) == {"R", "local"}


def test_local_study_matches_separate_ricker_studies():
    keys = {"grid": {**STEEP_GRID, "horizon": 2}, "replicates": 50}
    study = {"kind": LOCAL_KIND, "criteria": ["FPE", "SRM"], **keys}
    results = run_serially(study)
    risks = results.rows().pivot(index="replicate", columns="method", values="relative_risk")
    for method, candidates, criterion in [
        ("local by SRM", ["local"], "SRM"),
        ("local by FPE", ["local"], "FPE"),
        ("R", ["R"], "FPE"),
        ("local or global", ["R", "local"], "FPE"),
    ]:
        expected = run_serially(
            build_ricker_study(candidates=candidates, criteria=criterion, **keys)
        ).rows()
        assert_allclose(risks[method] * 0.15**2, expected["risk"], rtol=1e-5)
    proportion = (expected["selected"] == "local").mean()
    cell = get_presented_table(build_presentation(study, results), "local_chosen")[
        "local or global"
    ][0]
    assert cell.startswith(f"{100 * proportion:.1f}")


@pytest.mark.slow
def test_local_models_config_matches_independent_implementation():
    """Outlying forecasts skew these means, so one run underestimates their Monte Carlo error.

    Only the risks of SRM and of the Ricker fit are stable enough to compare cell by cell.
    """
    config = load_config(ROOT / "config/studies/local_models.yaml").dump_resolved()["studies"][
        "tuning"
    ]
    grid = [{**block, "series_length": [20, 100]} for block in config["grid"]]
    study = {"kind": "ricker", "grid": grid, "replicates": 4000, "discard": "none"}
    local = run_serially({**study, "candidates": "local", "criteria": ["FPE", "SIC", "LOO", "SRM"]})
    fitted = run_serially({**study, "candidates": "R", "criteria": "SRM"})
    risk, mcse = (
        np.c_[local["summary"][name].to_numpy().reshape(8, 4), fitted["summary"][name]] / 0.15**2
        for name in ("risk", "risk_mcse")
    )
    reference = np.array(list(REFERENCE.values()))
    assert (np.abs(risk - reference) < 3 * np.sqrt(2) * mcse + 0.005)[:, 3:].all()
    assert_allclose(np.median(risk / reference, axis=0), 1, atol=0.1)
    assert_array_equal(risk[:, 3] < risk[:, 4], reference[:, 3] < reference[:, 4])


def test_series_that_a_local_model_cannot_use_are_counted():
    short = {**STEEP_GRID, "series_length": 3}
    summary = run_serially(build_ricker_study(candidates="local", grid=short))["summary"]
    assert (summary["undecided"] == summary["series"]).all()
    study = {
        "kind": LOCAL_KIND,
        "replicates": 20,
        "grid": [short, {**STEEP_GRID, "growth_rate": 9}],
    }
    results = run_serially(study)
    assert (results["summary"].query("method == 'local by SRM'")["failed"] >= 15).all()
    assert "Failed series: 20 at most" in build_presentation(study, results).tables[0].caption


def test_invalid_config_is_rejected():
    plugin, long_grid = f"{EXAMPLES}/criterion.py:hannan_quinn", {"series_length": 5000}
    for study, expected in [
        (
            build_ricker_study(candidates=["R", "local"], criteria=plugin),
            "a plug-in criterion cannot",
        ),
        (build_ricker_study(candidates="local", grid=long_grid), "1,000 at most"),
        (build_ricker_study(candidates="hassell", criteria="LOO", grid=long_grid), "1,000 at most"),
        (build_ricker_study(grid={"model": "beverton_holt", "theta": 2}), "theta does not apply"),
        ({"kind": LOCAL_KIND, "candidates": ["M", "R"]}, "must include local"),
    ]:
        with pytest.raises(InputError, match=expected):
            run_serially(study)
