"""Splines and boosted trees, compared with brute-force search, finite differences and SciPy."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline
from scipy.optimize import minimize
from scipy.special import expit

from ecostudy.occupancy.model.flexible import additive, oblivious
from ecostudy.occupancy.model.flexible.boosting import (
    LEARNING_RATE,
    Booster,
    compute_detection_derivatives,
    compute_occupancy_derivatives,
)
from ecostudy.occupancy.model.flexible.estimators import LEARNERS
from ecostudy.occupancy.model.flexible.folds import Folds, extract_covariates
from ecostudy.occupancy.model.flexible.trees import (
    EARLY_STOPPING_STAGES,
    draw_stage_blocks,
    fit_trees,
    run_boosting,
)
from ecostudy.occupancy.model.flexible.warm_start import fit_ridge_start
from ecostudy.occupancy.model.nonlinear_generators import NONLINEAR_GENERATORS
from ecostudy.occupancy.model.predictors import PredictorModel
from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.occupancy.model.simulate import draw_survey_from_model
from ecostudy.occupancy.model.solvers.bfgs import Status


def simulate_surveys(
    seed, survey_count=1, site_count=203, visit_count=3, generator="steps", missing=0.3
):
    rng, covariate_count = (
        np.random.default_rng(seed),
        NONLINEAR_GENERATORS[generator].covariate_count,
    )
    model = PredictorModel(
        np.array([[NONLINEAR_GENERATORS[generator].predictor]]), np.zeros((1, 1, 2))
    )
    term_counts = (covariate_count + 1,) * 2
    surveys = [
        draw_survey_from_model(rng, model, term_counts, (site_count, visit_count), missing=missing)
        for _ in range(survey_count)
    ]
    return SurveyData(*list(map(np.stack, zip(*surveys, strict=True)))[:3])


def compute_reference_likelihood(y, occupancy, detection):
    """Return each site's log-likelihood and posterior from logits. Axis 0 indexes the sites."""
    probabilities = np.where(y == 1, expit(detection), expit(-detection))
    joint = expit(occupancy) * np.where(np.isnan(y), 1, probabilities).prod(axis=1)
    total = joint + expit(-occupancy) * ~(y == 1).any(axis=1)
    return np.log(total), joint / total


def build_booster(data) -> tuple[Folds, Booster]:
    folds = Folds.from_data(data, 5)
    return folds, Booster.from_data(
        folds.take_sites(slice(None)), fit_ridge_start(folds.take_training()), 5
    )


@pytest.mark.parametrize("sites", [7, 20, 203])
def test_folds_hold_out_each_site_once_and_stratify_detections(sites):
    data = simulate_surveys(0, survey_count=2, site_count=sites)
    folds = Folds.from_data(data, 5)
    for survey, fold_sites in enumerate(folds.site_index.reshape(2, 5, -1)):
        held_out = fold_sites[:, folds.held_out_slots]
        assert sorted(held_out[held_out < sites]) == list(range(sites))
        assert all(sorted(indices[indices < sites]) == list(range(sites)) for indices in fold_sites)
        is_detected = np.append((data.observed[survey] == 1).any(axis=1), False)
        assert np.ptp(is_detected[held_out].sum(axis=1)) <= 1


