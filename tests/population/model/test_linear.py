"""Nested least squares, criteria and simulation, compared with NumPy and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from ecostudy.population.model import simulate as generators
from ecostudy.population.model.candidates import CANDIDATES
from ecostudy.population.model.criteria import CRITERIA, select_candidate
from ecostudy.population.model.family import compute_nesting_matrix, fit_candidates
from ecostudy.population.model.linear.least_squares import fit_nested
from ecostudy.population.model.projection import project_log_size
from ecostudy.population.model.simulate import Dynamics, SimulationShape, simulate_series


def draw_tables(seed, row_count=20):
    table = np.random.default_rng(seed).normal(size=(8, 6, row_count))
    table[:, 0] = 1
    return table


def build_difficult_tables(kind):
    table = draw_tables(1)
    if kind == "huge N":
        table[:, 1] = np.geomspace(100, 1e67, 20)
    elif kind == "N past the square root of the float range":
        table[:, 1] *= 1e200
    elif kind == "nearly constant N":
        table[:, 1] = 100 + 1e-3 * table[:, 1]
    elif kind == "nearly collinear":
        table[:, 3] = table[:, 2] + 1e-6 * table[:, 3]
    elif kind == "nearly exact":
        table[:, -1] = 2 + table[:, 1] + 1e-7 * table[:, -1]
    return table


@pytest.mark.parametrize(
    "kind",
    [
        "well conditioned",
        "huge N",
        "N past the square root of the float range",
        "nearly constant N",
        "nearly collinear",
        "nearly exact",
    ],
)
def test_every_nested_fit_equals_lstsq(kind):
    table = build_difficult_tables(kind)
    fits = fit_nested(table)
    for series, model in np.ndindex(8, 5):
        design = table[series, : model + 1].T
        scale = np.abs(design).max(axis=0)
        coefficients, residual = np.linalg.lstsq(design / scale, table[series, -1])[:2]
        assert_allclose(fits.residual_sum[model, series], residual[0], rtol=1e-6)
        actual = fits.compute_coefficients()[:, model, series]
        assert_allclose(actual[: model + 1] * scale, coefficients, rtol=1e-6, atol=1e-12)
        assert not actual[model + 1 :].any()


@pytest.mark.parametrize("fill_value", [0.0, 7.0, np.nan, np.inf])
def test_degenerate_column_affects_only_the_models_that_use_it(fill_value):
    table = draw_tables(2)
    clean = fit_nested(table)
    loo_residuals = clean.compute_loo_residuals(table)
    table[0, 2] = fill_value
    fits = fit_nested(table)
    assert np.isnan(fits.residual_sum[2:, 0]).all()
    assert_allclose(fits.residual_sum[:2, 0], clean.residual_sum[:2, 0])
    assert_allclose(fits.compute_coefficients()[:2, :2, 0], clean.compute_coefficients()[:2, :2, 0])
    assert_allclose(fits.compute_loo_residuals(table)[:2], loo_residuals[:2])
    assert_array_equal(fits.residual_sum[:, 1:], clean.residual_sum[:, 1:])


def test_batched_fits_equal_single_fits():
    table = draw_tables(3)
    expected = [fit_nested(regression[None]).residual_sum[:, 0] for regression in table]
    assert_allclose(fit_nested(table).residual_sum.T, expected, rtol=1e-13)


def test_leave_one_out_equals_refitting():
    table = draw_tables(4, row_count=12)
    residuals = fit_nested(table).compute_loo_residuals(table)
    for model, row in np.ndindex(5, 12):
        training = np.delete(table[0], row, axis=1)
        coefficients = np.linalg.lstsq(training[: model + 1].T, training[-1])[0]
        assert residuals[model, 0, row] == pytest.approx(
            table[0, -1, row] - table[0, : model + 1, row] @ coefficients
        )


def test_criteria_equal_published_formulas_and_statsmodels():
    table = draw_tables(5)[0]
    ols = sm.OLS(table[-1], table[:3].T).fit()
    risk, p = ols.ssr / 20, 3 / 20
    expected = {
        "FPE": risk * (1 + p) / (1 - p),
        "SIC": risk * (1 + np.log(20) / 2 * p / (1 - p)),
        "SRM": risk / (1 - np.sqrt(p - p * np.log(p) + np.log(20) / 40)),
        "AIC": sm.tools.eval_measures.aic(ols.llf, 20, 4),
        "AICc": sm.tools.eval_measures.aicc(ols.llf, 20, 4),
        "BIC": sm.tools.eval_measures.bic(ols.llf, 20, 4),
    }
    assert {
        name: criterion(np.array(risk), np.array(3), 20) for name, criterion in CRITERIA.items()
    } == pytest.approx(expected)


def test_srm_is_infinite_past_its_bound_and_ties_go_to_the_smaller_model():
    assert CRITERIA["SRM"](np.zeros(1), np.array([6]), 10) == np.inf
    scores = np.array([[1, np.inf, np.nan], [1, np.inf, 2]])
    assert select_candidate(scores, np.array(True)).tolist() == [0, -1, 1]


@pytest.mark.parametrize(
    ("feedback", "growth"),
    [
        (generators.build_zero_feedback, lambda n: 0.8),
        (generators.build_ricker_feedback, lambda n: 0.8 - 0.01 * n),
        (generators.build_gompertz_feedback, lambda n: 0.8 * np.log(80 / n)),
        (generators.build_theta_logistic_feedback, lambda n: 0.8 * (1 - (n / 80) ** 2)),
    ],
)
def test_simulation_fit_and_projection_equal_scalar_loops(feedback, growth):
    shape = SimulationShape(step_count=15, horizon=3, test_draw_count=2, has_observation_error=True)
    normals = np.random.default_rng(6).normal(size=(1, sum(shape.normal_counts)))
    dynamics = Dynamics(*np.array([[50, 0.8, -0.01, 2, 0.2, 0.1, 0.3, 0.05, 0]]).T)
    series = simulate_series(shape, dynamics, feedback(dynamics), normals)
    x, noise, test_noise, observation_noise = np.split(
        normals[0], np.cumsum(shape.normal_counts[:-1])
    )
    x, sizes = x.reshape(4, 18), [50.0]
    for t, shock in enumerate([*noise, *test_noise.reshape(3, 2)[:, 1]]):
        sizes.append(
            sizes[-1] * np.exp(growth(sizes[-1]) + 0.2 * x[0, t] + 0.1 * x[1, t] + 0.3 * shock)
        )
    assert_allclose(series.log_count[0], np.log(sizes[:16]) + 0.05 * observation_noise)
    assert series.future[1, 0] == pytest.approx(np.log(sizes[-1]))

    linear = [spec for spec in CANDIDATES.values() if spec.family == CANDIDATES["M"].family]
    fits = fit_candidates(linear, series.transitions, leave_one_out=True)
    start = np.full((7, 1), series.log_count[0, -1])
    predicted = project_log_size(fits.growth, start, series.covariates.T[15:], np.zeros((3, 7, 1)))[
        -1
    ]
    counts = np.exp(series.log_count[0])
    a, b, c = np.linalg.lstsq(np.c_[np.ones(15), counts[:-1], x[0, :15]], np.diff(np.log(counts)))[
        0
    ]
    size = counts[-1]
    for t in range(15, 18):
        size *= np.exp(a + b * size + c * x[0, t])
    assert predicted[2, 0] == pytest.approx(np.log(size))

    log_count = series.log_count[0]
    ols = sm.OLS(np.diff(log_count), sm.add_constant(log_count[:-1])).fit()
    for _ in range(3):
        log_count = log_count + ols.params[0] + ols.params[1] * log_count
    press = np.mean(ols.get_influence().resid_press ** 2)
    assert_allclose(
        [values[6, 0] for values in (fits.empirical_risk, fits.slope, fits.loo_risk, predicted)],
        [ols.ssr / 15, ols.params[1], press, log_count[-1]],
    )


def test_nesting_is_transitive():
    m, r, ri = (CANDIDATES[name] for name in ("M", "R", "RI"))
    actual = compute_nesting_matrix([m, r, ri._replace(nests=("R",)), CANDIDATES["gompertz"]])
    assert actual.astype(int).tolist() == [[0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0]]


def test_covariates_are_stationary_ar1():
    shape = SimulationShape(5, 1, 1, False)
    dynamics = Dynamics(*np.array([[100, 0, 0, 0, 0, 0, 0.1, 0, 0.7]]).T.repeat(20_000, axis=1))
    series = simulate_series(
        shape,
        dynamics,
        generators.build_zero_feedback(dynamics),
        np.random.default_rng(7).normal(size=(20_000, sum(shape.normal_counts))),
    )
    lags = np.abs(np.subtract.outer(range(6), range(6)))
    assert_allclose(np.cov(series.covariates.reshape(-1, 6).T), 0.7**lags, atol=0.02)
