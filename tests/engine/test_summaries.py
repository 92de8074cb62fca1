"""Every value in a study's summaries, recomputed from its data with SciPy and pandas."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from scipy.stats import norm, sem
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from ecostudy import run_study
from ecostudy.engine.design.config import check_config
from ecostudy.engine.plugins.loading import load_code
from ecostudy.numerics.random_streams import Task
from tests.reference import solvers as reference
from tests.support.projects import EXAMPLES, build_occupancy_study, build_ricker_study
from tests.support.studies import build_presentation, get_presented_table, run_serially

ARM_COLUMNS = ["method", "lambda_occupancy", "lambda_detection"]


def parse_cells(cells):
    """Parse cells such as '0.12 (0.03)' into rows of (mean, error)."""
    return np.array([re.findall(r"[-\d.e+]+", cell) for cell in cells], dtype=float)


def compute_scores(test_set, theta):
    """Return the accuracies and log score of the coefficients `theta` on `test_set`."""
    y, z = test_set["observed"], test_set["occupied"]
    survey = reference.Survey(test_set["site_design"], test_set["visit_design"], y)
    psi, p, likelihood, posterior = survey.compute_probabilities(theta)
    return {
        "occupancy_accuracy": np.mean((posterior > 0.5) == z),
        "detection_accuracy": np.mean((z[:, None] * p > 0.5) == y),
        "occupancy_accuracy_covariates": np.mean((psi > 0.5) == z),
        "detection_accuracy_marginal": np.mean((psi[:, None] * p > 0.5) == y),
        "log_score": np.log(likelihood).mean(),
    }


def compute_measures(data, fit):
    """Return every performance measure of the row `fit`, from its replayed `data`."""
    theta, truth = fit.estimates, data["truth"]
    survey = reference.Survey(data["site_design"], data["visit_design"], data["observed"])
    fit_scores, bayes_scores = (
        compute_scores(data["test"], theta),
        compute_scores(data["test"], truth),
    )
    relevant, irrelevant = [1, 4], [2, 5]
    ridge = survey.build_penalty_weights((fit.lambda_occupancy, fit.lambda_detection)) * (
        fit.method != "lasso"
    )
    hessian = approx_hess(theta, lambda point: survey.compute_loss(point, ridge)[0])
    is_nonzero, errors = theta != 0, np.zeros(6)
    covariance = np.linalg.inv(hessian[np.ix_(is_nonzero, is_nonzero)])
    errors[is_nonzero] = np.sqrt(np.diag(covariance))
    training, true_training = (
        survey.compute_probabilities(theta)[0],
        survey.compute_probabilities(truth)[0],
    )
    gradient = approx_fprime(
        theta, lambda point: logit(survey.compute_probabilities(point)[0].mean()), centered=True
    )
    half_width = norm.ppf(0.975) * np.sqrt(gradient[is_nonzero] @ covariance @ gradient[is_nonzero])
    test_survey = reference.Survey(
        *(data["test"][key] for key in ("site_design", "visit_design", "observed"))
    )
    probability_errors = [
        a - b
        for a, b in zip(
            test_survey.compute_probabilities(theta)[:2],
            test_survey.compute_probabilities(truth)[:2],
            strict=True,
        )
    ]
    return fit_scores | {
        "mean_occupancy": training.mean(),
        "mean_occupancy_bias": training.mean() - true_training.mean(),
        "mean_occupancy_coverage": abs(logit(training.mean()) - logit(true_training.mean()))
        < half_width,
        "occupancy_rmse": np.sqrt(np.mean(probability_errors[0] ** 2)),
        "detection_rmse": np.sqrt(np.mean(probability_errors[1] ** 2)),
        "mse": np.mean((theta - truth) ** 2),
        "bias": np.mean((np.abs(truth) * (theta / np.where(truth, truth, 1) - 1))[relevant]),
        "relevant_kept": np.mean(theta[relevant] != 0),
        "irrelevant_dropped": np.mean(theta[irrelevant] == 0),
        "coverage": np.mean(np.abs(theta - truth) <= norm.ppf(0.975) * errors),
        "occupancy_shortfall": bayes_scores["occupancy_accuracy"]
        - fit_scores["occupancy_accuracy"],
        "detection_shortfall": bayes_scores["detection_accuracy"]
        - fit_scores["detection_accuracy"],
    }


def assert_means(summary, groups, names):
    """Assert that `summary` has the mean and standard error of each of `names` in `groups`."""
    assert_allclose(summary[names], groups[names].mean(), atol=1e-9)
    assert_allclose(summary[[f"{name}_mcse" for name in names]], groups[names].sem(), atol=1e-9)


def test_occupancy_summaries_equal_recomputed_values():
    study = build_occupancy_study(
        replicates=8,
        methods=["direct", "lasso"],
        lambda_occupancy=[1, 4],
        lambda_detection=2,
        intervals=True,
        grid={"sites": 200, "visits": 3, "distribution": "fixed", "occupancy_rate": 0.5},
    )
    results = run_serially(study)
    rows = results.rows().astype({"method": str})
    data = [results.replay(0, replicate) for replicate in range(8)]
    assert len({replay["test"]["site_design"].tobytes() for replay in data}) == 8
    expected = pd.DataFrame(
        [compute_measures(data[fit.replicate], fit) for fit in rows.itertuples()]
    ).astype(float)
    names, summary = list(expected), results["summary"]
    expected = pd.concat([rows[[*ARM_COLUMNS, "replicate"]], expected], axis=1)
    assert_means(summary, expected.groupby(ARM_COLUMNS), names)
    assert_allclose(summary["mse_q3"], expected.groupby(ARM_COLUMNS)["mse"].quantile(0.75))
    errors = expected.groupby(ARM_COLUMNS)["mean_occupancy_bias"]
    assert_allclose(summary["mean_occupancy_empirical_se"], errors.std())
    assert_allclose(summary["mean_occupancy_rmse"], errors.agg(lambda e: np.sqrt(np.mean(e**2))))
    assert_allclose(summary["iterations"], rows.groupby(ARM_COLUMNS)["iterations"].mean())
    empirical_ses = rows.groupby(ARM_COLUMNS)["estimates"].agg(
        lambda e: np.stack(e).std(axis=0, ddof=1).mean()
    )
    assert_allclose(summary["empirical_se"], empirical_ses)

    by_method = expected.set_index([*ARM_COLUMNS, "replicate"])
    differences, paired = by_method.loc["lasso"] - by_method.loc["direct"], names
    assert_means(results["differences"], differences.groupby(ARM_COLUMNS[1:]), paired)
    over_grid = differences.groupby("replicate").mean()
    assert_means(results["overall_differences"], over_grid.groupby(np.zeros(8)), paired)
    bayes = pd.DataFrame([compute_scores(replay["test"], replay["truth"]) for replay in data])
    assert_means(results["bayes"], bayes.groupby(np.zeros(8)), list(bayes))

    wins = (
        get_presented_table(build_presentation(study, results), "wins")
        .to_numpy()[0, 3:9]
        .astype(int)
    )
    means = differences.groupby(ARM_COLUMNS[1:]).mean()
    gains = -means["mse"], means["occupancy_accuracy"].round(12)
    assert wins.tolist() == [(np.sign(gain) == side).sum() for gain in gains for side in (1, 0, -1)]


@pytest.mark.slow
def test_the_error_of_accuracy_includes_that_of_the_test_sets():
    study = build_occupancy_study(
        replicates=30, methods={"name": "m", "lambdas": 1}, grid={"sites": 250}
    )
    runs = pd.concat(run_study(study, seed=seed, progress=False)["summary"] for seed in range(25))
    ratio = runs["occupancy_accuracy"].std() / runs["occupancy_accuracy_mcse"].mean()
    assert 0.6 < ratio < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("truths", [[44], [1, 2, 3, 4]])
def test_factor_tables_and_findings_pool_all_settings(truths):
    grid = {"sites": list(range(25, 32)), "visits": [2, 4], "truth": truths}
    study = build_occupancy_study(grid=grid, methods={"name": "m", "lambdas": 0}, figures="all")
    results = run_serially(study)
    summary, presentation, expected = results["summary"], build_presentation(study, results), []
    for _, rows in summary.groupby("visits"):
        within_error = np.sqrt((rows["log_score_mcse"] ** 2).sum()) / 7
        between_error = rows.groupby("truth")["log_score"].mean().sem()
        expected.append(
            [rows["log_score"].mean(), within_error if len(truths) == 1 else between_error]
        )
    assert_allclose(
        parse_cells(get_presented_table(presentation, "by_visits")["log score"]),
        expected,
        rtol=0.05,
    )
    fits = results.rows().query("status != 'no detections'")
    boundary_rate = (fits["status"] == "boundary").groupby(fits["setting"]).mean().mean()
    assert f"over 14 designs, {boundary_rate:.1%} of the fits by m" in " ".join(
        presentation.findings
    )


@pytest.mark.slow
def test_scorecard_error_follows_the_papers_protocol():
    methods = ["direct_reconstructed", "em_reconstructed"]
    study = {"kind": "occupancy", "methods": methods}
    results = run_serially(study)
    rows = results.rows().query("lambda_occupancy == lambda_detection == 0.1")
    fits = rows["estimates"][rows["method"] == methods[0]]
    experiment = check_config({"studies": {"a": study}}).experiments["a"]
    replay = load_code(experiment.study.data)
    data = [
        replay(experiment.config, Task(experiment.settings[0], range(replicate, replicate + 1), 1))
        for replicate in range(30)
    ]
    bayes = np.array(
        [
            compute_scores(replicate_data["test"], replicate_data["truth"])["occupancy_accuracy"]
            for replicate_data in data
        ]
    )
    shortfalls = bayes - [
        [
            compute_scores(replicate_data["test"], fit)["occupancy_accuracy"]
            for replicate_data in data
        ]
        for fit in fits
    ]
    # A table from one test set varies with that set, and with its 30 training sets.
    expected_printed_mcse = np.sqrt(
        shortfalls.mean(axis=0).var() + shortfalls.var(axis=0).mean() / 30
    )
    item = "Table 2, direct, λo = 0.1, λd = 0.1"
    check = next(check for check in build_presentation(study, results).checks if check.item == item)
    assert check.value == pytest.approx(92 - 100 * np.diag(shortfalls).mean())
    assert check.mcse == pytest.approx(100 * sem(np.diag(shortfalls)))
    assert check.printed_mcse == pytest.approx(100 * expected_printed_mcse, rel=0.03)


def test_a_plugin_estimator_gets_no_coverage():
    study = build_occupancy_study(
        methods=["direct", f"{EXAMPLES}/estimator.py:naive"], intervals=True
    )
    results = run_serially(study)
    for name in ("summary", "coefficients"):
        coverage = results[name].groupby("method")["coverage"].count()
        assert (coverage["naive"], coverage["direct"] > 0) == (0, True)
    assert not results["coefficients"]["failed"].any()


def test_ricker_summaries_equal_recomputed_values():
    grid = {"model": "RI", "covariate_effect": [0.05, 0.2], "series_length": 10}
    results = run_serially(build_ricker_study(replicates=400, grid=grid))
    rows = results.rows().astype({"criterion": str, "risk": float})
    size = rows["selected"].map({"M": 1, "R": 2, "RI": 3, "RII": 4, "RIII": 5, "RIV": 6})
    size = size.astype(int)
    rows = rows.assign(
        recognised=size == 3,
        too_small=size < 3,
        too_large=size > 3,
        density_dependent=size > 1,
        log_risk=np.log(rows["risk"]),
    )
    names = ["recognised", "density_dependent", "risk", "log_risk", "too_small", "too_large"]
    groups = rows.groupby(["setting", "criterion"])
    assert_means(results["summary"], groups, names)
    wide = rows.set_index(["criterion", "setting", "replicate"])[names].astype(float)
    differences = results["differences"]
    for name in ("FPE", "SIC"):
        paired_differences = (wide.loc[name] - wide.loc["SRM"]).groupby("setting")
        assert_means(differences[differences["criterion"] == name], paired_differences, names[:4])

    def pool_settings(groups, name, by="criterion"):
        errors = np.sqrt(groups[name].sem().pow(2).groupby(by).sum()) / 2
        return np.c_[groups[name].mean().groupby(by).mean(), errors]

    assert_allclose(results["overall"][["rate", "mcse"]], pool_settings(groups, "recognised"))
    assert_allclose(
        results["risk"][["log_risk", "log_risk_mcse"]], pool_settings(groups, "log_risk")
    )
    assert_allclose(results["risk"]["p95"], rows.groupby("criterion")["risk"].quantile(0.95))
    groups = rows.assign(m=size == 1).groupby(["setting", "criterion"])
    assert_allclose(
        results["confusion"].query("selected == 'M'")[["rate", "mcse"]], pool_settings(groups, "m")
    )
    groups = (wide.loc["SIC"] - wide.loc["FPE"]).assign(one=1).groupby(["setting", "one"])
    assert_allclose(
        results["sic_against_fpe"][["recognised", "recognised_mcse"]],
        pool_settings(groups, "recognised", "one"),
    )


def test_an_overflowed_forecast_makes_the_mean_risk_infinite():
    grid = {"model": "random_walk", "series_length": 10, "horizon": 30, "noise_sd": 0.3}
    study = {"kind": "ricker", "replicates": 300, "discard": "none", "grid": grid}
    results = run_serially(study)
    overflowed = np.isinf(results.rows()["risk"]).groupby(results.rows()["criterion"]).sum()
    assert (overflowed > 0).tolist() == [True, True, False]
    assert results["risk"]["unscored"].tolist() == overflowed.tolist()
    assert np.isinf(results["risk"][["risk", "log_risk"]][:2]).all(axis=None)
    assert np.isfinite(results["risk"]["median"]).all()
    findings = " ".join(build_presentation(study, results).findings)
    assert "FPE and SIC gave no finite forecast for some series" in findings
    assert "none failed" not in findings


PLUGINS = """
import numpy as np
from ecostudy import Setting, Study