@pytest.mark.parametrize("visits", [3, 60])  # in single and in double precision
def test_gradients_and_weights_equal_finite_differences(visits):
    folds, booster = build_booster(simulate_surveys(1, visit_count=visits))
    blocks = np.arange(20)
    sample = booster.take_blocks(blocks)
    terms = booster.compute_terms(sample, blocks)
    y = folds.take_sites(slice(0, 1)).observed[0]
    occupancy = booster.occupancy.logits[0].ravel().astype(float)
    detection = booster.detection.logits[0].reshape(visits, -1).T.astype(float)
    value, posterior = compute_reference_likelihood(y, occupancy, detection)
    assert_allclose(terms.log_likelihood[0, 0], value, atol=1e-5)

    def compute_q(occupancy, detection):
        """Return EM's Q, whose negative second derivative is the weight."""
        history = np.nansum(y * detection - np.logaddexp(0, detection), axis=1)
        site_term = posterior * occupancy - np.logaddexp(0, occupancy)
        return posterior * history + site_term * ~np.isnan(y).all(axis=1)

    def check_derivatives(gradient, weight, occupancy_direction, detection_direction, step=1e-4):
        points = [
            (occupancy + s * occupancy_direction, detection + s * detection_direction)
            for s in (step, 0, -step)
        ]
        up, _, down = (compute_reference_likelihood(y, *point)[0] for point in points)
        assert_allclose(gradient, (up - down) / (2 * step), atol=1e-5)
        up, centre, down = (compute_q(*point) for point in points)
        assert_allclose(weight, (2 * centre - up - down) / step**2, atol=1e-5)

    check_derivatives(
        *(values[0, 0] for values in compute_occupancy_derivatives(sample, terms)), 1, 0
    )
    for visit in range(3):
        actual = (values[0, 0, visit] for values in compute_detection_derivatives(sample, terms))
        check_derivatives(*actual, 0, np.eye(visits)[visit])


def grow_brute_force_tree(x, cuts, gradient, weight):
    """Search all splits at both levels without histograms. Return the splits and leaf values."""

    def compute_leaves(sides):
        values = []
        for leaf in itertools.product([False, True], repeat=len(sides)):
            rows = np.all(np.transpose(sides) == leaf, axis=1)
            g, h = gradient[rows].sum(), weight[rows].sum()
            values.append((g / (h + 5), g * g / (h + 5)) if h >= 1 else (0, 0))
        return np.transpose(values)

    splits, sides = [], []
    for _ in range(2):
        candidates = [
            (column, cut) for column, column_cuts in enumerate(cuts) for cut in column_cuts
        ]
        splits.append(
            max(candidates, key=lambda q: compute_leaves([*sides, x[:, q[0]] > q[1]])[1].sum())
        )
        sides.append(x[:, splits[-1][0]] > splits[-1][1])
    return splits, compute_leaves(sides)[0]


@pytest.mark.parametrize("seed", range(3))
def test_tree_equals_brute_force_search(seed):
    folds, booster = build_booster(simulate_surveys(seed, site_count=300))
    blocks, submodel = draw_stage_blocks(5)[seed], booster.detection
    sample = booster.take_blocks(blocks)
    gradient, weight = compute_detection_derivatives(sample, booster.compute_terms(sample, blocks))
    before = submodel.logits.copy()
    actual = submodel.grow_trees(blocks, gradient, weight)
    for fold in (0, 4):
        data = folds.take_sites(slice(fold, fold + 1))
        all_rows = data.visit_design[0, :, :, 1:].transpose(1, 0, 2).reshape(3, 20, -1, 5)
        x = all_rows[:, blocks].reshape(-1, 5)
        derivatives = (values[fold].ravel().astype(float) for values in (gradient, weight))
        splits, leaves = grow_brute_force_tree(x, submodel.cuts[fold], *derivatives)
        assert list(zip(actual.column[fold], actual.cut[fold], strict=True)) == splits
        assert_allclose(actual.leaves[fold], LEARNING_RATE * leaves, atol=1e-6)
        first, second = (all_rows[..., column] > cut for column, cut in splits)
        visit_mask = ~np.isnan(data.observed[0].T).reshape(first.shape)
        increment = (submodel.logits - before)[fold]
        assert_allclose(
            increment[visit_mask], LEARNING_RATE * leaves[2 * first + second][visit_mask], atol=1e-5
        )


