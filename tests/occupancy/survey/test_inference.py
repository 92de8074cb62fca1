"""Intervals, information criteria, fit tests and performance, against independent computations."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import chi2, norm, sem
from statsmodels.tools.numdiff import approx_hess

from calibration.surveys import SurveyDesign
from ecostudy import InputError, fit_occupancy
from tests.reference import solvers as reference

Z = norm.ppf(0.975)


def draw_frame(seed, *arguments, **options):
    return SurveyDesign(*arguments, **options).draw_survey(np.random.default_rng(seed))


def build_standardised_survey(frame, rows=slice(None)):
    """Build the reference survey for `x + z` and `w`, on standardised columns."""
    y, w = (frame.filter(regex=rf"^{stem}\d").to_numpy() for stem in "yw")
    x = frame[["x", "z"]]
    x = np.c_[np.ones(len(x)), (x - x.mean()) / x.std()]
    w = np.stack([np.ones_like(w), (w - w.mean()) / w.std(ddof=1)], axis=2)
    return reference.Survey(x[rows], w[rows], y[rows])


def fit_reference_ridge(survey, pair):
    """Return the ridge estimates, and the observed information at them."""
    theta = reference.solve_lbfgs(survey, pair, np.zeros(survey.size))
    return theta, approx_hess(theta, lambda point: survey.compute_loss(point, 0)[0])


@pytest.mark.parametrize("pair", [(0, 0), (5, 20)])
def test_parameter_count_aic_and_aicc_equal_the_reference(pair):
    frame = draw_frame(1, 50, 4)
    survey = build_standardised_survey(frame)
    theta, information = fit_reference_ridge(survey, pair)
    k = np.trace(
        np.linalg.solve(information + np.diag(survey.build_penalty_weights(pair)), information)
    )
    deviance = 2 * survey.compute_loss(theta, 0)[0]
    result = fit_occupancy(frame, "y", "x + z", "w", penalty=pair).as_dict()
    assert_allclose(
        [result["parameters"], result["AIC"], result["AICc"]],
        [k, deviance + 2 * k, deviance + 2 * k * 50 / (50 - k - 1)],
        atol=1e-4,
    )
    psi, _, _, posterior = survey.compute_probabilities(theta)
    assert result["mean_occupancy"]["estimate"] == pytest.approx(psi.mean(), abs=1e-5)
    assert result["occupied_sites"]["estimate"] == pytest.approx(posterior.sum(), abs=1e-3)


@pytest.mark.parametrize(("penalty", "l1_ratio"), [(0.1, 0), (30, 0), (30, 1)])
def test_penalised_intervals_come_from_a_capped_ridge(penalty, l1_ratio):
    frame = draw_frame(2, 80, 4)
    survey, pair = build_standardised_survey(frame), (min(penalty, 0.3),) * 2
    theta, information = fit_reference_ridge(survey, pair)
    covariance = np.linalg.inv(information + np.diag(survey.build_penalty_weights(pair)))
    fit = fit_occupancy(frame, "y", "x + z", "w", penalty=penalty, l1_ratio=l1_ratio)
    slope, error = np.array([theta[1], covariance[1, 1] ** 0.5]) / frame["x"].std()
    assert_allclose(
        fit.coefficients.loc[1, ["standard_error", "lower", "upper"]].astype(float),
        [error, slope - Z * error, slope + Z * error],
        atol=1e-4,
    )
    row = np.r_[survey.x[0], 0, 0]
    limits = expit(row @ theta + np.array([-Z, Z]) * np.sqrt(row @ covariance @ row))
    assert_allclose(fit.predict(frame[:1])[["lower", "upper"]], [limits], atol=1e-4)
    assert "λ capped at 0.3" in fit.as_dict()["method"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_approximate_leave_one_out_is_close_to_refitting(seed):
    frame = draw_frame(seed, 45, 3)
    fit = fit_occupancy(frame, "y", "x + z", "w", penalty=("cv", 1))
    table = pd.DataFrame(fit.as_dict()["cross_validation"])
    exact = np.zeros(len(table))
    for site in range(45):
        training = build_standardised_survey(frame, np.arange(45) != site)
        held_out = build_standardised_survey(frame, [site])
        for row, value in enumerate(table["lambda_occupancy"]):
            exact[row] -= held_out.compute_loss(
                reference.solve_lbfgs(training, (value, 1), np.zeros(5), 1e-5), 0
            )[0]
    assert_allclose(table["held_out_log_likelihood"], exact, atol=0.3)
    assert exact[table["lambda_occupancy"] == fit.penalty["occupancy"]] > exact.max() - 0.1


def test_default_tuning_is_independent_of_the_seed_and_reports_grid_endpoints():
    frame = draw_frame(5, 45, 3)
    fits = [fit_occupancy(frame, "y", "x + z", "w", penalty="cv", seed=n) for n in range(8)]
    assert len({tuple(fit.penalty.values()) for fit in fits}) == 1
    null_fit = fit_occupancy(frame.assign(z=np.resize([1, -1], 45)), "y", "z", penalty="cv")
    assert null_fit.as_dict()["penalty_at_end_of_grid"] == {"occupancy": "largest"}
    assert "the largest that was tried" in null_fit.as_dict()["method"]
    assert "3-fold" in fit_occupancy(frame, "y", "x", penalty="cv", folds=3).as_dict()["method"]


def test_a_penalty_preserves_a_quadratic_peak_far_from_zero():
    frame = draw_frame(3, 400, 4, has_extra_terms=True, slope=0).assign(
        x=lambda f: 1500 + 100 * f["x"]
    )
    fit = fit_occupancy(frame, "y", "x + I(x^2)", penalty=2)
    low, middle, high = fit.predict(pd.DataFrame({"x": [1300, 1500, 1700]}))["probability"]
    assert middle > max(low, high) + 0.2


def test_the_count_statistic_equals_enumeration():
    frame = draw_frame(4, 150, 4, is_long=True).iloc[20:]
    fit = fit_occupancy(frame, "y", "x", "w", site="site")
    psi = fit.posterior.set_index("site")["occupancy"]
    frame = frame.assign(p=fit.predict(frame, "detection")["probability"])
    expected, observed = np.zeros((2, 5))
    for site, rows in frame.groupby("site"):
        observed[int(rows["y"].sum())] += 1
        expected[0] += 1 - psi[str(site)]
        for history in itertools.product([0, 1], repeat=len(rows)):
            probability = np.where(history, rows["p"], 1 - rows["p"]).prod()
            expected[sum(history)] += psi[str(site)] * probability
    assert expected.min() > 2
    test = fit.fit_test(99)
    assert test.chi_square == pytest.approx(((observed - expected) ** 2 / expected).sum())
    assert test.statistic == "numbers of detections"


@pytest.mark.slow
def test_c_hat_and_p_follow_the_chi_square_distribution():
    rng = np.random.default_rng(0)
    y = rng.random((3000, 4)) < rng.choice([0, 0.45, 0.55], (3000, 1)) * [1, 1, 1, 1.15]
    test = fit_occupancy(pd.DataFrame(y).add_prefix("y")).fit_test(2000)
    degrees_of_freedom = 2**4 - 1 - 2
    assert abs(test.chi_square / degrees_of_freedom - 1) > 0.25
    assert test.c_hat == pytest.approx(test.chi_square / degrees_of_freedom, rel=0.05)
    assert test.p_value == pytest.approx(chi2.sf(test.chi_square, degrees_of_freedom), abs=0.03)


def test_c_hat_is_stable_or_nan_with_30_visits():
    frames = [draw_frame(seed, 100, 30, detection_intercept=-1.5) for seed in range(12)]
    tests = [fit_occupancy(frame, "y", "x", "w").fit_test(99) for frame in frames]
    assert all(np.isnan(test.c_hat) or 0.2 < test.c_hat < 3 for test in tests)
    rng = np.random.default_rng(1)
    mixed = rng.random((100, 30)) < rng.choice([0, 0.1, 0.4], (100, 1))
    assert fit_occupancy(pd.DataFrame(mixed).add_prefix("y")).fit_test(99).p_value == 0.01


def test_a_visit_column_is_checked():
    frame = draw_frame(0, 30, 3, is_long=True).sort_index().assign(round=[1, 2, 3] * 30)
    frame.loc[4, "round"] = 1
    with pytest.raises(InputError, match="row 4: site 1 has round 1 twice"):
        fit_occupancy(frame, site="site", visit="round")
    with pytest.raises(InputError, match="this has one per site"):
        fit_occupancy(draw_frame(0, 30, 3), visit="x")


@pytest.mark.parametrize("penalty", [0, 1])
def test_non_estimable_rows_are_not_predicted(penalty):
    frame = draw_frame(6, 150, 4).assign(burnt=0.0, feet=lambda f: 32 + 3.28 * f["x"])
    fit = fit_occupancy(frame, "y", "x + feet + burnt", penalty=penalty)
    new_rows = pd.DataFrame({"x": 1.0, "feet": [35.28, 35.28, 40], "burnt": [0, 1, 0]})
    predictions = fit.predict(new_rows)
    assert predictions.iloc[:, :3].isna().to_numpy().tolist() == [
        [False] * 3,
        [True] * 3,
        [True] * 3,
    ]
    assert predictions["note"].tolist() == ["", *["the data do not determine it"] * 2]
    assert fit.coefficients["lower"][2:4].isna().all()


def test_an_empty_cell_of_an_interaction_is_not_predicted():
    frame = draw_frame(7, 300, 4).assign(aspect=np.resize(["n", "s"], 300))
    frame = frame.query("habitat != 'c' or aspect != 's'")
    new_rows = pd.DataFrame({"habitat": "c", "aspect": ["n", "s"]})
    for penalty in (0, 1):
        predictions = fit_occupancy(frame, "y", "habitat * aspect", penalty=penalty).predict(
            new_rows
        )
        assert predictions["upper"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    "formula",
    [
        "I(x - np.mean(x))",
        "I((x - np.nanmedian(x)) / np.std(x)) + I(x > np.quantile(x, 0.3))",
        "scale(x) + I(x / np.max(np.abs(x)) * z)",
    ],
)
def test_summaries_in_a_formula_keep_their_fitted_values(formula):
    frame = draw_frame(8, 150, 4)
    fit = fit_occupancy(frame, "y", formula)
    assert_allclose(fit.predict(frame[:3])["probability"], fit.posterior["occupancy"][:3])


def test_a_term_that_depends_on_other_rows_is_not_predicted(tmp_path):
    frame = draw_frame(8, 150, 4)
    fit = fit_occupancy(frame, "y", "z + I(x - x.mean())", "w")
    with pytest.raises(InputError, match=r"I\(x - x.mean\(\)\) depends on the other rows"):
        fit.predict(frame[:3])
    fit.save(tmp_path)
    assert (tmp_path / "effects.png").is_file()


@pytest.mark.slow
def test_the_check_equals_refitting_its_surveys(monkeypatch):
    frame = draw_frame(9, 200, 4)
    fit = fit_occupancy(frame, "y", "x", "w")
    simulate, histories = type(fit.pipeline).simulate_surveys, []

    def record_surveys(*arguments):
        histories.extend(simulate(*arguments))
        return histories

    monkeypatch.setattr(type(fit.pipeline), "simulate_surveys", record_surveys)
    table = fit.check(40, progress=False).table
    true_values, refits = fit.coefficients["estimate"].to_numpy(), []
    for y in np.concatenate(histories):
        frame[[f"y{visit}" for visit in range(4)]] = y
        refits.append(fit_occupancy(frame, "y", "x", "w").coefficients)
    errors = np.array([refit["estimate"] for refit in refits]) - true_values
    is_covered = np.array(
        [(refit["lower"] < true_values) & (true_values < refit["upper"]) for refit in refits]
    )
    columns = ["bias", "bias_mcse", "median_bias", "empirical_se", "coverage", "coverage_mcse"]
    expected = [errors.mean(0), sem(errors), np.median(errors, 0), errors.std(0, ddof=1)]
    assert_allclose(
        table[columns].T, [*expected, is_covered.mean(0), sem(is_covered * 1.0)], atol=1e-5
    )


@pytest.mark.slow
def test_a_boundary_fit_s_interval_covers_the_detection_intercept():
    design, rng, is_covered = (
        SurveyDesign(40, 3, detection_intercept=-1.1),
        np.random.default_rng(0),
        [],
    )
    while len(is_covered) < 40:
        fit = design.draw_and_fit(rng, 1)
        lower, upper = fit.coefficients.loc[2, ["lower", "upper"]]
        if fit.status == "boundary" and not np.isnan(lower):
            is_covered.append(lower < -1.1 < upper)
    assert np.mean(is_covered) >= 0.8
