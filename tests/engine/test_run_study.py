"""The numerical results of the built-in studies, through `run_study`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from ecostudy import run_study
from ecostudy.inputs.yaml_file import read_yaml
from ecostudy.occupancy.study.config.factors import PAPER_TRUTH
from ecostudy.occupancy.study.generating_models import find_paper_truth
from tests.reference import solvers as reference
from tests.support.projects import ROOT, build_occupancy_study, build_ricker_study

# Percent recognised at q = 10, 20, 50 and 100, from independent code; standard errors 0.3 at most.
REFERENCE_RECOGNITION = {
    "M": [[69.6, 78.1, 81.2, 82.4], [58.3, 70.8, 80.7, 85.9], [95.1, 96.9, 99.2, 99.8]],
    "R": [[48.6, 63.6, 70.7, 72.7], [35.0, 53.0, 69.7, 78.0], [73.6, 87.7, 97.6, 99.4]],
    "RI": [[38.6, 53.2, 63.7, 68.3], [32.0, 47.0, 63.1, 72.3], [55.6, 65.4, 76.1, 82.0]],
    "RII": [[40.2, 54.0, 65.4, 70.4], [36.8, 50.2, 64.9, 73.2], [49.0, 62.1, 74.0, 80.3]],
}


def run_quietly(study, **options):
    return run_study(study, **{"progress": False, "cores": 1, **options})


@pytest.mark.slow
def test_recognition_agrees_with_the_reference_rates():
    results = run_quietly(ROOT / "config/config.yaml", label="ricker")
    assert len(results.settings) == 912
    assert results["summary"]["failed"].sum() == 0
    for row in results["recognition"].itertuples():
        by_length = REFERENCE_RECOGNITION[row.model][["FPE", "SIC", "SRM"].index(row.criterion)]
        expected = by_length[[10, 20, 50, 100].index(row.series_length)]
        tolerance = 2 if row.model == "M" else 3 * np.hypot(100 * row.mcse, 0.3)
        assert abs(100 * row.rate - expected) <= tolerance, row


@pytest.mark.parametrize("length", [10, 50])
def test_recognition_agrees_with_an_independent_simulation(length):
    rng, series_count = np.random.default_rng(length), 1500
    x, sizes = (
        rng.normal(size=(series_count, 4, length)),
        np.full((series_count, length + 1), 100.0),
    )
    for year in range(length):
        growth = (
            1 - 0.01 * sizes[:, year] + 0.1 * x[:, 0, year] + 0.1 * rng.normal(size=series_count)
        )
        sizes[:, year + 1] = sizes[:, year] * np.exp(growth)
    columns = [
        np.ones((series_count, 1, length)),
        sizes[:, None, :-1],
        x,
        np.diff(np.log(sizes))[:, None],
    ]
    expected = (reference.select_by_lstsq(np.hstack(columns)) == 2).mean(axis=1)
    grid = {"model": "RI", "covariate_effect": 0.1, "series_length": length}
    actual = run_quietly(build_ricker_study(replicates=20_000, grid=grid))["overall"]["rate"]
    assert_allclose(actual, expected, atol=3.5 * 0.5 / np.sqrt(series_count))


def test_false_density_dependence_in_a_random_walk():
    grid = {"model": "random_walk", "noise_sd": 0.2, "series_length": 20}
    study = {
        "kind": "ricker",
        "replicates": 40_000,
        "grid": grid,
        "candidates": ["M", "R"],
        "criteria": ["FPE", "SIC", "BIC", "SRM"],
    }
    assert_allclose(
        run_quietly(study)["summary"]["density_dependent"], [0.57, 0.65, 0.41, 0.16], atol=0.015
    )


@pytest.mark.slow
def test_the_configs_truth_is_the_first_with_the_papers_bayes_rates():
    recorded = read_yaml(ROOT / "config/config.yaml").data["studies"]["occupancy"]["grid"]["truth"]
    assert find_paper_truth() == recorded == PAPER_TRUTH


@pytest.mark.slow
def test_as_written_em_and_direct_agree_with_each_other_and_with_scipy():
    results = run_quietly({"kind": "occupancy"})
    converged_count, same_optimum_count = results["differences"][
        ["both_converged", "same_optimum"]
    ].sum()
    assert converged_count > 700
    assert same_optimum_count >= 0.99 * converged_count
    rows = results.rows().query("status == 'converged' and lambda_occupancy == lambda_detection")
    for replicate, fits in rows.groupby("replicate"):
        data = results.replay(0, replicate)
        survey = reference.Survey(data["site_design"], data["visit_design"], data["observed"])
        for fit in fits.itertuples():
            lambda_pair = fit.lambda_occupancy, fit.lambda_detection
            assert_allclose(
                fit.estimates, reference.solve_lbfgs(survey, lambda_pair, np.zeros(18)), atol=1e-5
            )
            assert fit.mse == pytest.approx(np.mean((fit.estimates - data["truth"]) ** 2))


def test_the_mean_scale_is_the_sum_scale_times_the_sites():
    methods = [
        {"name": "mean", "penalty_scale": "mean", "lambdas": 0.05},
        {"name": "sum", "lambdas": 4},
    ]
    estimates = np.stack(run_quietly(build_occupancy_study(methods=methods)).rows()["estimates"])
    assert_allclose(estimates[::2], estimates[1::2])


@pytest.mark.slow
def test_coverage_is_nominal_on_a_large_easy_design():
    grid = {
        "sites": 2000,
        "visits": 4,
        "distribution": "fixed",
        "occupancy_rate": 0.5,
        "detection_rate": 0.6,
    }
    results = run_quietly(
        build_occupancy_study(
            grid=grid, replicates=500, intervals=True, methods={"name": "mle", "lambdas": 0}
        )
    )
    summary = results["summary"].iloc[0]
    assert abs(summary["coverage"] - 0.95) < 3 * summary["coverage_mcse"]
    estimates, table = np.stack(results.rows()["estimates"]), results["coefficients"]
    assert_allclose(table["bias"], estimates.mean(axis=0) - table["true_value"])
    assert_allclose(table["empirical_se"], estimates.std(axis=0, ddof=1))
    assert_allclose(table["empirical_se_mcse"], table["empirical_se"] / np.sqrt(998), rtol=0.25)


def test_cross_validated_lasso_recovers_covariates():
    methods = ["direct", {"name": "cv", "l1_ratio": 1, "folds": 4}]
    grid = {"sites": 400, "covariates": 6, "distribution": "fixed", "detection_rate": 0.6}
    results = run_quietly(
        build_occupancy_study(
            grid=grid, methods=methods, lambda_occupancy=[4, 500], lambda_detection=[4, 500]
        )
    )
    chosen = results.rows().query("method == 'cv'")
    assert (chosen[["lambda_occupancy", "lambda_detection"]] == 4).all(axis=None)
    assert chosen["relevant_kept"].mean() == 1
    assert chosen["irrelevant_dropped"].mean() > 0.3


def test_ricker_summaries_equal_pandas_on_the_rows():
    results = run_quietly(
        build_ricker_study(
            replicates=9000, grid={"model": "RI", "covariate_effect": 0.1, "series_length": 10}
        )
    )
    rows = results.rows().astype({"risk": float})
    risk = rows.pivot(index="replicate", columns="criterion", values="risk")
    recognised = (rows["selected"] == "RI").groupby(rows["criterion"])
    summary = results["summary"]
    assert_allclose(
        summary[["recognised", "recognised_mcse"]].T, [recognised.mean(), recognised.sem()]
    )
    assert_allclose(summary[["risk", "risk_mcse"]].T, [risk.mean(), risk.sem()])
    assert_allclose(summary[["too_small", "recognised", "too_large"]].sum(axis=1), 1)
    assert_allclose(results["risk"]["median"], risk.median())
    differences = risk["FPE"] - risk["SRM"]
    assert_allclose(
        results["differences"].loc[0, ["risk", "risk_mcse"]].astype(float),
        [differences.mean(), differences.sem()],
    )


def test_a_replayed_series_gives_its_stored_choice_and_risk():
    results = run_quietly(build_ricker_study(replicates=300))
    for replicate in (0, 251, 299):
        data = results.replay(1, replicate)
        stored = results.rows(1).query("replicate == @replicate")
        assert data["rows"]["risk"].tolist() == stored["risk"].tolist()
        log_count, x = data["log_count"], data["covariates"]
        columns = np.c_[np.ones(21), np.exp(log_count), x]
        table = np.c_[columns[:-1], np.diff(log_count)].T
        assert (
            reference.select_by_lstsq(table[None])[:, 0].tolist()
            == stored["selected"].cat.codes.tolist()
        )
        coefficients = data["coefficients"][stored["selected"].iloc[0]]
        predicted = log_count[-1] + columns[-1, : len(coefficients)] @ coefficients
        assert stored["risk"].iloc[0] == pytest.approx(
            np.mean((data["future_log_size"] - predicted) ** 2)
        )


def test_series_that_die_out_or_overflow_are_counted():
    results = run_quietly(
        build_ricker_study(
            grid={"growth_rate": 9, "initial_size": [100, 1e308], "density_effect": -10}
        )
    )
    summary = results["summary"]
    assert summary["died_out"].sum() > 0
    assert summary["overflowed"].sum() > 0
    assert (summary["failed"] >= summary["died_out"] + summary["overflowed"]).all()
    assert len(results.rows()) == 4 * 40 * 3


def test_the_literal_discard_rule_never_recognises_ricker():
    assert (
        run_quietly(build_ricker_study(discard="negative", grid={"series_length": 50}))["overall"][
            "rate"
        ].max()
        == 0
    )


def test_rows_depend_only_on_seed_setting_and_replicate():
    small_run = run_quietly(
        build_ricker_study(replicates=260, criteria="SRM", grid={"series_length": 20})
    ).rows()
    large_run = run_quietly(
        build_ricker_study(replicates=600, criteria=["AIC", "SRM"], grid={"noise_sd": [0.5, 0.1]}),
        cores=2,
    ).rows()
    large_run = large_run.query(
        "criterion == 'SRM' and series_length == 20 and noise_sd == 0.1 and replicate < 260"
    )
    assert_frame_equal(
        small_run[["selected", "risk"]],
        large_run[["selected", "risk"]].reset_index(drop=True),
        check_exact=True,
    )
    assert (
        run_quietly(
            build_ricker_study(replicates=260, criteria="SRM", grid={"series_length": 20}), seed=2
        ).rows()["risk"]
        != small_run["risk"]
    ).all()

    small_run = run_quietly(build_occupancy_study(replicates=3, methods="em")).rows()
    large_run = (
        run_quietly(build_occupancy_study(grid={"sites": [50, 80]}), cores=2)
        .rows()
        .query("method == 'em' and sites == 80 and replicate < 3")
    )
    assert np.array_equal(np.stack(small_run["estimates"]), np.stack(large_run["estimates"]))


def test_many_truths_are_pooled_with_the_error_between_them():
    results = run_quietly(
        build_occupancy_study(
            methods={"name": "ridge", "lambdas": 1}, grid={"truth": {"first": 1, "last": 5}}
        )
    )
    errors = results["summary"]["mse"]
    assert isinstance(results["pooled"], pd.DataFrame)
    assert results["pooled"][["mse", "mse_mcse"]].to_numpy().tolist() == [
        pytest.approx([errors.mean(), errors.sem()])
    ]


def test_a_finite_optimum_is_not_classified_as_a_boundary_fit():
    # From the warm start, this survey's occupancy intercept diverges along a suboptimal plateau.
    method = {"name": "strong", "penalty_scale": "mean"}
    study = {"kind": "occupancy", "grid": {"truth": 176}, "replicates": 10, "methods": method}
    results = run_quietly({**study, "lambda_occupancy": 0.1, "lambda_detection": 0})
    data = results.replay(0, 9)
    survey = reference.Survey(data["site_design"], data["visit_design"], data["observed"])
    assert_allclose(
        data["rows"]["estimates"][0],
        reference.solve_lbfgs(survey, (25, 0), np.zeros(18)),
        atol=1e-4,
    )