def test_cuts_split_rare_levels_and_ignore_missing_values():
    rare = np.r_[0.0, np.ones(199), np.nan]
    values = np.array([[rare, 1 - rare, np.r_[np.ones(200), np.nan], np.r_[:200, np.nan]]])
    cuts = oblivious.compute_cuts(values)[0]
    assert [set(column_cuts) for column_cuts in cuts[:3]] == [
        {0.5, np.inf},
        {0.5, np.inf},
        {np.inf},
    ]
    sizes = np.bincount(oblivious.assign_bins(values, cuts[None])[0, 3, :200])
    assert len(sizes) == 32 and set(sizes) == {6, 7}


def test_held_out_sites_do_not_affect_training():
    data = simulate_surveys(2)
    folds = Folds.from_data(data, 5)
    held_out = folds.site_index[0, folds.held_out_slots]
    held_out = held_out[held_out < 203]
    x, w, y = (values.copy() for values in (data.site_design, data.visit_design, data.observed))
    x[0, held_out, 1:] *= 50
    w[0, held_out, :, 1:] += 9
    y[0, held_out] = 1 - y[0, held_out]

    def fit_fold_parameters(folds: Folds):
        training = folds.take_training()
        starts = fit_ridge_start(training)
        booster = Booster.from_data(folds.take_sites(slice(None)), starts, 5)
        tree_arrays = [
            field.swapaxes(0, 1)
            for submodel in run_boosting(folds, starts, 40).trees
            for field in submodel
        ]
        model = additive.AdditiveModel("splines", (np.ones(5, dtype=bool),) * 2)
        bases, fits = model.solve(training, np.ones((5, 1, 2)))
        knots = [basis.first_knot for basis in bases]
        return (
            *starts,
            booster.occupancy.cuts,
            booster.detection.cuts,
            *tree_arrays,
            *knots,
            fits[0],
        )

    changed = replace(folds, data=SurveyData(x, w, y))
    for before, after in zip(fit_fold_parameters(folds), fit_fold_parameters(changed), strict=True):
        assert_array_equal(before[0], after[0])
        assert not np.array_equal(before[1], after[1])  # another fold trains on those sites


def test_boosting_stops_at_the_best_held_out_stage_and_predicts_with_the_folds_mean():
    data = simulate_surveys(3)
    folds, booster = build_booster(data)
    (fit,) = fit_trees(data, 5)
    scores = [booster.score_held_out().sum()]
    for stage, blocks in enumerate(
        draw_stage_blocks(5)[: fit.stage_count + EARLY_STOPPING_STAGES], start=1
    ):
        booster.run_stage(blocks)
        scores.append(booster.score_held_out().sum())
        if stage == fit.stage_count:
            site_slots = folds.site_index.argsort(axis=1)[:, :203]
            logits = np.take_along_axis(booster.occupancy.logits.reshape(5, -1), site_slots, 1)
    assert fit.stage_count == np.argmax(scores) > 10
    assert_allclose(fit.tuning_score, max(scores))
    assert_allclose(fit.occupancy(data.site_design[0]), logits.mean(axis=0), atol=1e-4)
    (refitted,) = fit.refit(data)
    assert_array_equal(refitted.detection(data.visit_design), fit.detection(data.visit_design))


