"""The nonlinear and local families, compared with SciPy and reference loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import f as f_distribution

from ecostudy.population.model.criteria import score_fits, select_candidate
from ecostudy.population.model.family import ModelSpec, Transitions, fit_candidates
from ecostudy.population.model.linear.ricker import RICKER_CANDIDATES
from ecostudy.population.model.local.family import LocalModel, fit_local_family
from ecostudy.population.model.nonlinear.curves import CURVES, THETA_LOGISTIC
from ecostudy.population.model.nonlinear.family import (
    NonlinearFit,
    NonlinearModel,
    fit_nonlinear_family,
)
from ecostudy.population.model.nonlinear.shape_interval import compute_shape_interval
from tests.reference import nonlinear_models as reference

parametrize_curves = pytest.mark.parametrize("name", CURVES)


def unscale_density_coefficient(fit: NonlinearFit):
    """Return the coefficient of N^θ or ln(1 + kN), in the original units of N."""
    return fit.density_coefficient * (
        np.exp(-fit.shape * fit.log_unit) if fit.model.curve.takes_log_size else 1
    )


def draw_series(series_count, step_count, covariate_count=0, seed=1):
    return reference.simulate_difficult_series(
        np.random.default_rng(seed), series_count, step_count, covariate_count
    )


def build_model(name, data) -> NonlinearModel:
    return NonlinearModel(CURVES[name], tuple(range(len(data.covariates))))


def drop_step(data, step):
    return Transitions(*(np.delete(values, step, axis=-1) for values in data))


@parametrize_curves
@pytest.mark.parametrize("covariates", [0, 2])
def test_fits_are_no_worse_than_scipy_from_many_starts(name, covariates):
    data = draw_series(10, 15, covariates)
    expected = [
        reference.fit_multistart(name, *row, start_count=3)
        for row in reference.iterate_series(data)
    ]
    assert (build_model(name, data).fit(data).residual_sum <= np.multiply(expected, 1 + 1e-8)).all()


@parametrize_curves
def test_fits_are_no_worse_than_any_shape_on_a_fine_grid(name):
    data = draw_series(4000, 12, 1)
    model = build_model(name, data)
    grid_minimum = (
        model.build_profile(data).evaluate_grid(model.curve.build_log_shape_grid(300)).min(axis=0)
    )
    assert np.mean(model.fit(data).residual_sum <= grid_minimum * (1 + 1e-6)) >= 0.999


@parametrize_curves
def test_coefficients_give_the_documented_equation(name):
    data = draw_series(10, 20, 2)
    fit = NonlinearModel(CURVES[name], (1,)).fit(data)
    a, effect = fit.linear_coefficients

    def evaluate_equation(log_size):
        term = reference.compute_curve_terms(name, np.exp(log_size), fit.shape)[0]
        return a + unscale_density_coefficient(fit) * term + effect * data.covariates[1].T

    expected = evaluate_equation(data.log_size.T)
    assert_allclose(fit.predict_growth(data.log_size.T, data.covariates.mT), expected, atol=1e-9)
    assert_allclose(np.mean((data.growth.T - expected) ** 2, axis=0), fit.empirical_risk)
    max_log_size = data.log_size.max(axis=1)
    assert_allclose(
        (evaluate_equation(max_log_size + 1e-5) - evaluate_equation(max_log_size - 1e-5))[0] / 2e-5,
        fit.slope,
        rtol=1e-4,
    )


@parametrize_curves
def test_a_fit_at_a_given_shape_is_linear_least_squares(name):
    data, shapes = draw_series(5, 20, 1), np.linspace(0.5, 4, 5)
    pairs = zip(reference.iterate_series(data), shapes, strict=True)
    expected = [reference.fit_fixed_shape(name, *row, shape)[1] for row, shape in pairs]
    assert_allclose(
        build_model(name, data).build_profile(data).solve(np.log(shapes)).residual_sum, expected
    )


@parametrize_curves
def test_an_exact_curve_is_recovered_in_any_units(name):
    size = np.geomspace(20, 900, 12)[None]
    shape, coefficient = {"theta_logistic": (1.7, -1e-5), "hassell": (0.004, -2.5)}.get(
        name, (0.01, -1)
    )
    growth = 0.7 + coefficient * reference.compute_curve_terms(name, size, shape)[0]
    data = Transitions(np.log(size), np.empty((0, 1, 12)), growth)
    fit = build_model(name, data).fit(data)
    actual = fit.shape, unscale_density_coefficient(fit), fit.linear_coefficients[0]
    assert_allclose(np.ravel(actual), [shape, coefficient, 0.7], rtol=1e-6)
    assert_allclose(np.ravel(compute_shape_interval(fit)[:3]), shape, rtol=1e-3)
    rescaled_fit = build_model(name, data).fit(data._replace(log_size=data.log_size + 2000))
    assert_allclose(rescaled_fit.log_shape, fit.log_shape, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [*(NonlinearModel(curve, (0,)) for curve in CURVES.values()), LocalModel("SRM", (0,))],
)
def test_leave_one_out_equals_refitting(model: NonlinearModel | LocalModel):
    data = draw_series(10, 14, 1)
    refitted = [
        model.fit(drop_step(data, step)).predict_growth(
            data.log_size[:, step], data.covariates[..., step]
        )
        for step in range(14)
    ]
    errors = data.growth - np.transpose(refitted)
    assert_allclose(model.compute_loo_residuals(data), errors, atol=1e-8)
    family = fit_local_family if isinstance(model, LocalModel) else fit_nonlinear_family
    assert_allclose(family([model], data, True).loo_risk[0], np.mean(errors**2, axis=1))


@parametrize_curves
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_the_interval_ends_where_the_f_test_rejects_or_the_range_ends(name, level):
    data = draw_series(30, 20, 1)
    fit = build_model(name, data).fit(data)
    interval, residual_df = compute_shape_interval(fit, level), 20 - fit.model.parameter_count
    limits = fit.residual_sum * (1 + f_distribution.ppf(level, 1, residual_df) / residual_df)
    for index, row in enumerate(reference.iterate_series(data)):
        unit = 1 if name == "theta_logistic" else row[0].max()
        ends = interval.lower[index] * unit, interval.upper[index] * unit
        open_flags = interval.open_below[index], interval.open_above[index]
        for end, is_open, bound in zip(ends, open_flags, reference.SHAPE_RANGES[name], strict=True):
            ratio = reference.fit_fixed_shape(name, *row, end)[1] / limits[index]
            if name == "beverton_holt" and bound < 1:  # widened by the random-walk allowance
                assert ratio > 1 or is_open
            elif is_open:
                assert end == pytest.approx(bound) and ratio <= 1
            else:
                assert ratio == pytest.approx(1, abs=1e-5)
    assert 0 < interval.determined.sum() < 30
    assert_array_equal(np.isnan(interval.estimate), interval.open_below | interval.open_above)


def test_two_distinct_counts_do_not_determine_a_shape():
    size = np.tile([50.0, 200.0], (1, 6))
    growth = np.log(size[:, ::-1] / size) + np.random.default_rng(0).normal(0, 0.1, size.shape)
    fit = NonlinearModel(THETA_LOGISTIC).fit(
        Transitions(np.log(size), np.empty((0, 1, 12)), growth)
    )
    interval = compute_shape_interval(fit)
    assert np.isfinite(fit.residual_sum[0]) and interval.open_below[0] and interval.open_above[0]


@parametrize_curves
def test_degenerate_series_do_not_affect_their_batch(name):
    data = draw_series(5, 10, 2)
    expected = build_model(name, data).fit(data).residual_sum[-1]
    data.log_size[0] = 3.0
    data.covariates[1, 1] = 2 * data.covariates[0, 1] + 5
    data.growth[2, 4], data.log_size[3, 4] = np.nan, np.inf
    fit = build_model(name, data).fit(data)
    assert_allclose(fit.residual_sum, [*[np.nan] * 4, expected])
    assert np.isnan(compute_shape_interval(fit).lower[:4]).all()
    short = Transitions(*(values[..., : fit.model.parameter_count] for values in data))
    assert np.isnan(fit_nonlinear_family([fit.model], short, True).loo_risk).all()


@pytest.mark.parametrize("criterion", ["SRM", "FPE", "SIC", "LOO", "AIC", "BIC"])
@pytest.mark.parametrize("covariates", [0, 2])
@pytest.mark.parametrize("tied", [False, True])
def test_local_forecasts_equal_reference(criterion, covariates, tied):
    data = draw_series(25, 25, covariates)
    if tied:  # small integer counts, and covariates with few levels
        counts = np.random.default_rng(2).integers(5, 12, data.growth.shape)
        data = Transitions(np.log(counts), data.covariates.round(), data.growth)
    log_size, covariate_values = data.log_size[:, 0], data.covariates[..., 0]
    data, states = drop_step(data, 0), np.column_stack([np.exp(log_size), covariate_values.T])
    actual = (
        LocalModel(criterion, tuple(range(covariates)))
        .fit(data)
        .forecast(log_size, covariate_values)
    )
    pairs = zip(reference.iterate_series(data), states, strict=True)
    expected = [reference.forecast_local(criterion, *row, state) for row, state in pairs]
    assert_allclose(np.transpose(actual), expected, atol=1e-9)
    assert len(set(actual.degree)) == 2 or tied


def test_local_forecasts_ignore_units_and_the_order_of_years():
    rng = np.random.default_rng(3)
    data = Transitions(
        np.log(rng.integers(5, 12, (1, 30))), rng.integers(0, 3, (1, 1, 30)), rng.random((1, 30))
    )
    log_size = np.log(np.arange(4, 14))
    covariate_values = np.ones((1, 10))
    order = rng.permutation(30)
    transformed = Transitions(
        data.log_size[:, order] + 900, 32 + 1.8 * data.covariates[..., order], data.growth[:, order]
    )
    model = LocalModel("FPE", (0,))
    assert_allclose(
        model.fit(transformed).forecast(log_size + 900, 32 + 1.8 * covariate_values),
        model.fit(data).forecast(log_size, covariate_values),
    )


def test_local_forecast_is_nan_for_non_finite_or_too_few_data():
    data = draw_series(4, 10)
    data.growth[0, 3], data.log_size[1, 3] = np.nan, np.nan
    state, no_covariates = np.array([6, 6, np.inf, 6]), np.empty((0, 4))
    assert_array_equal(
        np.isnan(LocalModel().fit(data).predict_growth(state, no_covariates)), [1, 1, 1, 0]
    )
    assert np.isnan(LocalModel().fit(draw_series(4, 3)).predict_growth(state, no_covariates)).all()


def test_only_leave_one_out_ranks_a_local_model_among_global_ones():
    data = draw_series(50, 30, 4)
    candidates = [ModelSpec("local", fit_local_family, LocalModel(), 2, True), RICKER_CANDIDATES[0]]
    fits, is_eligible = fit_candidates(candidates, data, True), np.ones((2, 50), dtype=bool)
    for criterion in ("SRM", "FPE", "SIC", "AIC", "AICc", "BIC"):
        assert (select_candidate(score_fits(criterion, fits, 30), is_eligible) == 1).all()
    assert set(select_candidate(score_fits("LOO", fits, 30), is_eligible)) == {0, 1}
