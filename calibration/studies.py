"""Compare the Monte Carlo standard errors of studies with the variation of independent runs."""

from functools import partial
from pathlib import Path

import numpy as np

from calibration.results import summarise_se_ratio
from ecostudy import run_study
from ecostudy.engine.design.config import check_config
from ecostudy.engine.plugins.loading import load_code
from ecostudy.occupancy.study.summary.pooling import pool_over_truths

PLUGIN = Path(__file__).parents[1] / "examples/study.py"
ACCURACIES = ["occupancy_accuracy", "detection_accuracy"]
PERFORMANCE_MEASURES = ["bias", "empirical_se", "rmse", "coverage"]
OCCUPANCY_STUDY = {
    "kind": "occupancy",
    "intervals": True,
    "methods": [{"name": "ridge", "lambdas": [1, 4]}, {"name": "lasso", "l1_ratio": 1}],
    "lambda_occupancy": [1, 4],
    "lambda_detection": [1, 4],
}


def _run_repeatedly(study, run_count):
    """Run `study` with `run_count` seeds. It is a config, or a function of the run's index."""
    studies = (study(run_index) if callable(study) else study for run_index in range(run_count))
    return [
        run_study(config, seed=seed, cores=1, progress=False) for seed, config in enumerate(studies)
    ]


def _summarise_measures(quantity, design, frames, measures):
    """Return the estimated / empirical SE of `measures`, from one frame for each run."""
    error_columns = ["mcse" if name == "rate" else f"{name}_mcse" for name in measures]
    return summarise_se_ratio(
        quantity,
        design,
        [frame[measures] for frame in frames],
        [frame[error_columns] for frame in frames],
    )


def _get_tables(runs, name):
    return [run[name] for run in runs]


def calibrate_occupancy(scale):
    name = "100 sites, 30 replicates"
    runs = _run_repeatedly(
        {**OCCUPANCY_STUDY, "grid": {"sites": 100, "covariates": 4}}, int(100 * scale)
    )
    rows = [
        ("accuracies", "summary", ACCURACIES),
        ("shortfalls", "summary", ["occupancy_shortfall", "detection_shortfall"]),
        ("MSE, bias and log score", "summary", ["mse", "bias", "log_score"]),
        ("coverage and selection", "summary", ["coverage", "relevant_kept", "irrelevant_dropped"]),
        ("empirical SE", "summary", ["empirical_se"]),
        ("each coefficient", "coefficients", ["bias", "empirical_se", "coverage"]),
        ("paired differences", "differences", ["mse", *ACCURACIES]),
        ("differences over the λ grid", "overall_differences", ["mse", *ACCURACIES]),
        (
            "mean occupancy",
            "summary",
            [f"mean_occupancy_{measure}" for measure in PERFORMANCE_MEASURES],
        ),
        ("RMSE of probabilities", "summary", ["occupancy_rmse", "detection_rmse"]),
        ("Bayes rates", "bayes", ACCURACIES),
    ]
    return [
        _summarise_measures(f"Occupancy study: {label}", name, _get_tables(runs, table), measures)
        for label, table, measures in rows
    ]


def calibrate_boundary_fits(scale):
    """Check the errors on surveys so small that some estimates diverge."""
    study = {**OCCUPANCY_STUDY, "methods": {"name": "mle", "lambdas": 0}}
    runs = _run_repeatedly({**study, "grid": {"sites": 40, "covariates": 2}}, int(200 * scale))
    name, frames = "40 sites, with boundary fits", _get_tables(runs, "summary")
    return [
        _summarise_measures(
            "Occupancy study: MSE and boundary rate", name, frames, ["mse", "boundary_rate"]
        ),
        _summarise_measures("Occupancy study: empirical SE", name, frames, ["empirical_se"]),
    ]


def calibrate_sparse_surveys(scale):
    """Check the errors when about a quarter of the surveys have no detection."""
    study = {
        "kind": "occupancy",
        "replicates": 100,
        "truths": {"rare": {"occupancy": [-1.4], "detection": [-0.85]}},
        "methods": {"name": "mle", "lambdas": 0},
        "measures": ["mean_occupancy", "occupancy_rmse", "detection_rmse"],
        "grid": {"sites": 10, "visits": 3, "test_sites": 2},
    }
    name, frames = (
        "10 sites, a quarter without detections",
        _get_tables(_run_repeatedly(study, int(150 * scale)), "summary"),
    )
    measures = ["mean_occupancy", "occupancy_overall_rmse", "detection_overall_rmse"]
    return [
        _summarise_measures(
            "Occupancy study: mean occupancy and overall RMSE", name, frames, measures
        )
    ]