def test_splines_equal_p_splines_fitted_by_scipy():
    """The reference has a second-difference penalty, and a ridge on the linear component."""
    data = simulate_surveys(4, site_count=150, generator="smooth")
    data = SurveyData(data.site_design[..., :2], data.visit_design[..., :2], data.observed)
    (fit,) = additive.fit_splines(data, 5)
    y, bases, penalties = data.observed[0], [], []
    for values, strength in zip(extract_covariates(data), fit.lambdas, strict=True):
        x, is_valid = np.nan_to_num(values[0, 0]), ~np.isnan(values[0, 0])
        x = (x - x[is_valid].mean()) / x[is_valid].std()
        low = np.quantile(x[is_valid], 0.025, method="lower")
        high = np.quantile(x[is_valid], 0.975, method="higher")
        knots = low + (high - low) / 6 * np.arange(-13, 20)
        # Ten more coefficients at each end continue the line of the last two.
        extension = np.eye(9)[[0] * 10 + [*range(9)] + [8] * 10]
        extension[:10, :2] += np.outer(np.arange(10, 0, -1), [1, -1])
        extension[-10:, -2:] += np.outer(np.arange(1, 11), [-1, 1])
        bases.append(BSpline.design_matrix(x, knots, 3) @ extension)
        line = (
            np.array([np.ones(is_valid.sum()), x[is_valid]]) @ bases[-1][is_valid] / is_valid.sum()
        )
        second_difference = np.diff(np.eye(9), 2, axis=0)
        penalties.append(
            strength * second_difference.T @ second_difference + line.T @ np.diag([0.1, 1]) @ line
        )

    def compute_logits(theta):
        return bases[0] @ theta[:9], (bases[1] @ theta[9:]).reshape(y.shape)

    def compute_loss(theta):
        roughness = theta[:9] @ penalties[0] @ theta[:9] + theta[9:] @ penalties[1] @ theta[9:]
        return roughness / 2 - compute_reference_likelihood(y, *compute_logits(theta))[0].sum()

    expected = compute_logits(minimize(compute_loss, np.zeros(18), jac="3-point", tol=1e-9).x)
    actual, visit_mask = fit.predict_logits(data.site_design[0], data.visit_design[0]), ~np.isnan(y)
    assert max(fit.lambdas) < 100  # the generating model is nonlinear
    assert_allclose(actual[0], expected[0], atol=2e-3)
    assert_allclose(actual[1][visit_mask], expected[1][visit_mask], atol=2e-3)


@pytest.mark.parametrize("name", ["ridge", "splines"])
def test_the_tuning_score_equals_refitting_each_fold(name):
    data = simulate_surveys(5, generator="smooth")
    (fit,), folds = LEARNERS[name](data, 5), Folds.from_data(data, 5)
    held_out, total = folds.take_held_out(), 0.0
    for fold, fold_fit in enumerate(fit.refit(folds.take_training())):
        logits = fold_fit.predict_logits(held_out.site_design[fold], held_out.visit_design[fold])
        total += compute_reference_likelihood(held_out.observed[fold], *logits)[0].sum()
    assert_allclose(fit.tuning_score, total, atol=0.05)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_fit_does_not_depend_on_its_batch(name):
    data = simulate_surveys(6, survey_count=3, site_count=90, generator="smooth")
    batched = LEARNERS[name](data, 5)[2]
    (single,) = LEARNERS[name](data.take(slice(2, 3)), 5)
    designs = data.site_design[0], data.visit_design[0]
    for actual, expected in zip(
        batched.predict_logits(*designs), single.predict_logits(*designs), strict=True
    ):
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("case", ["two sites", "none seen", "no covariates", "a constant"])
def test_degenerate_surveys_give_finite_fits(name, case):
    data = simulate_surveys(7, site_count=2 if case == "two sites" else 40, generator="smooth")
    x, w, y = data.site_design, data.visit_design, data.observed
    if case == "none seen":
        y = y * 0
    elif case == "no covariates":
        x, w = x[..., :1], w[..., :1]
    elif case == "a constant":
        x[..., 1], w[..., 2] = 0.1, 0.0
    (fit,) = LEARNERS[name](SurveyData(x, w, y), 5)
    assert fit.status == Status.CONVERGED
    assert np.abs(fit.occupancy(x[0])).max() < 10


def test_naive_trees_estimate_the_proportion_of_sites_with_a_detection():
    data = simulate_surveys(8, site_count=600, missing=0)
    (naive,), (full,) = (LEARNERS[name](data, 5) for name in ("naive_trees", "trees"))
    naive_occupancy = (data.observed[0] == 1).any(axis=1).mean()
    assert expit(naive.occupancy(data.site_design[0])).mean() == pytest.approx(
        naive_occupancy, abs=0.01
    )
    assert expit(full.occupancy(data.site_design[0])).mean() > naive_occupancy + 0.05
    assert np.isnan(naive.detection(data.visit_design[0])).all()