def partly_nan(risk, parameters, observations):
    return np.where(risk > 0.05, np.nan, risk * 1.3**parameters)

class Size(Setting):
    n: int = 1

def replicate(config, setting, rng):
    u = rng.random()
    if u < 0.2:
        raise ZeroDivisionError
    return [
        {"method": "no interval", "error": u, "width": np.nan},
        {"method": "optional width", "error": u, "width": None if u < 0.5 else 1.0},
        {"method": "nan error", "error": np.nan if u > 0.9 else u, "width": 1.0},
        {"method": "infinite error", "error": np.inf if u > 0.9 else u, "width": 1.0},
    ]

study = Study(Size, {"method": str, "error": float, "width": float}, replicate)
"""


def test_a_failed_selection_counts_as_not_recognised(tmp_path):
    (tmp_path / "p.py").write_text(PLUGINS)
    grid = {"noise_sd": [0.1, 0.16], "series_length": 20}
    study = build_ricker_study(
        criteria=["SRM", f"{tmp_path}/p.py:partly_nan"], grid=grid, replicates=200
    )
    results = run_serially(study)
    rows = results.rows().query("criterion == 'partly_nan'")
    assert 0.1 < rows["selected"].isna().mean() < 1
    assert 0.2 < results["overall"]["rate"][1] == pytest.approx((rows["selected"] == "R").mean())
    assert "lowest mean risk is SRM's" in build_presentation(study, results).findings[0]


def test_plugin_study_failures_are_counted_by_method(tmp_path):
    (tmp_path / "p.py").write_text(PLUGINS)
    study = {"kind": f"{tmp_path}/p.py:study", "replicates": 200, "grid": {"n": [1, 2]}}
    results = run_serially(study)
    rows = results.rows(0)
    u = rows["error"][rows["method"] == "optional width"]
    exception_count, nonfinite_count = 200 - len(u), (u > 0.9).sum()
    summary = results["summary"].query("n == 1")
    assert summary["rows"].tolist() == [200] * 4
    assert summary["failed"].tolist() == [
        exception_count,
        exception_count,
        exception_count + nonfinite_count,
        exception_count + nonfinite_count,
    ]
    assert_allclose(summary["error"], [u.mean(), u.mean(), u[u <= 0.9].mean(), np.inf])
    assert_allclose(summary["error_mcse"][0], u.sem())
    assert "no interval" in set(
        get_presented_table(build_presentation(study, results), "by_n")["series"]
    )