def calibrate_factor_tables(truth_count, scale):
    """Check the errors of means pooled over designs that share `truth_count` generating models."""

    def build_study(run_index):
        grid = {"sites": [60, 90, 120], "visits": [2, 4], "covariates": 2}
        if truth_count > 1:
            grid["truth"] = {
                "first": 1 + truth_count * run_index,
                "last": truth_count * (run_index + 1),
            }
        methods = {"name": "ridge", "lambdas": 1}
        return {"kind": "occupancy", "replicates": 4, "methods": methods, "grid": grid}

    measures = ["mse", *ACCURACIES]
    summaries = _get_tables(_run_repeatedly(build_study, int(100 * scale)), "summary")
    frames = [pool_over_truths(summary, ["visits"], measures) for summary in summaries]
    name = (
        f"{truth_count} truths shared by 3 designs" if truth_count > 1 else "3 designs, one truth"
    )
    return [_summarise_measures("Occupancy study: by-factor tables", name, frames, measures)]


def calibrate_ricker(scale):
    grid = {"model": ["M", "RI"], "growth_rate": 1, "series_length": [10, 50]}
    grid |= {"initial_size": 100, "noise_sd": [0.1, 0.5], "covariate_effect": 0.25}
    runs = _run_repeatedly({"kind": "ricker", "replicates": 200, "grid": grid}, int(200 * scale))
    rows = [
        ("recognition", "recognition", ["rate", "too_large", "density_dependent"]),
        ("confusion", "confusion", ["rate"]),
        ("risk", "risk", ["risk", "log_risk"]),
        ("paired differences", "differences", ["recognised", "risk", "log_risk"]),
    ]
    name = "8 settings, 200 series each"
    return [
        _summarise_measures(f"Ricker study: {label}", name, _get_tables(runs, table), measures)
        for label, table, measures in rows
    ]


def calibrate_plugin(scale):
    study = {"kind": f"{PLUGIN}:mark_recapture", "grid": {"capture_chance": [0.1, 0.4]}}
    runs, name = _run_repeatedly(study, int(200 * scale)), "with failures"
    measures = ["relative_error", *(f"estimate_{measure}" for measure in PERFORMANCE_MEASURES[:3])]
    paired = ["estimate_bias", "estimate_mse"]
    return [
        _summarise_measures(
            "Plug-in study: means and estimands", name, _get_tables(runs, "summary"), measures
        ),
        _summarise_measures(
            "Plug-in study: paired differences", name, _get_tables(runs, "differences"), paired
        ),
    ]


def _calibrate_scorecard(study, run_count, groups):
    """Check the scorecard's errors. `groups` maps a label to a substring of its items' names."""
    experiment = check_config({"studies": {"a": study}}).experiments["a"]
    present = load_code(experiment.study.present)
    runs = [
        present(experiment.config, dict(run)).checks for run in _run_repeatedly(study, run_count)
    ]
    results = []
    for quantity, phrase in groups.items():
        values = np.array(
            [[(check.value, check.mcse) for check in run if phrase in check.item] for run in runs]
        )
        results.append(
            summarise_se_ratio(
                f"Scorecard: {quantity}", "the paper's", values[..., 0], values[..., 1]
            )
        )
    return results


def calibrate_occupancy_scorecard(scale):
    methods = ["direct_reconstructed", "em_reconstructed"]
    groups = {
        "accuracy cells": "Table 2",
        "EM's wins": "EM wins",
        "EM's lead": "EM has",
        "closeness to the Bayes rates": "come close",
        "sensitivity to λ": "less sensitive",
    }
    study = {"kind": "occupancy", "methods": methods, "figures": "none"}
    return _calibrate_scorecard(study, int(40 * scale), groups)


def calibrate_ricker_scorecard(scale):
    groups = {
        "SRM's leads": "SRM recognises",
        "SRM's risk": "lowest risk",
        "direction of errors": "errs toward",
        "SIC at q = 100": "At q = 100",
        "short series": "short series",
        "proportion of settings led": "practically all",
    }
    return _calibrate_scorecard({"kind": "ricker", "figures": "none"}, int(30 * scale), groups)


TASKS = [
    calibrate_occupancy,
    calibrate_boundary_fits,
    calibrate_sparse_surveys,
    partial(calibrate_factor_tables, 1),
    partial(calibrate_factor_tables, 10),
    calibrate_ricker,
    calibrate_plugin,
]
SCORECARD_TASKS = [calibrate_occupancy_scorecard, calibrate_ricker_scorecard]
