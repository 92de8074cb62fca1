"""The likelihood, solvers and simulator, compared with enumeration and reference solvers."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit, logsumexp

from ecostudy.occupancy.model.likelihood import compute_likelihood
from ecostudy.occupancy.model.linear_likelihood import PackedSurveys, evaluate_likelihood
from ecostudy.occupancy.model.logistic import build_direct_estimator
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.protocols import EstimatorOptions, LinearModel, SurveyData
from ecostudy.occupancy.model.selection.tuning import assign_folds, compute_cv_log_likelihood
from ecostudy.occupancy.model.simulate import (
    SimulatedSurvey,
    draw_coefficients,
    solve_intercept,
)
from ecostudy.occupancy.model.solvers.bfgs import ConvergenceCriteria, Status
from ecostudy.occupancy.model.solvers.direct import solve_direct
from ecostudy.occupancy.model.solvers.em import solve_plain_em, solve_squarem
from ecostudy.occupancy.study.measures.classification import SCORES
from ecostudy.occupancy.study.measures.measure import EvaluationContext
from tests.reference import solvers as reference
from tests.support.simulated_surveys import draw_survey

LAMBDAS = [(0, 0), (0.01, 0.1), (3, 0), (25, 25)]
ALPHA, BETA = np.array([0.3, 1, -0.7, 0]), np.array([0.2, -0.8, 0])


def simulate_arrays(seed, survey_count=1, site_count=200, visit_count=3, missing=0.2):
    rng = np.random.default_rng(seed)
    surveys = [
        draw_survey(rng, ALPHA, BETA, site_count, visit_count, 0.3, missing)[:3]
        for _ in range(survey_count)
    ]
    return [np.stack(array) for array in zip(*surveys, strict=True)]


def run_solver(solver, data, lambdas=LAMBDAS, l1_ratio=0.0, **options):
    surveys = PackedSurveys.build(*data)
    return solver(
        surveys, Penalty.from_elastic_net(surveys.term_counts, lambdas, l1_ratio), **options
    )


def evaluate_at(surveys, points, with_posterior=False, **options):
    points = np.atleast_2d(points)
    survey_index = np.zeros(len(points), dtype=int)
    return evaluate_likelihood(
        surveys, survey_index, points, with_posterior=with_posterior, **options
    )


@pytest.mark.parametrize("seed", range(5))
def test_likelihood_and_posterior_equal_enumeration_of_every_occupancy_pattern(seed):
    x, w, y = (array[0] for array in simulate_arrays(seed, site_count=7))
    theta = np.random.default_rng(seed).normal(size=7)
    occupancy, detection = expit(x @ theta[:4]), expit(w @ theta[4:])
    patterns = np.array(list(itertools.product([0, 1], repeat=7)))
    probabilities = np.array(
        [
            np.where(z, occupancy, 1 - occupancy).prod()
            * np.where(y == 1, z[:, None] * detection, 1 - z[:, None] * detection)[
                ~np.isnan(y)
            ].prod()
            for z in patterns
        ]
    )
    actual = evaluate_at(PackedSurveys.build(x[None], w[None], y[None]), theta, with_posterior=True)
    assert_allclose(actual.log_likelihood, np.log(probabilities.sum()), rtol=1e-12)
    assert_allclose(actual.posterior[0], probabilities @ patterns / probabilities.sum(), atol=1e-12)


@pytest.mark.parametrize("kind", ["observed", "complete"])
@pytest.mark.parametrize("seed", range(4))
def test_derivatives_equal_finite_differences(seed, kind):
    rng = np.random.default_rng(seed)
    surveys = PackedSurveys.build(
        *simulate_arrays(seed, site_count=40), rng.poisson(1, (1, 40)) if seed % 2 else None
    )
    theta, steps = rng.normal(size=7), 1e-5 * np.eye(7)
    actual = evaluate_at(surveys, theta, information=kind, with_posterior=True)
    posterior = actual.posterior.repeat(7, axis=0) if kind == "complete" else None
    up, down = (
        evaluate_at(surveys, theta + sign * steps, fixed_posterior=posterior) for sign in (1, -1)
    )
    assert_allclose(actual.gradient[0], (up.log_likelihood - down.log_likelihood) / 2e-5, atol=1e-7)
    assert_allclose(actual.information[0], (down.gradient - up.gradient) / 2e-5, atol=1e-7)


def test_likelihood_of_logits_equals_reference():
    x, w, y = simulate_arrays(0, site_count=12)
    theta = np.r_[ALPHA, BETA]
    actual = compute_likelihood(
        y, LinearModel(theta[None, None]).predict_logits(x, w)
    ).log_likelihood
    assert_allclose(
        actual[0, 0], np.log(reference.Survey(x[0], w[0], y[0]).compute_probabilities(theta)[2])
    )


def test_long_histories_do_not_underflow():
    x, w, y = (
        array[0] for array in simulate_arrays(1, site_count=20, visit_count=500, missing=0.3)
    )
    theta = np.array([0, 1, 0, 0, -6, 1, 0])
    history = np.nansum(log_expit((2 * y - 1) * (w @ theta[4:])), axis=1)
    unoccupied = np.where((y == 1).any(axis=1), -np.inf, log_expit(-x @ theta[:4]))
    assert history.min() < -750
    expected = logsumexp([log_expit(x @ theta[:4]) + history, unoccupied], axis=0).sum()
    assert_allclose(
        evaluate_at(PackedSurveys.build(x[None], w[None], y[None]), theta).log_likelihood, expected
    )


@pytest.mark.parametrize("solver", [solve_direct, solve_squarem, solve_plain_em])
def test_estimates_equal_scipy(solver):
    data = simulate_arrays(2, survey_count=4)
    fits = run_solver(solver, data)
    assert (fits.status == Status.CONVERGED).all()
    for index, survey_arrays in enumerate(zip(*data, strict=True)):
        survey = reference.Survey(*survey_arrays)
        expected = [reference.solve_lbfgs(survey, pair, np.zeros(7)) for pair in LAMBDAS]
        assert_allclose(fits.coefficients[index], expected, atol=1e-5)
        losses = [
            survey.compute_loss(t, survey.build_penalty_weights(p))[0]
            for t, p in zip(expected, LAMBDAS, strict=True)
        ]
        assert_allclose(fits.objective[index], np.negative(losses), atol=1e-8)


def test_plain_em_iterates_equal_reference():
    data = simulate_arrays(3)
    survey = reference.Survey(*(array[0] for array in data))
    fits = run_solver(
        solve_plain_em, data, [(0.1, 2)], criteria=ConvergenceCriteria(max_iterations=4)
    )
    expected = reference.solve_em(survey, (0.1, 2), np.zeros(7), newton_steps=12, max_iterations=4)
    assert_allclose(fits.coefficients[0, 0], expected, atol=1e-6)
    assert (fits.status.item(), fits.iterations.item()) == (Status.STOPPED_EARLY, 4)


def test_squarem_iterates_equal_reference_and_need_fewer_iterations():
    data = simulate_arrays(3)
    survey = reference.Survey(*(array[0] for array in data))
    fits = run_solver(
        solve_squarem, data, [(0.1, 2)], criteria=ConvergenceCriteria(max_iterations=2)
    )
    expected = reference.solve_em(survey, (0.1, 2), np.zeros(7), newton_steps=12, max_iterations=2)
    assert_allclose(fits.coefficients[0, 0], expected, atol=1e-6)
    fits = run_solver(
        solve_squarem, data, [(0.1, 2)], criteria=ConvergenceCriteria(max_iterations=9)
    )
    expected = reference.solve_squarem(survey, (0.1, 2), np.zeros(7), newton_steps=12, max_cycles=3)
    assert_allclose(fits.coefficients[0, 0], expected, atol=1e-6)
    assert (
        run_solver(solve_squarem, data).iterations.sum()
        < run_solver(solve_plain_em, data).iterations.sum()
    )


@pytest.mark.slow
@pytest.mark.parametrize("l1_ratio", [0, 0.7])
@pytest.mark.parametrize("solver", [solve_squarem, solve_plain_em])
def test_em_never_lowers_the_objective(solver, l1_ratio):
    data = simulate_arrays(4, survey_count=5, site_count=40)
    path = [
        run_solver(
            solver,
            data,
            LAMBDAS,
            l1_ratio,
            criteria=ConvergenceCriteria(max_iterations=n),
            start=np.zeros(7),
        ).objective
        for n in range(1, 16)
    ]
    assert np.diff(path, axis=0).min() > -1e-10
    assert (path[-1] > path[0]).all()


@pytest.mark.parametrize("solver", [solve_direct, solve_squarem, solve_plain_em])
def test_batched_fits_equal_single_fits(solver):
    data = simulate_arrays(5, survey_count=6, site_count=60)
    criteria = ConvergenceCriteria(max_iterations=60)
    batched = run_solver(solver, data, criteria=criteria)
    for index in range(6):
        single = run_solver(solver, [array[index : index + 1] for array in data], criteria=criteria)
        for expected, actual in zip(single, batched, strict=True):
            assert_array_equal(expected[0], actual[index])


def test_a_fit_does_not_depend_on_the_rest_of_the_grid():
    data = simulate_arrays(6, survey_count=3)
    assert_allclose(
        run_solver(solve_direct, data, LAMBDAS[1:2]).coefficients[:, 0],
        run_solver(solve_direct, data).coefficients[:, 1],
        atol=1e-11,
    )


@pytest.mark.parametrize("solver", [solve_direct, solve_squarem, solve_plain_em])
def test_degenerate_fits_do_not_affect_their_batch(solver):
    x, w, y = simulate_arrays(7, survey_count=5)
    clean = run_solver(solver, (x, w, y))
    x[0, 3, 1] = np.nan
    x[1, :, 2] = x[1, :, 1]  # a singular Hessian
    y[2] = 1.0  # no finite maximum
    fits = run_solver(solver, (x, w, y))
    assert (fits.status[0] == Status.FAILED).all()
    assert np.isnan(fits.coefficients[0]).all()
    assert np.isfinite(fits.coefficients[1:]).all()
    assert (fits.status[2] == Status.BOUNDARY).all()
    assert_array_equal(fits.coefficients[3:], clean.coefficients[3:])


@pytest.mark.parametrize("solver", [solve_direct, solve_squarem, solve_plain_em])
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_elastic_net_is_optimal_with_exact_zeros(solver, l1_ratio):
    data, lambdas = simulate_arrays(8, survey_count=4), [(1, 1), (5, 12), (60, 3)]
    fits = run_solver(solver, data, lambdas, l1_ratio)
    assert (fits.coefficients == 0).any()
    for index, row in np.ndindex(4, 3):
        survey = reference.Survey(*(array[index] for array in data))
        theta = fits.coefficients[index, row]
        weights = survey.build_penalty_weights(lambdas[row])
        gradient, lasso = (
            survey.compute_loss(theta, weights * (1 - l1_ratio))[1],
            weights * l1_ratio,
        )
        violation = np.where(
            theta == 0, np.abs(gradient) - lasso, np.abs(gradient + lasso * np.sign(theta))
        )
        assert violation.max() < 1e-6
        assert_allclose(
            theta,
            reference.solve_split_lbfgs(survey, lambdas[row], np.zeros(7), 1e-8, l1_ratio),
            atol=1e-5,
        )


def test_cross_validation_equals_refitting_without_each_fold():
    x, w, y = simulate_arrays(9)
    fold = assign_folds(np.random.default_rng(0), y[0], 4)
    assert set(np.bincount(fold)) == {50}
    scores = compute_cv_log_likelihood(
        build_direct_estimator(EstimatorOptions()),
        SurveyData(x, w, y),
        np.array(LAMBDAS),
        fold[None],
    )
    expected = np.zeros(len(LAMBDAS))
    for fold_index, (row, pair) in itertools.product(range(4), enumerate(LAMBDAS)):
        train, test = (
            reference.Survey(x[0, mask], w[0, mask], y[0, mask])
            for mask in (fold != fold_index, fold == fold_index)
        )
        expected[row] -= test.compute_loss(reference.solve_lbfgs(train, pair, np.zeros(7)), 0)[0]
    assert_allclose(scores[0], expected, atol=1e-3)


def test_scores_follow_their_definitions():
    test = draw_survey(np.random.default_rng(1), ALPHA, BETA, 300, 3, missing=0.3)
    theta, visit_mask = np.r_[ALPHA, BETA], ~np.isnan(test.observed)
    occupancy, detection, likelihood, posterior = reference.Survey(*test[:3]).compute_probabilities(
        theta
    )
    expected = [
        np.mean((posterior > 0.5) == test.occupied),
        np.mean(((test.occupied[:, None] * detection > 0.5) == test.observed)[visit_mask]),
        np.mean((occupancy > 0.5) == test.occupied),
        np.mean(((occupancy[:, None] * detection > 0.5) == test.observed)[visit_mask]),
        np.log(likelihood).mean(),
    ]
    batch = SimulatedSurvey(*(array[None] for array in test))
    trial = EvaluationContext(LinearModel(theta[None, None]), batch, batch)
    assert_allclose([measure.evaluate(trial).item() for measure in SCORES.values()], expected)


@pytest.mark.parametrize("distribution", ["normal", "laplace", "fixed"])
def test_simulated_surveys_have_the_requested_moments(distribution):
    rng = np.random.default_rng(2)
    assert np.mean(draw_coefficients(rng, 40_000, 20_000, distribution) ** 2) == pytest.approx(
        0.5, abs=0.03
    )
    alpha, beta = (draw_coefficients(rng, 4, 3, distribution) for _ in range(2))
    alpha[0] = solve_intercept(0.3, alpha[1:], 0.5)
    beta[0] = solve_intercept(0.8, beta[1:], 0.5)
    survey = draw_survey(rng, alpha, beta, 100_000, 3, correlation=0.5, missing=0.25)
    assert survey.occupied.mean() == pytest.approx(0.3, abs=0.006)
    assert np.nanmean(survey.observed[survey.occupied]) == pytest.approx(0.8, abs=0.006)
    assert np.nansum(survey.observed[~survey.occupied]) == 0
    assert_allclose(np.isnan(survey.observed).mean(axis=0), [0, 0.25, 0.25], atol=0.006)
    assert_allclose(np.cov(survey.site_design[:, 1:].T), 0.5 + 0.5 * np.eye(4), atol=0.02)
